"""`coevo audit` gets a second opinion on training labels, and `coevo sheet` asks for test ones."""

import re
from pathlib import Path

from coevo_core.data.held_out import QuestionSet
from coevo_core.data.sources import load_items, sample
from coevo_core.errors import InputError
from coevo_core.evaluation.eval_sets import EvalSet
from coevo_core.grading.grader import same_answer
from coevo_core.grading.questions import text_key
from coevo_core.progress import log
from coevo_core.recipes.catalog import configure
from coevo_core.records import ANSWER, TEXT, Audit, HeldOut
from coevo_core.sampling.server_account import telling_what_is_spent
from flows import workspace
from flows.cli.sheet import sheet_of
from flows.process.console import print_rows
from flows.results import summary
from flows.results.rounds import Results, finished_here
from flows.run import subject
from tasks.files import AUDITS, POOL
from tasks.parquet import write_rows

KEPT = """
    select c.round, question_id as item_id, c.text as question, label as answer, p.text as passage
    from curriculum c left join questions using (question_id)
        left join passages p using (passage_id)
    where kept and label != '' order by c.round, question_id
"""


def audit(
    model: str | None,
    server: str | None,
    labels: Path | None,
    questions: int,
    assignments: list[str],
    format: str,
) -> None:
    if server and not model:
        raise InputError("--server needs --model, the name of the model that it serves")
    origin = Path.cwd()
    results = finished_here()
    kinds = {results.pipeline.recipe.task.kind, *(task.kind for task in results.read(POOL))}
    if not kinds <= {ANSWER, TEXT}:
        raise InputError("an audit checks short answers, and this run has other labels")
    kind = TEXT if TEXT in kinds else ANSWER
    kept = [
        HeldOut(split="audit", dataset="kept", kind=kind, **row)
        for row in results.tables.rows(KEPT)
    ]
    if not kept:
        raise InputError("no finished round has kept questions to audit")
    by_round = ([item for item in kept if item.round == n] for n in range(results.last + 1))
    chosen = [item for items in by_round for item in sample(items, questions)]
    if labels:
        auditor, answers = labels.name, _imported_answers(origin / labels, kept)
    elif model:
        auditor, answers = model, _models_answers(model, server, chosen, assignments, origin)
    else:
        # Without the vote's label, which would sway whoever fills it in.
        print_rows([*map(_to_fill_in, chosen)], format)
        log.info("Fill in the answers (`none` if there is none), then: coevo audit --labels FILE")
        return
    audits = [
        Audit(
            i.round,
            i.item_id,
            auditor,
            i.question,
            i.answer,
            answer,
            bool(answer and same_answer(answer, i.answer)),
        )
        for i, answer in answers.items()
    ]
    AUDITS.mkdir(exist_ok=True)
    name = re.sub(r"[^\w-]+", "_", auditor).strip("_")[-100:]
    write_rows(AUDITS / f"{name}.parquet", Audit, audits, {})
    print_rows(summary.audits(Results(results.pipeline)), format)


def sheet() -> None:
    workspace.enter()
    print_rows(sheet_of(workspace.Params.read().recipe), "csv")
    log.info("Fill in the last column, then: coevo run --set eval.datasets=[FILE]")


def _to_fill_in(item: HeldOut) -> dict[str, str]:
    passage = {"passage": item.passage} if item.passage else {}
    return {"id": item.item_id, **passage, "question": item.question, "answer": ""}


def _imported_answers(file: Path, kept: list[HeldOut]) -> dict[HeldOut, str | None]:
    by_id = {item.item_id: item for item in kept}
    answers: dict[HeldOut, str | None] = {}
    for label in load_items(str(file), {"answers": ["text"] * (kept[0].kind == TEXT)}):
        item = by_id.get(label.id)
        # A sheet's cell may start with the apostrophe that keeps it from being a formula.
        if not item or text_key(item.question).lstrip("'") != text_key(label.question).lstrip("'"):
            raise InputError(
                f"{file}: the question with the id '{label.id}' is not one that this run kept; "
                "`coevo audit --format csv` writes a sheet to fill in"
            )
        answers[item] = None if label.answer.casefold() == "none" else label.answer
    return answers


def _models_answers(
    model: str, server: str | None, items: list[HeldOut], assignments: list[str], origin: Path
) -> dict[HeldOut, str | None]:
    reading = ["eval.context=passage"] * bool(items[0].passage)
    recipe = configure(subject.settings_here(None, [*reading, *assignments], origin))
    eval_set = EvalSet(recipe, QuestionSet("audit", "kept", "kept", "kept", samples=0), items)
    if server:
        from tasks.served import served_answering

        name = None if model == "base" else workspace.rebased(model, origin)
        with telling_what_is_spent(recipe.settings.spending):
            evals = eval_set.evaluate(served_answering(recipe, finished_here().base, name, server))
    else:
        found = subject.find_subject(model, recipe, origin)
        weights = {"solver": found.weights}
        with subject.policies(recipe, found.base, weights, eval_set.asked) as policies:
            evals = eval_set.evaluate(policies)
    if cut := sum(row.truncated for row in evals):
        log.warning(f"{cut} of the auditor's replies ran out of tokens; raise solver.max_tokens")
    return {
        item: None if row.truncated else row.lenient_answer
        for item, row in zip(items, evals, strict=True)
    }
