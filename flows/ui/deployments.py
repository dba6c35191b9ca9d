"""People start these flows from the Prefect UI."""

import json
import subprocess
from pathlib import Path
from typing import Literal

from prefect import State, flow
from prefect.artifacts import create_table_artifact
from prefect.states import Completed

from coevo_core.children import python_child
from coevo_core.config.changes import changes_between, new_values
from coevo_core.config.schema import Control
from coevo_core.progress import log
from coevo_core.records import Score
from flows import workspace
from flows.evolve import run_rounds
from flows.pool.dispatch import check_pool
from flows.prefect import cards
from flows.prefect.ending import clear_page, ending_plainly, sum_up
from flows.prefect.progress import showing_progress
from flows.prefect.relay import Relay
from flows.prefect.retries import Memo
from flows.results.rounds import Results
from flows.results.verdict import conclude
from flows.run.forecast import Tally
from flows.run.launcher import launcher
from flows.run.preparation import prepare
from flows.ui.forms import assignments_of
from flows.workspace import Params, only_writer


@flow(name="evolve", description="Trains and scores the rounds that are not finished.")
@ending_plainly
def evolve(
    rounds: int | None = None,
    seed: int | None = None,
    control: Control | Literal["unchanged"] | None = None,
    model: str | None = None,
    other_settings: str | None = None,
) -> State:
    workspace.enter()
    if (memo := Memo.begin()).changes is None:
        chosen = {"rounds": rounds, "seed": seed, "control": control, "model": model}
        return _run(assignments_of(chosen, other_settings or ""), memo)
    present = Params.read().recipe.settings.model_dump()
    for undoing in changes_between(present, new_values(memo.changes)):
        log.warning(
            f"{undoing.key} has been changed since this run set it, and a retry does not change "
            f"it back. To change {undoing}, start a new run."
        )
    return _run([], memo)


@flow(name="one more round", description="Adds one round, and trains and scores it.")
@ending_plainly
def one_more_round() -> State:
    workspace.enter()
    memo, rounds = Memo.begin(), Params.read().recipe.settings.rounds
    if memo.last_round is None:
        memo.last_round = rounds + (memo.changes is None)
    return _run([f"rounds={max(rounds, memo.last_round)}"], memo.save())


@flow(name="evaluate", description="Scores a model, as `coevo eval` does.")
@ending_plainly
def evaluate(model: str | None = None, data: str | None = None, limit: int | None = None) -> State:
    model, data = (model or "").strip() or "latest", (data or "").strip()
    if limit is None:
        limit = Params.read().recipe.settings.eval.limit
    arguments = ["eval", f"--model={model}", "--format=json", f"--set=eval.limit={limit or 'null'}"]
    relay, printed = Relay(on_task=False), list[str]()
    arguments += [f"--data={data}"] * bool(data)
    with (
        showing_progress(Tally("evaluate")),
        python_child("flows", arguments, stdout=subprocess.PIPE) as child,
    ):
        for line in child.stdout or ():
            is_result = line == "[\n" or (printed and printed[-1] != "]\n")
            (printed.append if is_result else relay)(line)
        relay.check(child.wait(), "evaluate")
    scores = [Score(**row) for row in json.loads("".join(printed))]
    description, rows = cards.evaluation(model, scores)
    clear_page()
    create_table_artifact(rows, "evaluation", description)  # whose cells Prefect shows as text
    return Completed(message="The scores are under Artifacts.")


def _run(assignments: list[str], memo: Memo) -> State:
    with only_writer():
        pipeline, nodes = prepare(assignments, Path(), check_pool=check_pool)
        memo.changes = [*(memo.changes or ()), *pipeline.params.changes]
        memo.save()
        if memo.last_round is not None:
            nodes = [node for node in nodes if node.round <= memo.last_round]
        with launcher(pipeline.settings, nodes) as launch:
            run_rounds(pipeline, nodes, launch)
        return sum_up(results := Results(pipeline), conclude(results))
