"""What a run does before its first stage, from the command line or the Prefect UI."""

from collections.abc import Sequence
from pathlib import Path

from coevo_core.progress import log
from flows import history, preflight, recovery, staleness
from flows.carrying import carry_over
from flows.failures import require_room
from flows.finished import kept_training
from flows.lock import read_lock
from flows.pipeline import MARKERS, TRACK, Node, Pipeline
from flows.results import Results
from flows.skipping import forget_skips
from flows.workspace import Params
from tasks.files import ROUNDS


def prepare(
    assignments: Sequence[str], origin: Path, retrain: bool = False
) -> tuple[Pipeline, list[Node]]:
    """Checks and saves the settings, and returns the nodes that may have to run, if they fit."""
    require_room()
    pipeline = Pipeline(Params.read(assignments, origin))
    preflight.check_data(pipeline.recipe)
    if not pipeline.is_saved:
        preflight.check(pipeline.recipe)
    save_plan(pipeline, retrain)
    make_way(pipeline, retrain)
    nodes = pending_work(pipeline)
    if any(node.stage.accelerator and not node.pool for node in nodes):
        from flows import memory

        if budgets := memory.check_memory(pipeline.recipe, nodes):
            log.info(memory.summary(budgets))
    return pipeline, nodes


def save_plan(pipeline: Pipeline, retrain: bool = False) -> None:
    """Writes params.yaml and dvc.yaml. Unless asked to `retrain`, trained work stays current."""
    recovery.remove_strays()
    recovery.mend_dvc_files()
    for marker, text in MARKERS.items():  # without them, every stage of a clone would look stale
        if ROUNDS.is_dir() and not marker.path(0).exists():
            marker.path(0).write_text(text)
    if retrain:
        pipeline.save()
        return
    carry_over(pipeline)
    lock = read_lock()
    kept = kept_training(pipeline, lock)
    pipeline.save({node.name: lock[node.name].command for node in kept})
    if older := sorted({n.stage.name for n in kept if n.command != lock[n.name].command}):
        log.info(
            f"Another version of coevo ran {', '.join(older)}. That work stays as it is, and "
            "`coevo run --retrain` would do it again."
        )


def make_way(pipeline: Pipeline, retrain: bool = False) -> None:
    """Keeps the run that this one replaces, and forgets where an earlier one stopped."""
    forget_skips(read_lock())
    history.remember_recipe(pipeline)
    if name := history.keep_replaced_run(pipeline, retrain):
        log.info(
            f"The run that this replaces is kept as {name}: see `coevo runs`, "
            f"`coevo compare . {name}` and `coevo restore {name}`."
        )
        for round in range(Results(pipeline).last + 1, pipeline.settings.rounds + 1):
            for path in pipeline.find(TRACK, round).outs:
                path.unlink(missing_ok=True)  # or `dvc metrics` would show both runs as one


def pending_work(pipeline: Pipeline) -> list[Node]:
    nodes = staleness.pending(pipeline.nodes)
    samples = sum(node.stage.samples(pipeline.recipe) for node in nodes)
    log.info(f"up to {samples:,} samples to draw" if nodes else "nothing to run: all is up to date")
    return nodes
