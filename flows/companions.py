"""Finds the runs that bear on a run's verdict: its controls, and its other seeds."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from coevo_core.config import params_file
from coevo_core.errors import InputError
from coevo_core.evaluation.scores import differences
from flows import history
from flows.comparison import Run, opened, run_of, varied
from flows.workspace import PARAMS, write_if_changed
from tasks.stage import LOCAL

NAMED = LOCAL / "against.json"


def remember(folders: Sequence[Path], origin: Path) -> None:
    """Keeps the runs that the user last named, or a later page would forget their control."""
    names = [os.path.relpath(origin / one) if (origin / one).exists() else one for one in folders]
    write_if_changed(NAMED, json.dumps([*map(str, names)]))


def companions(own: Run, known: Sequence[Run]) -> list[Run]:
    """Looks in this workspace and in the remembered ones, and leaves out those that are `known`."""
    if not own.round or own.method["control"] != "none":
        return []
    found: dict[tuple[str, int], Run] = {}
    for name in dict.fromkeys([*_controls_here(), *_remembered()]):
        if (run := _up_to(own.round, name)) and _belongs(own, run):
            found[_key(run)] = max(run, found.get(_key(run), run), key=attrgetter("round"))
    for run in (own, *known):
        if _belongs(own, run):
            found.pop(_key(run), None)
    return list(found.values())


def _belongs(own: Run, other: Run) -> bool:
    """A control with fewer rounds still counts, for it may have gained as much already."""
    allowed = set() if other.method["control"] == "none" else {"control", "rounds"}
    return set(varied([own, other])) <= allowed and not differences(own.base, other.base)


def _key(run: Run) -> tuple[str, int]:
    return run.method["control"], run.seed


def _up_to(round: int, name: str) -> Run | None:
    """Passes over a run that is gone, whose recipe is gone, or whose settings are being edited."""
    with suppress(InputError), opened(Path(name), name) as results:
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
    return json.loads(NAMED.read_text()) if NAMED.exists() else []
