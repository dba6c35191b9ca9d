"""`coevo export` takes a solver out of its workspace."""

from pathlib import Path
from tempfile import TemporaryDirectory

from coevo_core.errors import InputError
from coevo_core.progress import log
from flows import workspace
from flows.cli.model_card import model_card
from flows.pipeline import Pipeline
from flows.results.rounds import Results
from flows.run import subject
from flows.workspace import PARAMS, Params, preflight, scaffold


def export(folder: Path, round: str | None) -> None:
    scaffold.check_unused(folder, "export")
    folder = folder.resolve()
    workspace.enter()
    results = Results(pipeline := Pipeline(Params.read()))
    if round is None and not pipeline.settings.eval.validation:
        log.info("with no validation set, no round is best; exporting the latest")
        round = "latest"
    number = results.trained_round(round or "best")
    if round is None and number == 0 and results.trained:
        log.warning("no round beat the base model on validation, so this is the base model")
    solver = subject.checkpoint(results, number)
    prompter = preflight.check(pipeline.recipe, solver.base)

    from coevo_core.export import save_merged

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(dir=folder.parent, prefix=".export-")
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}") from None
    with scratch:
        partial = Path(scratch.name, "model")
        save_merged(solver.base, solver.weights, prompter, pipeline.settings.solver, partial)
        (partial / "README.md").write_text(model_card(results, solver, prompter), "utf-8")
        (partial / PARAMS).write_text(pipeline.params.text, "utf-8")
        partial.replace(folder)
    log.info(f"exported the solver of round {number}")
    print(folder)
