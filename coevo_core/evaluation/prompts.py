"""What the solver reads for a held-out question. Any recipe can be scored on any task's."""

from typing import Any

from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.lengths import PASSAGE, QUESTION
from coevo_core.recipe.traits import has_corpus, task_of
from coevo_core.records import RUBRIC, TEXT, HeldOut
from coevo_core.task.documents import answer_prompt
from coevo_core.task.prose import writer_prompt


def stand_in(kind: str, question: str = QUESTION) -> HeldOut:
    return HeldOut(0, "", "", "", question, "", kind, PASSAGE)


def eval_prompt(recipe: Recipe[Any], item: HeldOut, with_tools: bool = True) -> Prompt:
    settings, toolbox = recipe.settings, None
    style, context = settings.prompts.style, settings.eval.context
    if context == "search":
        toolbox = recipe.tables.search_tool(settings, held_out=True)
    if item.kind == RUBRIC and has_corpus(recipe):
        return recipe.with_tools(writer_prompt(style, item.question, toolbox))
    if item.kind == TEXT:
        passage = item.passage if context == "passage" else None
        return recipe.with_tools(answer_prompt(style, item.question, passage, toolbox))
    if item.kind == recipe.task.kind and with_tools:
        return recipe.solver_prompt(item.question)
    return task_of(recipe, item.kind).prompt(item.question)


def prompt_as_read(recipe: Recipe[Any], item: HeldOut, with_tools: bool = True) -> Prompt:
    """Adds the user's instruction, as the solver's policy does."""
    return eval_prompt(recipe, item, with_tools).instructed(recipe.settings.solver.instruction)
