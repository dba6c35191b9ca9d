"""Checks, before any weights load, that a recipe's prompts and replies fit the model."""

from collections.abc import Iterable
from typing import Any

from coevo_core.checking.questions import MAX_QUESTION_TOKENS
from coevo_core.errors import InputError
from coevo_core.prompting import Prompt, Prompter
from coevo_core.recipes.base import Recipe

PLACEHOLDER = "<the question>"


def prompt_tokens(prompt: Prompt, prompter: Prompter) -> int:
    """With all that the harness writes into the reply."""
    leads = sum(len(prompter.encode_text(blank.lead)) for blank in prompt.form)
    return len(prompter.encode(prompt)) + leads


def longest_sequence(
    recipe: Recipe[Any], role: str, prompter: Prompter, asked: Iterable[str]
) -> int:
    """Of a prompt and its reply, for a question of the challenger's or one of those `asked`."""
    question = max([MAX_QUESTION_TOKENS, *(len(prompter.encode_text(text)) for text in asked)])
    # Not `role_prompts`: a stage sees only the settings of its own roles.
    prompt = recipe.solver_prompt(PLACEHOLDER) if role == "solver" else recipe.challenger_prompt()
    longest = prompt_tokens(prompt, prompter) + question + getattr(recipe.settings, role).max_tokens
    return min(longest, prompter.context or longest)


def check_prompts(recipe: Recipe[Any], prompter: Prompter) -> None:
    settings = recipe.settings
    longest_question = min(settings.challenger.max_tokens, MAX_QUESTION_TOKENS)
    for role, prompt in recipe.role_prompts(PLACEHOLDER).items():
        if prompt.user not in prompter.render(prompt):
            raise InputError(
                "prompts.template leaves out the request. It is a Jinja chat template, "
                "and must print the content of each of `messages`."
            )
        needed = prompt_tokens(prompt, prompter) + longest_question * (PLACEHOLDER in prompt.user)
        reply = getattr(settings, role).max_tokens
        if prompter.context and needed + reply > prompter.context:
            raise InputError(
                f"the {role}'s prompt (up to {needed} tokens) and {role}.max_tokens ({reply}) "
                f"exceed the model's context of {prompter.context} tokens; "
                "lower solver.max_tokens or challenger.max_tokens"
            )
