"""Finds the runs that bear on a run's verdict: its controls, and its other seeds."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from coevo_core.config import params_file
from coevo_core.errors import InputError, RunError
from coevo_core.evaluation.scores import differences
from flows.results import history
from flows.results.comparison import Run, opened, run_of, varied
from flows.workspace import PARAMS, write_if_changed
from tasks.stage import LOCAL

NAMED = LOCAL / "against.json"


class Companions(NamedTuple):
    """Holds the runs, and the kinds of control that were only ever scored in another way."""

    runs: list[Run]
    outdated: list[str]


def names_of(folders: Sequence[Path], origin: Path) -> list[str]:
    """Names the workspaces that were typed in `origin` as this one sees them, and kept runs."""
    return [str(os.path.relpath(origin / f) if (origin / f).exists() else f) for f in folders]


def remember(names: Sequence[str]) -> None:
    """Keeps the runs that the user last named, or a later page would forget their control."""
    write_if_changed(NAMED, json.dumps(names))


def companions(own: Run, known: Sequence[Run], named: Sequence[str] | None) -> Companions:
    """Looks here and in the `named` runs, or else the remembered, for those not `known` yet."""
    if not own.round or own.method["control"] != "none":
        return Companions([], [])
    found: dict[tuple[str, int], Run] = {}
    names = dict.fromkeys([*_controls_here(), *(_remembered() if named is None else named)])
    runs = (_up_to(own.method["rounds"], name) for name in names)
    alike = [run for run in runs if run and _is_alike(own, run)]
    for run in alike:
        if not differences(own.base, run.base):
            found[_key(run)] = max(run, found.get(_key(run), run), key=attrgetter("round"))
    compared = {run.method["control"] for run in (own, *known, *found.values())}
    for run in (own, *known):
        if _is_alike(own, run):
            found.pop(_key(run), None)
    return Companions([*found.values()], sorted({r.method["control"] for r in alike} - compared))


def _is_alike(own: Run, other: Run) -> bool:
    """Tells whether the other run is another seed, or a control of any number of rounds."""
    allowed = set() if other.method["control"] == "none" else {"control", "rounds"}
    return set(varied([own, other])) <= allowed


def _key(run: Run) -> tuple[str, int]:
    return run.method["control"], run.seed


def _up_to(round: int, name: str) -> Run | None:
    """Loads a run as far as that round, or passes over one that is gone or unreadable."""
    with suppress(InputError, RunError, OSError), opened(Path(name), name) as results:
        if results.last > 0:
            return run_of(results, min(round, results.last), name)
    return None


def _controls_here() -> Iterator[str]:
    files = {run.name: run.read(PARAMS).decode() for run in history.kept_runs()}
    for name, text in (files | {".": params_file.read_text(PARAMS)}).items():
        with suppress(InputError):
            if params_file.parse(text).get("control", "none") != "none":
                yield name


def _remembered() -> list[str]:
    with suppress(OSError, ValueError):
        return json.loads(NAMED.read_text())
    return []
