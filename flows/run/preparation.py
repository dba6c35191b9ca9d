"""Does what comes before a run's first stage, from the command line or the Prefect UI."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from coevo_core.models.source import pin
from coevo_core.progress import log
from flows.dvc import recovery, staleness
from flows.dvc.carrying import carry_over
from flows.dvc.finished import kept_training
from flows.dvc.lock import read_lock
from flows.dvc.migration import awaits_migration, write_migration
from flows.dvc.skipping import forget_skips
from flows.pipeline import DVC_YAML, MARKERS, TRACK, Node, Pipeline
from flows.process.failures import require_room
from flows.results import history
from flows.results.rounds import Results
from flows.workspace import DVC_LOCK, PARAMS, REPORT, Params, preflight, write_if_changed
from tasks.evaluate import EVALUATE
from tasks.files import BASE_MODEL, ROUNDS
from tasks.pin_model import PIN_MODEL, pin_others


def prepare(
    assignments: Sequence[str],
    origin: Path,
    retrain: bool = False,
    check_pool: Callable[[str], None] = lambda pool: None,
) -> tuple[Pipeline, list[Node]]:
    """Saves the settings if they pass every check, and returns the nodes that may have to run."""
    require_room()
    pipeline = Pipeline(Params.read(assignments, origin))
    preflight.check_data(pipeline.recipe)
    if not pipeline.is_saved:
        preflight.check(pipeline.recipe)
    _check_changes(pipeline, check_pool)
    with _undone_on_failure():  # only DVC can say what must run, and it reads the saved files
        save_plan(pipeline, retrain)
        forget_skips(read_lock())
        nodes = staleness.pending(pipeline.nodes)
        needs = _check_memory(pipeline, nodes)
        if any(node.stage.name == PIN_MODEL.name for node in nodes):
            preflight.check_weights(pipeline.settings.model.name)
        if any(node.stage.accelerator for node in nodes):
            pin_others(pipeline.recipe, check=True)
    for change in pipeline.params.changes:
        log.info(f"changed {change}")
    make_way(pipeline, retrain)
    _announce(pipeline, nodes)
    if needs:
        log.info(needs)
    return pipeline, nodes


def _check_changes(pipeline: Pipeline, check_pool: Callable[[str], None]) -> None:
    """Refuses what would spoil a later run, although this one may have nothing to do."""
    settings = pipeline.settings
    sections = {change.key.partition(".")[0] for change in pipeline.params.changes}
    if settings.inherited_rounds and sections & {"model", "tuning"}:
        preflight.check_inherited(pipeline.recipe, pin(settings.model, settings.model.precision))
    if "compute" in sections and settings.compute.pool:
        check_pool(settings.compute.pool)
    elif "compute" in sections:
        from flows.run import ranks

        if settings.compute.processes > 1:
            ranks.devices(settings.compute)
        _check_memory(
            pipeline, [pipeline.find(name, 0) for name in (PIN_MODEL.name, EVALUATE.name)]
        )


def _check_memory(pipeline: Pipeline, nodes: list[Node]) -> str:
    """Says which of the nodes that run on this machine needs the most memory."""
    if not any(node.stage.accelerator and not node.pool for node in nodes):
        return ""
    from flows.run import memory

    budgets = memory.check_memory(pipeline.recipe, nodes)
    return memory.summary(budgets) if budgets else ""


@contextmanager
def _undone_on_failure() -> Iterator[None]:
    """Puts back the files that `save_plan` writes."""
    recovery.mend_dvc_files()
    files = (PARAMS, DVC_YAML, DVC_LOCK, BASE_MODEL.path(0))
    before = {path: path.read_bytes() for path in files if path.exists()}
    try:
        yield
    except BaseException:
        for path, content in before.items():
            write_if_changed(path, content)
        raise


def save_plan(pipeline: Pipeline, retrain: bool = False) -> None:
    """Writes params.yaml and dvc.yaml. Unless asked to `retrain`, trained work stays current."""
    recovery.remove_strays()
    recovery.mend_dvc_files()
    for marker, text in MARKERS.items():  # without them, every stage of a clone would look stale
        if ROUNDS.is_dir() and not marker.path(0).exists():
            marker.path(0).write_text(text)
    if awaits_migration() and read_lock():  # which refuses a damaged file
        write_migration()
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
        REPORT.unlink(missing_ok=True)  # or it would pass for the new run's, if that fails
        for round in range(Results(pipeline).last + 1, pipeline.settings.rounds + 1):
            for path in pipeline.find(TRACK, round).outs:
                path.unlink(missing_ok=True)  # or `dvc metrics` would show both runs as one


def pending_work(pipeline: Pipeline) -> list[Node]:
    _announce(pipeline, nodes := staleness.pending(pipeline.nodes))
    return nodes


def _announce(pipeline: Pipeline, nodes: list[Node]) -> None:
    samples = sum(node.stage.samples(pipeline.recipe) for node in nodes)
    log.info(f"up to {samples:,} samples to draw" if nodes else "nothing to run: all is up to date")
