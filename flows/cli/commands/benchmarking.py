"""`coevo bench` times coevo beside its peers."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, reduce
from pathlib import Path
from typing import Any

from coevo_core.config.validation import merge
from coevo_core.errors import InputError, suggest
from coevo_core.progress import log
from coevo_core.recipes.catalog import DEFAULT_RECIPE, configure, preset_values
from flows import workspace
from flows.bench.race import best_batch, race
from flows.bench.workloads import EVERYWHERE, LLAMA_SERVER, WORKLOADS, Trial
from flows.process.console import print_rows
from flows.run import subject
from flows.workspace import preflight

REPEATS = 3


def bench(
    workloads: list[str],
    repeats: int | None,
    shrink: int,
    gguf: Path | None,
    assignments: list[str],
    format: str,
) -> None:
    for name in workloads:
        if name not in WORKLOADS:
            raise InputError(f"unknown workload '{name}'. {suggest(name, WORKLOADS)}")
    _check_llama_cpp(gguf)
    trials, rows = _trials(assignments, shrink), []
    is_quick = shrink > 1
    repeats = repeats or (1 if is_quick else REPEATS)
    usual = [name for name, workload in WORKLOADS.items() if workload.questions or not is_quick]
    try:
        for row in _races(workloads or usual, trials, repeats, gguf, is_quick):
            log.info("    " + ", ".join(f"{k}: {v}" for k, v in _readable(row).items() if v))
            rows.append(row)
    finally:  # a late failure must not lose hours of finished races
        if rows:
            print_rows([*map(_readable, rows)] if format == "table" else rows, format)


def _races(
    workloads: list[str], trials: dict[str, Trial], repeats: int, gguf: Path | None, is_quick: bool
) -> Iterator[dict[str, Any]]:
    @cache
    def tuned(name: str, side: str = "peers") -> int:
        if is_quick:
            return WORKLOADS[name].usual_batch
        log.info(f"tuning {'llama.cpp on' if side == 'llama_cpp' else 'the peer of'} {name}")
        return best_batch(on(side, name), WORKLOADS[name].least_batch)

    def on(side: str, name: str) -> Trial:
        return replace(trials[name], side=side, gguf=str(gguf.resolve()) if gguf else "")

    for name in dict.fromkeys(workloads):
        ours, workload = trials[name], WORKLOADS[name]
        sampling = tuned(name) if workload.least_batch and not ours.trains else 0
        training = tuned(name) if workload.kind == "step" else 0
        if name == "round":
            sampling, training = tuned("vote"), tuned("grpo_step")
        peer = replace(ours, side="peers", sample_batch=sampling, train_batch=training)
        races = [(name, workload.peer, peer)]
        if gguf and name in ("vote", "ragged"):
            llama = replace(on("llama_cpp", name), sample_batch=tuned(name, "llama_cpp"))
            races.append((f"{name}_llama_cpp", "llama.cpp's server", llama))
        if name == "vote" and ours.base.precision == "bfloat16" and not is_quick:
            exact = replace(ours, base=replace(ours.base, precision="float32"))
            races.append(("lower_precision", "coevo's vote in float32", exact))
        for label, description, other in races:
            log.info(f"{label}, against {description}")
            row = {"workload": label, "peer": description, **race(ours, other, repeats)}
            yield row | _conditions(ours, other)


def _check_llama_cpp(gguf: Path | None) -> None:
    installed = shutil.which(LLAMA_SERVER)
    if gguf and not gguf.is_file():
        raise InputError(f"--gguf {gguf}: no such file")
    if gguf and not installed:
        raise InputError(f"--gguf needs llama.cpp, and {LLAMA_SERVER} is not on the PATH")
    if installed and not gguf:
        log.info("llama.cpp is installed: give it the model with --gguf FILE to time it too")


def _trials(assignments: list[str], shrink: int) -> dict[str, Trial]:
    """Makes coevo's side of every workload, and checks them all before any runs."""
    from coevo_core.models.hardware import choose_device

    demo = preset_values(DEFAULT_RECIPE, "demo")
    changes = workspace.parse_assignments(demo, assignments, Path(), Path())
    if "recipe" in changes:
        raise InputError(f"the peers are written for {DEFAULT_RECIPE}, so recipe cannot be set")
    recipe = configure(merge(demo, changes))
    base = subject.find_subject(None, recipe, Path()).base.anywhere()
    changes = merge(changes, {"model": {"name": base.name}})
    device = choose_device(recipe.settings.compute.device)
    trials = {}
    for name, workload in WORKLOADS.items():
        values = reduce(merge, (demo, EVERYWHERE, workload.shrunk(shrink), changes))
        questions = max(workload.questions // shrink, 2)
        trials[name] = Trial("ours", workload.kind, values, base, device, questions)
        preflight.check(trials[name].recipe, base)
    return trials


def _conditions(ours: Trial, peer: Trial) -> dict[str, Any]:
    return {
        "peer_sample_batch": peer.sample_batch or None,
        "peer_train_batch": peer.train_batch or None,
        "questions": ours.recipe.settings.generate.questions
        if ours.kind == "round"
        else ours.questions,
        "model": ours.base.name,
        "device": ours.device,
        "precision": ours.base.precision,
    }


def _readable(row: dict[str, Any]) -> dict[str, str]:
    def seconds(side: str) -> str:
        spread = row[f"{side}_spread"]
        return f"{row[f'{side}_seconds']:.1f}" + ("" if spread is None else f" ({spread:.0%})")

    return {
        "workload": row["workload"],
        "peer": row["peer"],
        "ratio": f"{row['ratio']:.1f}",
        "coevo s (spread)": seconds("coevo"),
        "peer s (spread)": seconds("peer"),
        "coevo GB": f"{row['coevo_peak_gb']:.1f}",
        "peer GB": f"{row['peer_peak_gb']:.1f}",
        "share of peak": f"{row['share_of_peak']:.0%}" if row["share_of_peak"] else "",
    }
