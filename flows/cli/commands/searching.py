"""`coevo search` shows what a search of the corpus finds, and how well it finds it."""

import time

from coevo_core.corpus.library import Library
from coevo_core.data.sources import load_items
from coevo_core.errors import InputError
from coevo_core.evaluation.intervals import share
from coevo_core.grading.questions import text_key
from coevo_core.recipe.traits import has_corpus
from coevo_core.records import ENCODER, Item, Passage
from flows import workspace
from flows.cli.solver import find_solver
from flows.process.console import print_rows
from flows.workspace import Params
from tasks.files import VECTORS


def search(query: str | None, questions: str | None, assignments: list[str], format: str) -> None:
    origin = workspace.enter()
    recipe = Params.read(assignments, origin).recipe
    if not has_corpus(recipe):
        raise InputError(f"{recipe.settings.recipe} has no corpus to search")
    if ENCODER in recipe.roles and not assignments and VECTORS.path(1).exists():
        recipe = find_solver(None).recipe
    count = recipe.settings.retrieval.results
    if questions is None:
        found = recipe.tables.library.search(query or "", count, held_out=True)
        rows = [{"source": p.source, "held_out": p.held_out, "text": p.text} for p in found]
        print_rows(rows, format, ["source", "held_out", "text"])
        return
    items = load_items(workspace.rebased(questions, origin), recipe.settings.eval.names)
    if bare := next((item for item in items if not item.passage), None):
        raise InputError(f"--questions: '{bare.id}' has no passage to look for")
    started = time.perf_counter()
    recipe.tables.library.search("", count)
    indexed = {
        "passages": len(recipe.tables.library.passages),
        "index_seconds": time.perf_counter() - started,
    }
    print_rows([indexed | _recall(recipe.tables.library, items, count)], format)


def _recall(library: Library, items: list[Item], count: int) -> dict[str, float]:
    started = time.perf_counter()
    found = [library.search(item.question, count, held_out=True) for item in items]
    seconds = time.perf_counter() - started
    pairs = zip(items, found, strict=True)
    recall = share([any(_answers(one, item) for one in own) for item, own in pairs])
    speed = {"questions": len(items), "queries_a_second": len(items) / seconds}
    return speed | {f"recall@{count}": recall.value, "low": recall.low, "high": recall.high}


def _answers(passage: Passage, item: Item) -> bool:
    """Tells whether the passage holds the question's own, or the part with the answer."""
    ours, theirs = text_key(passage.text), text_key(item.passage or "")
    has_answer = any(text_key(wording) in ours for wording in item.answer.split("\n"))
    return theirs in ours or (ours in theirs and has_answer)
