"""Tunes the peer, then times the two sides in turn, so that both meet the same noise."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import median
from typing import Any

from coevo_core.errors import RunError
from coevo_core.progress import log
from flows.bench import trials
from flows.bench.trials import Measured
from flows.bench.workloads import Trial

TUNING_QUESTIONS = 2  # on a CPU, where tuning on the whole workload would take hours


def best_batch(peer: Trial, least: int) -> int:
    """Doubles the peer's batch until that slows it down, or holds all that there is."""
    knob = "train_batch" if peer.trains else "sample_batch"
    speeds: dict[int, float] = {}
    batch = min(least, peer.questions * peer.replies)
    while True:
        # A larger trial changes nothing for `generate`, but would widen the trainer's sampling.
        enough = max(TUNING_QUESTIONS, batch // peer.replies * (not peer.trains))
        questions = min(enough, peer.questions) if peer.device == "cpu" else peer.questions
        if batch > questions * peer.replies:
            break
        sized: dict[str, Any] = {"questions": questions, knob: batch}
        try:
            speeds[batch] = questions / trials.run(replace(peer, **sized)).outcome.seconds
        except RunError:
            if not speeds:
                raise
            break  # a smaller batch ran, so this one found too little memory
        log.info(f"    peer with batches of {batch}: {1 / speeds[batch]:.2f} s a question")
        if speeds[batch] < max(speeds.values()):
            break
        batch *= 2
    return max(speeds, key=speeds.__getitem__)


def race(ours: Trial, peer: Trial, repeats: int) -> dict[str, Any]:
    runs: dict[str, list[Measured]] = {"coevo": [], "peer": []}
    for repeat in range(repeats):
        for side, trial in (("coevo", ours), ("peer", peer)):
            runs[side].append(trials.run(replace(trial, seed=repeat)))
            log.info(f"    {side}: {runs[side][-1].outcome.seconds:.2f} s")
        if runs["coevo"][-1].outcome.answer != runs["peer"][-1].outcome.answer:
            raise RunError("coevo and its peer gave different results, so no time is reported")
    return figures(runs)


def figures(runs: Mapping[str, list[Measured]]) -> dict[str, Any]:
    """Gives each side's median, and as its spread the range of its times over that median."""
    row: dict[str, Any] = {}
    for side, measured in runs.items():
        seconds = [one.outcome.seconds for one in measured]
        row |= {
            f"{side}_seconds": median(seconds),
            f"{side}_spread": (max(seconds) - min(seconds)) / median(seconds)
            if len(seconds) > 1
            else None,
            f"{side}_peak_gb": max(one.peak_bytes for one in measured) / 1e9,
            f"{side}_tokens": _median([one.outcome.tokens for one in measured]),
        }
    share = _median([one.outcome.share_of_peak for one in runs["coevo"]])
    return {"ratio": row["peer_seconds"] / row["coevo_seconds"], **row, "share_of_peak": share}


def _median(values: list[Any]) -> float | None:
    return None if None in values else median(values)
