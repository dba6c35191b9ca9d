"""Checks, before any weights load, that a recipe's prompts and replies fit the model."""

from collections.abc import Iterable
from typing import Any

from coevo_core.errors import InputError
from coevo_core.play.recipe import FOUND, PASSAGE, QUESTION, REPLY, Recipe
from coevo_core.prompting import Prompt, Prompter, prompt_tokens

RESULT_FENCES = 32  # tokens around a tool's result, generously


def longest_sequence(
    recipe: Recipe[Any], role: str, prompter: Prompter, asked: Iterable[str]
) -> int:
    """Of a prompt and its reply, for a question of the challenger's or one of those `asked`."""
    question = max([recipe.question_tokens, *(len(prompter.encode_text(text)) for text in asked)])
    # Not `role_prompts`: a stage sees only the settings of its own roles.
    prompt = _filled(recipe, recipe.prompt_of(role, QUESTION), prompter, question)
    longest = prompt + getattr(recipe.settings, role).max_tokens
    return min(longest, prompter.context or longest)


def check_prompts(recipe: Recipe[Any], prompter: Prompter) -> None:
    settings = recipe.settings
    writer = getattr(settings, "challenger", settings.solver)
    for role, prompt in recipe.role_prompts(QUESTION).items():
        if prompt.user not in prompter.render(prompt):
            raise InputError(
                "prompts.template leaves out the request. It is a Jinja chat template, "
                "and must print the content of each of `messages`."
            )
        needed = _filled(recipe, prompt, prompter, min(writer.max_tokens, recipe.question_tokens))
        reply = getattr(settings, role).max_tokens
        if prompter.context and needed + reply > prompter.context:
            keys = " or ".join(f"{name}.max_tokens" for name in reversed(recipe.roles))
            if recipe.has_corpus:
                keys += ", challenger.passage_tokens or tools.result_tokens"
            raise InputError(
                f"the {role}'s prompt (up to {needed} tokens) and {role}.max_tokens ({reply}) "
                f"exceed the model's context of {prompter.context} tokens; lower {keys}"
            )


def _filled(recipe: Recipe[Any], prompt: Prompt, prompter: Prompter, question: int) -> int:
    text = prompter.render(prompt)
    work = recipe.settings.solver.max_tokens if REPLY in text else 0
    if PASSAGE in text and hasattr(recipe.settings, "challenger"):  # which an exam does not see
        work += recipe.settings.challenger.passage_tokens
    if FOUND in text:
        work += recipe.settings.tools.turns * recipe.settings.tools.result_tokens
    if prompt.toolbox:
        work += prompt.toolbox.turns * (prompt.toolbox.result_tokens + RESULT_FENCES)
    return prompt_tokens(prompt, prompter) + text.count(QUESTION) * question + work
