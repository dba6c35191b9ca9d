"""Turns weights into a recipe's policies, around one sampler. It imports PyTorch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coevo_core.memory.allocation import Device, budget
from coevo_core.models.hardware import choose_device, memory_of
from coevo_core.models.loading import load_trainee
from coevo_core.models.sharding import shard
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import Weights, base_weights
from coevo_core.progress import log
from coevo_core.prompting import Prompter
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.lengths import longest_sequence
from coevo_core.recipe.phases import role_of
from coevo_core.recipe.roles import Frozen
from coevo_core.recipe.traits import answering_roles
from coevo_core.recipe.workloads import SideModels, workload_of
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import Sampler
from coevo_core.sampling.role_models import RoleModels
from coevo_core.training import team


def assemble(
    recipe: Recipe[Any],
    base: BaseModel,
    weights: Mapping[str, Weights],
    scratch: Path,
    asked: Sequence[str] = (),
    trained: str | None = None,
    seed: int = 0,
    borrowing: Mapping[str, str] | None = None,
    beside: SideModels | None = None,
) -> tuple[dict[str, Policy], RoleModels]:
    """Makes a policy for each role that has `weights`, and for each that is `borrowing` some.

    `asked` are the held-out questions to come, which may be longer than any other. Memory is left
    for the models `beside` these.
    """
    settings = recipe.settings
    lenders = {**dict.fromkeys(weights), **(borrowing or {})}
    device = choose_device(settings.compute.device)
    prompter = Prompter.of(base, settings.prompts)
    longest = max(
        longest_sequence(recipe, role, prompter, asked)
        for role in lenders
        if hasattr(settings, recipe.section_of(role))
    )
    kinds = {role: own.kind for role, own in weights.items()}
    work = workload_of(recipe, base, kinds, trained, longest, beside or SideModels())
    compute = budget(work, settings.compute, Device(device, memory_of(device))).allocation()
    prefers_vllm = device == "cuda" and settings.compute.sampler == "auto" and not base.quantization
    if prefers_vllm and compute.sampler != "vllm":
        log.warning("sampling with transformers, as vLLM is absent, does not fit or needs bfloat16")
    is_sharded = trained and team.shards(settings.tuning)
    home = "cpu" if is_sharded else device  # until it is sharded
    models = RoleModels(
        base=base,
        weights=weights,
        prompter=prompter,
        longest_sequence=longest,
        device=device,
        compute=compute,
        trained=trained,
        trainee=trained and load_trainee(base, weights[trained], settings.tuning, home, seed),
    )
    sampler: Sampler
    if compute.sampler == "vllm":
        from coevo_core.sampling.vllm_sampler import VllmSampler

        sampler = VllmSampler(models, scratch)
    else:
        from coevo_core.sampling.transformers_sampler import TransformersSampler

        sampler = TransformersSampler(models)
    if team.is_member():
        team.join(device)
    if is_sharded:
        shard(models.trainee, device, base.precision)
    sampler, spend = team.shared(sampler), recipe.tables.ledger.spend
    policies = {
        role: Policy(role, own, weights[lender or role].hash, sampler, prompter, lender, spend)
        for role, lender in lenders.items()
        # Some weights are only for comparing with.
        if (own := getattr(settings, recipe.section_of(role), None))
    }
    return policies, models


def assemble_answering(
    recipe: Recipe[Any],
    base: BaseModel,
    weights: Mapping[str, Weights],
    scratch: Path,
    asked: Sequence[str] = (),
    beside: SideModels | None = None,
) -> dict[str, Policy]:
    """Makes the roles that answer a question, outside a run.

    A frozen role that has no `weights` here is the base model, and any other is the solver.
    """
    missing = [role for role in answering_roles(recipe) if role not in weights]
    frozen = {
        role: base_weights(base) for role in missing if isinstance(recipe.roles[role], Frozen)
    }
    lenders = {role: role_of(recipe.roles[role]) or "" for role in missing if role not in frozen}
    borrowing = {role: own if own in weights else "solver" for role, own in lenders.items()}
    base, loaded = base.without_int8(), {**weights, **frozen}
    return assemble(recipe, base, loaded, scratch, asked, borrowing=borrowing, beside=beside)[0]
