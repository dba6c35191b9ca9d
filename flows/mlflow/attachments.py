"""Attaches to a run its settings, a few graded replies, and its report while that is true."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from coevo_core.data.held_out import TEST
from coevo_core.hashing import digest
from flows.mlflow.experiment import OURS, Experiment, Logged
from flows.results.identity import Identity
from flows.workspace import PARAMS, REPORT

REPLIES, TABLES = "replies.json", "mlflow.loggedArtifacts"
# The same number of each outcome, so that neither wins nor losses crowd the others out.
SAMPLE = """
    with greedy as (
        select *, if(grading = 'strict', correct, lenient_correct) as is_right
        from evals join protocols using (round, split, dataset) where greedy and split = $1
    )
    select
        case when trained.is_right and not base.is_right then 'gained'
            when base.is_right and not trained.is_right then 'lost'
            when trained.is_right then 'still right' else 'still wrong' end as outcome,
        left(trained.question, 1000) as question, left(trained.reference, 300) as "right answer",
        left(trained.text, 1500) as "trained reply", left(base.text, 1500) as "base reply",
        dataset, trained.round
    from greedy trained join greedy base using (dataset, item_id)
    where trained.round = $2 and base.round = 0
    qualify row_number() over (partition by outcome order by md5(item_id), dataset) <= 5
    order by outcome, md5(item_id), dataset
"""


def attach(experiment: Experiment, run: Logged, identity: Identity, with_report: bool) -> None:
    client, place, results = experiment.client, run.run.info.artifact_uri, identity.results
    settings, rounds = results.pipeline.params.text, f"{results.last} of {results.settings.rounds}"
    tags = {f"{OURS}settings": digest(settings), f"{OURS}attached": rounds}
    verdict = run.tags.get("verdict", "")  # which a later control can change
    if run.own("reported") not in ("", verdict) and not with_report:
        _remove_report(experiment, run)
    # A kept run's settings are pieced together, so those that it ran with are the better ones.
    has_own = run.own("settings") and run.own("attached").startswith(f"{results.last} ")
    if (identity.is_kept and has_own) or (tags.items() <= run.tags.items() and not with_report):
        return
    with TemporaryDirectory() as folder:
        (file := Path(folder, PARAMS)).write_bytes(settings.encode())
        client.upload(file, place)
        if results.last > 0:
            columns, rows = results.tables.select(SAMPLE, TEST, results.last)
            table = {"columns": columns, "data": [[*row.values()] for row in rows]}
            (file := Path(folder, REPLIES)).write_text(json.dumps(table))
            client.upload(file, place)
            tags[TABLES] = _with_replies(run.tags.get(TABLES, "[]"))
    if with_report:
        client.upload(REPORT, place)
        tags[f"{OURS}reported"] = verdict
    elif run.own("attached") != rounds:
        _remove_report(experiment, run)
    experiment.tag(run, tags)


def _remove_report(experiment: Experiment, run: Logged) -> None:
    if REPORT.name in (file.path for file in experiment.client.list_artifacts(run.id)):
        experiment.client.remove(run.run.info.artifact_uri, REPORT.name)


def _with_replies(listed: str) -> str:
    """Lists the replies among the files that MLflow draws as tables, but only once."""
    others = [entry for entry in json.loads(listed) if entry["path"] != REPLIES]
    return json.dumps([*others, {"path": REPLIES, "type": "table"}])
