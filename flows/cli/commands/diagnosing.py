"""`coevo doctor` looks for what would stop a run, before it starts."""

import json
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from coevo_core.config.training import Training
from coevo_core.config.validation import Values
from coevo_core.errors import InputError, RunError
from coevo_core.models.hardware import choose_device
from coevo_core.progress import clock, log
from coevo_core.recipe.traits import updated_roles
from coevo_core.recipes.catalog import configure
from coevo_core.training.training_log import MAX_SAMPLER_GAP
from flows import workspace
from flows.doctor.checks import CHECKS, Checkup
from flows.process.console import Row, print_rows
from flows.process.failures import less_memory
from flows.process.watched import watched
from flows.run import subject
from flows.run.forecast import estimate_seconds


def doctor(rehearse: bool, preset: str | None, assignments: list[str], format: str) -> None:
    origin = subject.enter_if_any()
    if not (preset or workspace.find_root(origin)):
        log.info("this is no workspace, so checking for the demo preset; --preset names another")
        preset = "demo"
    values = subject.settings_here(preset, assignments, origin)
    recipe = configure(values)
    if rehearse and recipe.settings.compute.pool:
        raise InputError("rehearse on a worker of the pool, with --set compute.pool=null")
    checkup, rows = Checkup(recipe), list[Row]()
    for name in CHECKS:
        try:
            rows.append(_row(name, getattr(checkup, name)()))
        except (InputError, RunError) as error:
            rows.append(_row(name, str(error), ok=False))
    if rehearse and all(row["status"] == "ok" for row in rows):
        rows += _rehearsal(values)
    print_rows(rows, format)
    if faults := [row["check"] for row in rows if row["status"] != "ok"]:
        raise RunError(f"faults were found in: {', '.join(faults)}")


def _rehearsal(values: Values) -> Iterator[Row]:
    recipe = configure(values)
    base, root = subject.find_subject(None, recipe, Path()).base.anywhere(), Path.cwd()
    measured: dict[str, dict[str, Any]] = {}
    for role in updated_roles(recipe):
        if not isinstance(recipe.training(role), Training):
            yield _row("rehearsal", "none was run: only GRPO updates can be rehearsed")
            return
        log.info(f"rehearsing an update of the {role}")
        request = json.dumps([str(root), values, asdict(base), role])
        try:
            with TemporaryDirectory(dir=root, prefix=".rehearsal-") as folder, chdir(folder):
                device = choose_device(recipe.settings.compute.device)
                figures, peak = watched("flows.doctor.rehearsal", [request], device)
        except RunError as error:
            yield _row(
                f"{role}'s update",
                f"{error}\nDid memory run out? {less_memory(trains=True)}",
                ok=False,
            )
            return
        measured[role], gap, stale = figures, figures["gap"], figures["stale_gap"]
        seconds = clock(figures["seconds_per_update"])
        yield _row(f"{role}'s update", f"{seconds}, with a peak of {peak / 1e9:.1f} GB")
        found = f"{gap:.4f} a token; a sampler with the old weights has {stale:.4f}"
        agrees = gap < min(stale, MAX_SAMPLER_GAP)
        remedy = "" if agrees else ". Try compute.sampler=transformers or model.precision=float32."
        yield _row(f"{role}'s sampler gap", found + remedy, agrees)
    replies, updates = (
        {role: figures[key] for role, figures in measured.items()}
        for key in ("seconds_per_reply", "seconds_per_update")
    )
    hours = estimate_seconds(recipe, replies, updates) / 3600
    yield _row("projected time", f"roughly {hours:.2f} hours, with every update at full length")


def _row(check: str, found: str, ok: bool = True) -> Row:
    return {"check": check, "status": "ok" if ok else "fault", "found": found}
