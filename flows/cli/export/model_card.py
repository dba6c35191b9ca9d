"""Writes an exported solver's README: its origin, data and scores, and how to ask it."""

import json
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from textwrap import indent

from coevo_core.evaluation.verdicts import in_points, percent
from coevo_core.export.template import as_messages
from coevo_core.recipe.traits import given_of, has_corpus, task_files
from flows.cli.export.snippet import reply_start, snippet
from flows.cli.export.usage import Usage
from flows.cli.solver import Solver
from flows.results.markdown import as_text, bullets, paragraphs, table
from flows.results.trained_questions import TrainedQuestion, trained_questions
from flows.results.verdict import conclude

ADAPTER = "adapter"  # in place of a precision
WEIGHTS = {
    ADAPTER: "This folder holds its LoRA adapter alone, which needs that base model.",
    "float32": "The weights are whole and in float32. Loading them in less precision rounds part "
    "of the training away.",
}
ROUNDED = "The weights are whole, and were rounded to {} for this export."
LOST = "Rounding to {} loses part of the training, and the scores are from before it."
QUANTIZED = "It trained on a {} copy of the base model, whose rounding the whole weights keep."
OTHER_KERNELS = "bitsandbytes computes a little differently here, so some replies may differ."
UNSCORED = "It has not been scored under these settings."
SAME = "Its greedy replies are the same as in coevo."


def model_card(usage: Usage, form: str) -> str:
    """`form` is the weights' precision, or else `ADAPTER`. No held-out question is shown."""
    solver, base = usage.solver, usage.solver.subject.base
    header: dict[str, object] = {
        "library_name": "peft" if form == ADAPTER else "transformers",
        "pipeline_tag": "image-text-to-text" if usage.sees else "text-generation",
        "tags": ["coevo"],
    }
    name = base.name if base.hub_revision else Path(base.name).resolve().name
    sections = {
        "Data": data_in_words(solver, trained_questions(solver.results, solver.round)),
        "Verdict": verdict_in_words(solver),
        "Scores": scores_in_words(solver),
        "Prompt": _prompt(usage),
        "Serving": "" if form == ADAPTER or usage.sees else _serving(usage),
        "Use": _use(usage, form),
    }
    return paragraphs(
        front_matter(header | ({"base_model": name} if base.hub_revision else {})),
        f"# {as_text(name.rpartition('/')[2])}, round {solver.round}",
        _origin(solver, name, form),
        *(f"## {title}\n\n{body}" for title, body in sections.items() if body),
    )


def front_matter(values: Mapping[str, object]) -> str:
    return "\n".join(["---", *(f"{key}: {json.dumps(own)}" for key, own in values.items()), "---"])


def data_in_words(solver: Solver, questions: Sequence[TrainedQuestion]) -> str:
    """Counts what trained and names its sources, without their folders or their text."""
    if not solver.round:
        return ""
    recipe, given = solver.recipe, sum(bool(question.given) for question in questions)
    lines = [f"Task: {as_text(recipe.settings.task or recipe.task.name)} ({recipe.supervision})."]
    if given:
        sources = filter(None, (given_of(recipe).source, recipe.settings.labelled.source))
        lines.append(f"Questions from {' and '.join(map(_name, sources))}: {given:,}.")
    if written := len(questions) - given:
        lines.append(f"Questions that the run made: {written:,}.")
    if has_corpus(recipe):
        lines.append(f"Documents: {_name(recipe.settings.corpus.path)}.")
    own = [*map(str, task_files(recipe))]
    key = recipe.task.flags.get("data", "")
    if recipe.settings.task and key.startswith(f"{recipe.task.section}."):
        own.append(attrgetter(key)(recipe.settings))  # such as an environment's name
    if names := dict.fromkeys(map(_name, filter(None, own))):
        lines.append(f"The task's own sources: {', '.join(names)}.")
    return "\n".join(f"- {line}" for line in lines)


def _name(source: object) -> str:
    path = Path(str(source))
    return as_text(path.resolve().name if path.exists() or path.is_absolute() else source)


def _origin(solver: Solver, name: str, form: str) -> str:
    settings, base = solver.recipe.settings, solver.subject.base
    control = "" if settings.control == "none" else f", under the control `{settings.control}`"
    training = (
        f"after round {solver.round} of `{settings.recipe}` with seed {settings.seed}{control}"
        if solver.round
        else "as it was before any training"
    )
    lines = (
        f"This is {as_text(name)} (revision `{base.revision}`) {training}.",
        base.adapter and f"The run started from the adapter {_name(base.adapter)}.",
        f"Its coevo hash is `{solver.subject.weights.hash}`.",
        WEIGHTS.get(form, ROUNDED.format(form)),
        form != ADAPTER and base.quantization and QUANTIZED.format(base.quantization),
        "The base model's licence applies. `params.yaml` holds the run's settings.",
    )
    return "\n".join(line for line in lines if line)


def verdict_in_words(solver: Solver) -> str:
    results = solver.results
    if results.last < 0:
        return UNSCORED
    found = conclude(results)
    other = f", and this is round {solver.round}" * (solver.round != results.judged)
    lead = f"**{found.verdict.capitalize()}.** That is the run's verdict on round {results.judged}"
    return paragraphs(f"{lead}{other}.", bullets([*found.reasons, *found.cautions]))


def scores_in_words(solver: Solver) -> str:
    rows = [
        {
            "Data set": f"{row.dataset} ({row.items:,} {row.split} questions)",
            "Metric": f"{'model-judged' if row.model_judged else row.grading} {row.metric}",
            "Score": percent(row.score),
            "Change (95% interval)": in_points(row),
            "Verdict": row.verdict or "base model",
        }
        for row in solver.results.scores
        if row.headline and row.round == solver.round
    ]
    if not rows:
        return UNSCORED * bool(solver.results.scores)
    return paragraphs(table(rows), "Changes are in points, against the base model.")


def _prompt(usage: Usage) -> str:
    if not usage.frame:
        return ""
    messages = as_messages(usage.frame.turns(usage.slot))
    return paragraphs(
        "Pass only your own message, or a conversation. The chat template makes these messages of "
        "it. It leaves messages that already start like them as they are.",
        _block("\n".join(json.dumps(one, ensure_ascii=False) for one in messages)),
    )


def _serving(usage: Usage) -> str:
    request = {"temperature": 0, "max_tokens": usage.solver.recipe.settings.solver.max_tokens}
    start = reply_start(usage)
    return paragraphs(
        "`transformers serve .` serves this folder through OpenAI's API. Send these with each chat "
        "request, because a server has limits of its own:",
        _block(json.dumps(request | ({"stop": usage.stop} if usage.stop else {}))),
        start and "The template writes the start of the reply, so put this before what comes back:",
        start and _block(json.dumps(start, ensure_ascii=False)),
    )


def _use(usage: Usage, form: str) -> str:
    differences = [*usage.differences()]
    if form not in WEIGHTS and usage.solver.subject.weights.kind != "base":
        differences.append(LOST.format(form))
    if form == ADAPTER and usage.solver.subject.base.quantization:
        differences.append(OTHER_KERNELS)
    listed = "\n".join(f"- {line}" for line in differences)
    return paragraphs(
        f"Run this in the model's folder. {'Mind what differs from coevo:' if listed else SAME}",
        listed,
        f"```python\n{snippet(usage, form == ADAPTER)}```\n",
    )


def _block(text: str) -> str:
    """An indented block shows any text as it is, even one that holds a fence."""
    return indent(text, "    ")
