"""Reaches a frozen role on its server, by the API that the server has for that model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from coevo_core.config.roles import Teacher
from coevo_core.config.schema import Allocation, Prompts, Settings
from coevo_core.errors import InputError
from coevo_core.models import pins
from coevo_core.models.source import BaseModel, ModelNotFound, find_config
from coevo_core.models.weights import base_weights
from coevo_core.progress import log
from coevo_core.prompting import Prompter
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import answering_roles, has_images
from coevo_core.sampling.chat_policy import ChatPolicy, Chatting
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.server_account import Account
from coevo_core.sampling.server_chat import Answer, ChatServer
from coevo_core.sampling.server_keys import own_variable
from coevo_core.sampling.server_sampler import ServerSampler, has_completions
from coevo_core.training import team


def load_served(
    recipe: Recipe[Any],
    base: BaseModel,
    role: str,
    own: Teacher,
    prompts: Prompts,
    in_run: bool = False,
) -> Policy:
    """`prompts` apply if the model's tokenizer is used. Only a stage `in_run` records pins."""
    settings, spend = recipe.settings, recipe.tables.ledger.spend
    url, name = str(own.server).rstrip("/"), own.model or base.adapter or base.name
    own_variable(url)  # it refuses an address with a password, before anything records that
    api: str = own.api
    if api == "auto":  # only the chat API takes an image
        api = "chat" if has_images(recipe) else _api_of(settings, url, name)
    if in_run:
        _require_one_ledger(settings, api)
    if api == "chat":
        record = cache(partial(pins.record_served, url, name)) if in_run else lambda name: None
        account = Account(settings.spending, url, name, api)
        server = ChatServer(url, name, account, settings.spending.requests, record)
        prompter = Prompter.of(base, settings.prompts)
        prompter.context = None  # the server's is unknown
        chatting = Chatting(server, role, _asked_once)
        return ChatPolicy(role, own, f"hosted:{name}", prompter, spend=spend, chatting=chatting)
    if own.model:
        base = pins.pinned(f"{role}.model", name, base.precision, record=in_run)
    prompter = Prompter.of(base, prompts)
    if in_run:
        pins.record_served(url, name)
    account = Account(settings.spending, url, name, api, base.fingerprint)
    at_once = settings.compute.sample_batch or Allocation().sample_batch
    sampler = team.shared(ServerSampler(url, name, prompter, at_once, account))
    return Policy(role, own, base_weights(base).hash, sampler, prompter, spend=spend)


def served_answering(
    recipe: Recipe[Any], base: BaseModel, name: str | None, url: str
) -> dict[str, Policy]:
    """Has a server's model play every role that answers a held-out question."""
    settings = recipe.settings
    one = load_served(recipe, base, "solver", Teacher(model=name, server=url), settings.prompts)
    roles = answering_roles(recipe)
    return {role: replace(one, role=role, settings=recipe.settings_of(role)) for role in roles}


def _api_of(settings: Settings, url: str, name: str) -> str:
    """Prefers completions, where coevo can begin a reply and score one, if it has a tokenizer."""
    if known := pins.served(url, name):
        return known.api
    if not has_completions(url, name, Account(settings.spending, url, name, "completions")):
        return "chat"
    try:
        find_config(name, None)
    except ModelNotFound:
        log.info(f"no tokenizer was found for {name}, so it is asked through the chat API")
        return "chat"
    return "completions"


def _require_one_ledger(settings: Settings, api: str) -> None:
    """A worker's copy of the workspace is new for each stage, and would count from 0."""
    is_capped = api == "chat" or settings.spending.has_cap
    if settings.compute.pool and is_capped and not Path(settings.spending.ledger).is_absolute():
        raise InputError(
            "a pool's workers can keep to the spending cap only if they share its count. Set "
            "spending.ledger to the absolute path of a file that all of them reach."
        )


def _asked_once(ask: Callable[[], list[Answer]]) -> list[Answer]:
    return team.agreed([] if team.rank() else ask())
