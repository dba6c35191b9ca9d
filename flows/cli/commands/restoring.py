"""`coevo runs` lists the runs that were replaced, and `coevo restore` brings one back."""

import shutil
from typing import Any

from coevo_core.config.validation import leaves
from coevo_core.data.held_out import TEST
from coevo_core.errors import InputError, blaming
from coevo_core.evaluation.scores import headline
from coevo_core.evaluation.verdicts import in_points, percent
from coevo_core.progress import log
from flows import workspace
from flows.dvc import recovery, staleness
from flows.dvc.cache import Cache
from flows.dvc.finished import edited_since
from flows.dvc.lock import read_lock
from flows.pipeline import NOT_RESULTS, Pipeline
from flows.process.console import print_rows
from flows.results import history
from flows.results.history import KeptRun
from flows.results.rounds import Results
from flows.run.preparation import save_plan
from flows.workspace import DVC_LOCK, Params, only_writer

COLUMNS = ("run", "kept", "rounds", "score", "change", "verdict", "differs")


def runs(format: str) -> None:
    workspace.enter()
    present = Results(pipeline := Pipeline(Params.read()))
    history.keep_replaced_run(pipeline)
    rows = []
    for run in history.kept_runs():
        row = dict.fromkeys(COLUMNS) | {"run": run.name, "kept": run.date}
        try:
            row |= _figures(run.results, format) | {"differs": _differences(run.results, present)}
        except InputError as error:
            log.warning(str(error))
        rows.append(row)
    rows.append(dict.fromkeys(COLUMNS) | {"run": "."} | _figures(present, format))
    print_rows(rows, format)


def restore(name: str) -> None:
    from flows.mlflow.mirror import mirror

    workspace.enter()
    with only_writer():
        recovery.mend_dvc_files()
        run, replaced = history.find_run(name), read_lock()
        pipeline = run.results.pipeline
        _require_restorable(run)
        kept = history.keep_run()
        pipeline.params.save()
        workspace.REPORT.unlink(missing_ok=True)
        workspace.write_if_changed(DVC_LOCK, run.read(DVC_LOCK).decode())
        recovery.back_up_lock()
        save_plan(pipeline)
        restored = {path for entry in run.lock.values() for path in entry.outs}
        for path in {path for entry in replaced.values() for path in entry.outs} - restored:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        staleness.check_out()
        if (results := Results(pipeline)).last >= 0:
            mirror(results)
    log.info(f"restored {name}, with rounds 0 to {results.trained}.")
    if kept and kept != name:
        log.info(f"The run that was here is kept as {kept}.")


def _require_restorable(run: KeptRun) -> None:
    """Refuses a run whose files are gone, or whose recipe or model the user has changed."""
    results, cache = run.results, Cache()
    if results.lacks_files:
        raise InputError(
            f"DVC's cache lacks files of {run.name}. If a remote has them, `dvc fetch --all-tags` "
            "brings them."
        )
    with blaming(run.name):
        results.trained_round("latest")
    for node in results.finished:
        for path in edited_since(node.sources, run.lock[node.name], cache):
            remedy = f": save yours, and run `git restore --source {run.name} {path}`"
            raise InputError(
                f"{path} has changed since {run.name} ran. Put the old one back first"
                f"{remedy * (path.suffix == '.py')}."
            )


def _figures(results: Results, format: str) -> dict[str, Any]:
    figures: dict[str, Any] = {"rounds": max(results.trained, 0)}
    for last in headline(results.scores, TEST)[results.judged :][:1]:
        is_table = format == "table"
        figures["score"] = percent(last.score) if is_table else last.score
        figures["change"] = in_points(last) if is_table else last.change
        figures["verdict"] = last.verdict
    return figures


def _differences(kept: Results, present: Results) -> str:
    """Gives the kept run's values, as `--set` would take them."""
    ours = {key: value for key, _, value in leaves(present.settings)}
    if kept.settings.recipe != present.settings.recipe:
        return f"recipe={kept.settings.recipe}"
    changed = [
        f"{key}={value}"
        for key, _, value in leaves(kept.settings)
        if value != ours[key] and key.partition(".")[0] not in NOT_RESULTS
    ]
    return " ".join(changed) or "no setting"
