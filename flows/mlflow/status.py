"""Works out a run's status and duration from its results and from the commands' records."""

from collections.abc import Sequence
from typing import NamedTuple

from flows.mlflow.address import without_passwords
from flows.mlflow.descriptions import LONGEST_CAUSE, STATUS, status_note
from flows.mlflow.experiment import OURS, Experiment, Logged
from flows.results.identity import Identity
from flows.results.timings import (
    FAILED,
    FINISHED,
    KILLED,
    RUNNING,
    SCHEDULED,
    Invocation,
    busy,
    invocations,
    until_round,
)


class State(NamedTuple):
    """Holds a run's status, and in `rounds` how many it set out to do."""

    status: str
    rounds: int
    cause: str = ""


def state_of(identity: Identity, own: Sequence[Invocation]) -> State:
    """Works out the status, which for a kept run only the commands' records can show failed."""
    results, rounds = identity.results, identity.results.settings.rounds
    if identity.is_kept:
        own = [one for one in own if one.status != RUNNING and one.rounds >= results.last]
    for last in own[-1:]:
        if last.status == RUNNING:
            return State(RUNNING, rounds)
        wanted = last.rounds if identity.is_kept else rounds
        fell_short = results.last < min(wanted, last.rounds) and not results.stop_reason
        if last.status in (FAILED, KILLED) and fell_short:
            return State(last.status, wanted, last.cause)
    return State(FINISHED if results.is_complete else SCHEDULED, rounds)


def show_state(
    experiment: Experiment, run: Logged, state: State, own: Sequence[Invocation]
) -> None:
    """Writes the status, and an end time that leaves idle time out of the duration."""
    info, note = run.run.info, status_note(state.status, state.cause, run.scored, state.rounds)
    cause = without_passwords(state.cause)[:LONGEST_CAUSE]
    tags, logged = {"cause": cause or None}, (info.end_time or info.start_time) - info.start_time
    # A clone, or a run of an earlier release, has no timings of the work that MLflow knows of.
    earlier = int(run.own("earlier") or logged * (not own or own[0].start > info.start_time))
    tags |= {f"{OURS}earlier": str(earlier)} if own else {}
    experiment.describe(run, {STATUS: note}, tags)
    end = info.start_time + earlier + busy(until_round(state.rounds, own))
    if state.status == RUNNING and not info.end_time:
        return
    if (info.status, info.end_time) != (state.status, end):
        experiment.client.set_terminated(run.id, state.status, end)
    experiment.refresh(run.id)


def close_others(experiment: Experiment, present: Logged | None) -> None:
    """Ends this workspace's other runs that MLflow still shows as running."""
    # A command that works on the present run may have begun on another one of the same plan.
    taken = present.plans if present else []
    known = [one for one in invocations() if not (one.status == RUNNING and one.plan in taken)]
    for run in experiment.parents:
        own = [one for one in known if one.plan in run.plans]
        is_ours = bool(own or {*taken} & {*run.plans}) and run != present
        is_open = run.is_active and run.run.info.status == RUNNING
        if is_ours and is_open and not any(one.status == RUNNING for one in own):
            show_state(experiment, run, _final_state(run, own), own)


def _final_state(run: Logged, own: Sequence[Invocation]) -> State:
    for last in [one for one in own if one.rounds >= run.scored][-1:]:
        if last.status != FINISHED and run.scored < last.rounds:
            return State(last.status, last.rounds, last.cause)
    return State(FINISHED, run.scored)
