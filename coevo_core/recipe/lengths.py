"""Checks, before any weights load, that a recipe's prompts and replies fit the model."""

from collections.abc import Iterable
from inspect import Parameter, signature
from typing import Any

from coevo_core.errors import InputError
from coevo_core.prompting import Prompt, Prompter, prompt_tokens
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import apart, has_corpus, speaking_roles

RESULT_FENCES = 32  # tokens around a tool's result, generously
MESSAGE = 256  # tokens that a conversation's next message is given, beside any reply that it quotes
# These stand in for the texts in a prompt, to show and to measure it.
QUESTION, REPLY = "<the question>", "<the solver's reply>"
PASSAGE, FOUND = "<the passage>", "<what searches found>"


def prompt_of(recipe: Recipe[Any], role: str, question: str = QUESTION) -> Prompt:
    """Returns the prompt of the method `longest_ROLE_prompt`, or `ROLE_prompt`, or the solver's.

    Arguments called `question` and `passage` get their stand-ins, and any other that of a reply.
    """
    role = recipe.section_of(role)
    usual = getattr(recipe, f"{role}_prompt", recipe.solver_prompt)
    method = getattr(recipe, f"longest_{role}_prompt", usual)
    texts = {"question": question, "passage": PASSAGE}
    parameters = signature(method).parameters.values()
    wanted = (one.name for one in parameters if one.default is Parameter.empty)
    return method(*(texts.get(name, REPLY) for name in wanted))


def role_prompts(recipe: Recipe[Any], question: str = QUESTION) -> dict[str, Prompt]:
    """Returns the prompt of each role that has a method for it."""
    shown = (role for role in recipe.roles if hasattr(recipe, f"{role}_prompt"))
    return {role: _as_read(recipe, role, question) for role in shown}


def _as_read(recipe: Recipe[Any], role: str, question: str = QUESTION) -> Prompt:
    return prompt_of(recipe, role, question).instructed(recipe.settings_of(role).instruction)


def longest_sequence(
    recipe: Recipe[Any], role: str, prompter: Prompter, asked: Iterable[str]
) -> int:
    """Measures a prompt with its replies, for a new question or one of those `asked`."""
    question = max([recipe.question_tokens, *(len(prompter.encode_text(text)) for text in asked)])
    prompt = _filled(recipe, _as_read(recipe, role), prompter, question)
    turns, most = recipe.roles[role].turns, recipe.settings_of(role).max_tokens
    longest = prompt + turns * most + (turns - 1) * MESSAGE
    return min(longest, prompter.context or longest)


def check_prompts(recipe: Recipe[Any], prompter: Prompter) -> None:
    settings = recipe.settings
    writer = getattr(settings, "challenger", settings.solver)
    for role, prompt in role_prompts(recipe).items():
        if prompt.user not in prompter.render(prompt):
            raise InputError(
                "prompts.template leaves out the request. It is a Jinja chat template, "
                "and must print the content of each of `messages`."
            )
        needed = _filled(recipe, prompt, prompter, min(writer.max_tokens, recipe.question_tokens))
        reply = getattr(settings, role).max_tokens
        is_served = getattr(apart(recipe, role), "server", None)  # with a context of its own
        if prompter.context and needed + reply > prompter.context and not is_served:
            sections = dict.fromkeys(map(recipe.section_of, speaking_roles(recipe)[::-1]))
            keys = " or ".join(f"{name}.max_tokens" for name in sections)
            if has_corpus(recipe):
                keys += ", challenger.passage_tokens or tools.result_tokens"
            raise InputError(
                f"the {role}'s prompt (up to {needed} tokens) and {role}.max_tokens ({reply}) "
                f"exceed the model's context of {prompter.context} tokens; lower {keys}"
                + recipe.task.shorten
            )


def _filled(recipe: Recipe[Any], prompt: Prompt, prompter: Prompter, question: int) -> int:
    text = prompter.render(prompt)
    work = text.count(REPLY) * recipe.settings.solver.max_tokens
    if PASSAGE in text and has_corpus(recipe):
        work += recipe.settings.challenger.passage_tokens
    if FOUND in text:
        work += recipe.settings.tools.turns * recipe.settings.tools.result_tokens
    if prompt.toolbox:
        work += prompt.toolbox.turns * (prompt.toolbox.result_tokens + RESULT_FENCES)
    return (
        prompt_tokens(prompt, prompter)
        + text.count(QUESTION) * (question + prompter.image_tokens)
        + work
    )
