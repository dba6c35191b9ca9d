"""Sets workspaces side by side. Those that differ only in their seed are pooled as one arm."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from coevo_core.config import params_file
from coevo_core.config.validation import leaves
from coevo_core.errors import InputError, blaming
from coevo_core.evaluation.scores import Scorecard, differences, require_one_protocol, score
from coevo_core.hashing import digest
from coevo_core.records import Score
from flows import history
from flows.pipeline import NOT_RESULTS, Pipeline
from flows.results import Results
from flows.workspace import PARAMS, Params, find_root

BASE = "base model"
MOST_NAMED = 3  # settings in an arm's name
HASHED = {"model", "code", "files"}  # their values would tell a reader nothing


@dataclass(frozen=True)
class Run:
    """`method` is all that shapes its training, but for the seed."""

    name: str
    seed: int
    round: int
    method: dict[str, Any]
    base: Scorecard
    trained: Scorecard


@dataclass(frozen=True)
class Comparison:
    """`seeds` is the fewest behind either trained side.

    `control` is that of `against`, and `differs` lists the keys in which the two sides differ.
    """

    arm: str
    against: str
    seeds: int
    runs: str
    scores: list[Score]
    control: str = "none"
    differs: Sequence[str] = ()

    @property
    def is_control(self) -> bool:
        return self.control != "none"


def load_run(folder: Path, checkpoint: str, name: str) -> Run:
    """Reads a workspace, or else the run of that name that was kept in this one."""
    root = find_root(folder if folder.exists() else Path.cwd())
    is_kept = not folder.exists() and str(folder).startswith(history.PREFIX)
    if not root or not (is_kept or root == folder.resolve()):
        raise InputError(f"{name} is not a coevo workspace (a folder with params.yaml and .dvc)")
    sys.path.append(str(root))
    with chdir(root):
        kept = history.find_run(str(folder)).results if is_kept else None
        with blaming(name):
            results = kept or Results(Pipeline(Params.read()))
            return run_of(results, results.scored_round(checkpoint), name, checkpoint)


def run_of(results: Results, round: int, name: str, checkpoint: str = "latest") -> Run:
    settings = results.settings
    method = {
        key: value
        for key, _, value in leaves(settings)
        if key.partition(".")[0] not in {*NOT_RESULTS, "seed", "eval", "model"}
    }
    method["model"] = results.base.revision[:8]
    method["code"] = " ".join([results.pipeline.code[:8], *results.other_versions])
    method["files"] = results.users_files[:8]
    # A rule chooses the round of `best` and of an early stop, and the rule is the method.
    by_rule = checkpoint == "best" or (checkpoint == "latest" and results.stop_reason)
    method["rounds"] = settings.rounds if by_rule else round
    return Run(name, settings.seed, round, method, results.card(name, 0), results.card(name, round))


def controls_here(own: Run, known: Sequence[Run]) -> list[Run]:
    """Finds the controls of that run in this workspace, apart from those that are `known`."""
    if not own.round or own.method["control"] != "none":
        return []
    found: dict[tuple[str, int], Run] = {}
    for name, results in _control_runs():
        if results.last < 1:
            continue
        run = run_of(results, min(own.round, results.last), name)
        key = run.method["control"], run.seed
        is_like = set(_varied([own, run])) <= {"control", "rounds"}
        if is_like and not differences(own.base, run.base):
            found[key] = max(run, found.get(key, run), key=attrgetter("round"))
    for run in known:
        if set(_varied([own, run])) <= {"control", "rounds"}:
            found.pop((run.method["control"], run.seed), None)
    return list(found.values())


def _control_runs() -> Iterator[tuple[str, Results]]:
    """A run whose recipe is gone, or whose settings are being edited, cannot be compared."""
    for run in history.kept_runs():
        with suppress(InputError):
            if params_file.parse(run.read(PARAMS).decode()).get("control", "none") != "none":
                yield run.name, run.results
    with suppress(InputError):
        if (params := Params.read()).recipe.settings.control != "none":
            yield ".", Results(Pipeline(params))


def compare(runs: Sequence[Run]) -> list[Comparison]:
    """Each arm against its base model, then the first arm against each other one."""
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
            _varied([first[0], arm[0]]),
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
    varied = _varied(runs)
    if len(varied) > MOST_NAMED or HASHED.intersection(varied):
        return {arm[0].name: arm for arm in pooled.values()}
    return {
        ", ".join(f"{key}={arm[0].method.get(key)}" for key in varied or ["recipe"]): arm
        for arm in pooled.values()
    }


def _varied(runs: Sequence[Run]) -> list[str]:
    keys = dict.fromkeys(key for run in runs for key in run.method)
    return [key for key in keys if len({json.dumps(run.method.get(key)) for run in runs}) > 1]


def _trained(arm: Sequence[Run]) -> list[Scorecard]:
    return [run.trained for run in arm]


def _listed(runs: Sequence[Run]) -> str:
    return ", ".join(f"{run.name} (round {run.round})" for run in runs)
