"""Shows a new workspace's data as it was understood, and about how long its run will take."""

from textwrap import indent
from typing import Any

from coevo_core.config.sets import BENCHMARKS, CLOZE, SUITES
from coevo_core.data.given import given_items
from coevo_core.models.source import ModelNotFound
from coevo_core.progress import log
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import given_needs, given_of, has_corpus, has_pool, loader_of, task_of
from coevo_core.records import Item
from flows.report.expected import expected
from flows.run.outlook import rough_duration

EXAMPLES = 3
LONGEST = 300  # characters of a text


def introduce(recipe: Recipe[Any]) -> None:
    given, settings = given_of(recipe), recipe.settings.eval
    if has_corpus(recipe):
        passages = recipe.tables.passages
        _show(
            f"It trains on {len(passages):,} passages", [_cut(p.text) for p in passages[:EXAMPLES]]
        )
    elif examples := recipe.task.examples():
        _show(recipe.task.examples_are, [*map(_cut, examples[:EXAMPLES])])
    elif "images" in recipe.needs:
        items = given_items(given, given_needs(recipe))
        log.info(f"It writes its own questions on the {len(items):,} images of {given.source}.")
    elif has_pool(recipe) and given.source and given.source not in BENCHMARKS:
        items = given_items(given, needs := given_needs(recipe))
        count = min(len(items) - given.held_back, given.limit or len(items))
        taken = f"{count:,} of the " * (count < len(items)) + f"{len(items):,} rows"
        texts = [_spelled(recipe, item, needs.answers) for item in items[:EXAMPLES]]
        _show(f"It trains on {taken} of {given.source}", texts)
        if not needs.answers and any(item.answer for item in items):
            log.info(f"{given.source} has answers, which {recipe.settings.recipe} never trains on.")
    for source in settings.datasets[:1]:
        if source not in (*BENCHMARKS, *SUITES, CLOZE):
            items = loader_of(recipe)(source, settings.names)
            count = min(len(items), settings.limit or len(items))
            texts = [_spelled(recipe, item, True) for item in items[:EXAMPLES]]
            _show(f"It is tested on {count:,} rows of {source}", texts)
    if not settings.datasets:
        log.warning("with no --eval FILE, the run cannot tell you whether the model got better")
    if given.held_back:
        log.info(f"It holds back {given.held_back} rows, which `coevo sheet` gives you to label.")
    try:
        log.info(rough_duration(recipe))
    except ModelNotFound:
        return


def _spelled(recipe: Recipe[Any], item: Item, with_answer: bool) -> str:
    if not (with_answer and item.answer):
        return _cut(item.question)
    lead, parts = expected(item.kind, task_of(recipe, item.kind).spelled(item.answer))
    answer = " ".join(f"{lead} {' | '.join(parts)}".split())
    return f"{_cut(item.question)}\n-> {_cut(answer)}"


def _show(lead: str, texts: list[str]) -> None:
    shown = (indent(text, " " * 5)[5:] for text in texts)
    log.info(f"{lead}, such as:" + "".join(f"\n  {n}. {text}" for n, text in enumerate(shown, 1)))


def _cut(text: str) -> str:
    """Shortens a text, and leaves out any character that would steer a terminal."""
    shown = "".join(one for one in text[:LONGEST] if one.isprintable() or one == "\n")
    return shown + "..." * (len(text) > LONGEST)
