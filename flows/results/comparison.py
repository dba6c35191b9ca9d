"""Sets workspaces side by side. Those that differ only in their seed are pooled as one arm."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coevo_core.config.validation import leaves
from coevo_core.errors import InputError, blaming
from coevo_core.evaluation.scores import Scorecard, require_one_protocol, score
from coevo_core.hashing import digest
from coevo_core.recipe.base import UNLABELLED
from coevo_core.records import Score
from flows.pipeline import NOT_RESULTS, SCORING, Pipeline
from flows.results import history
from flows.results.rounds import Results
from flows.workspace import Params, find_root

BASE = "base model"
MOST_NAMED = 3  # settings in an arm's name
HASHED = {"model", "code", "files"}  # their values would tell a reader nothing


@dataclass(frozen=True)
class Run:
    """Holds a run's scorecards, and as its `method` all that shapes training but the seed.

    `base` is the untrained model at its best.
    """

    name: str
    seed: int
    round: int
    method: dict[str, Any]
    base: Scorecard
    trained: Scorecard
    supervision: str = UNLABELLED


@dataclass(frozen=True)
class Comparison:
    """Sets an arm against another, and counts in `seeds` the fewest behind a trained side.

    `control` is that of `against`, and `differs` lists the keys in which the two sides differ.
    """

    arm: str
    against: str
    seeds: int
    runs: str
    scores: list[Score]
    control: str = "none"
    differs: Sequence[str] = ()
    supervision: tuple[str, str] = (UNLABELLED, UNLABELLED)  # of the two sides

    @property
    def is_control(self) -> bool:
        return self.control != "none"


def load_run(folder: Path, checkpoint: str, name: str) -> Run:
    with opened(folder, name) as results:
        round = results.scored_round(checkpoint)
        return run_of(results, results.last if checkpoint == "latest" else round, name, checkpoint)


@contextmanager
def opened(folder: Path, name: str) -> Iterator[Results]:
    """Enters a workspace, or else finds the run of that name that was kept in this one."""
    root = find_root(folder if folder.exists() else Path.cwd())
    is_kept = not folder.exists() and str(folder).startswith(history.PREFIX)
    if not root or not (is_kept or root == folder.resolve()):
        raise InputError(f"{name} is not a coevo workspace (a folder with params.yaml and .dvc)")
    sys.path.append(str(root))
    with chdir(root):
        kept = history.find_run(str(folder)).results if is_kept else None
        with blaming(name):
            yield kept or Results(Pipeline(Params.read()))


def run_of(results: Results, round: int, name: str, checkpoint: str = "latest") -> Run:
    settings = results.settings
    method = {
        key: value
        for key, _, value in leaves(settings)
        if key.partition(".")[0] not in {*NOT_RESULTS, "seed", "eval", "model"}
    }
    method["model"] = results.base.fingerprint[:8]
    older = [stage for stage in results.other_versions if stage.split()[0] not in SCORING]
    method["code"] = " ".join([results.pipeline.code[:8], *older])
    method["files"] = results.users_files[:8]
    # A rule chooses the round of `best` and of an early stop, and the rule is the method.
    by_rule = checkpoint == "best" or (checkpoint == "latest" and results.stop_reason)
    method["rounds"] = settings.rounds if by_rule else round
    round = results.judged_after(round) if checkpoint == "latest" else round
    cards = results.best_free(name), results.card(name, round)
    return Run(name, settings.seed, round, method, *cards, results.recipe.supervision)


def compare(runs: Sequence[Run]) -> list[Comparison]:
    """Compares each arm with its best free baseline, and then the first arm with each other one."""
    if untested := next((run for run in runs if not run.base.protocols), None):
        raise InputError(f"{untested.name} has no test set; name one in eval.datasets, and run it")
    require_one_protocol([run.base for run in runs])
    arms = _arms(runs)
    (first_name, first), *others = arms.items()
    against_base = [
        Comparison(
            name, BASE, len(arm), _listed(arm), score(_trained(arm), [run.base for run in arm])
        )
        for name, arm in arms.items()
    ]
    return against_base + [
        Comparison(
            first_name,
            name,
            min(len(first), len(arm)),
            _listed([*first, *arm]),
            score(_trained(first), _trained(arm)),
            arm[0].method["control"],
            varied([first[0], arm[0]]),
            (first[0].supervision, arm[0].supervision),
        )
        for name, arm in others
    ]


def _arms(runs: Sequence[Run]) -> dict[str, list[Run]]:
    pooled: dict[str, list[Run]] = {}
    for run in runs:
        arm = pooled.setdefault(digest(run.method), [])
        if twin := next((other for other in arm if other.seed == run.seed), None):
            raise InputError(
                f"{twin.name} and {run.name} have the same settings and the same seed, so they are "
                "one run counted twice. Leave one out, or give it another seed."
            )
        arm.append(run)
    keys = varied(runs)
    if len(keys) > MOST_NAMED or HASHED.intersection(keys):
        return {arm[0].name: arm for arm in pooled.values()}
    return {
        ", ".join(f"{key}={arm[0].method.get(key)}" for key in keys or ["recipe"]): arm
        for arm in pooled.values()
    }


def varied(runs: Sequence[Run]) -> list[str]:
    """Lists the keys in which the runs' methods differ."""
    keys = dict.fromkeys(key for run in runs for key in run.method)
    return [key for key in keys if len({json.dumps(run.method.get(key)) for run in runs}) > 1]


def _trained(arm: Sequence[Run]) -> list[Scorecard]:
    return [run.trained for run in arm]


def _listed(runs: Sequence[Run]) -> str:
    return ", ".join(f"{run.name} (round {run.round})" for run in runs)
