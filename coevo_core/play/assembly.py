"""Turns weights into a recipe's policies, around one sampler. It imports PyTorch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coevo_core.memory.allocation import Device, budget
from coevo_core.memory.roles import workload_of
from coevo_core.memory.side_models import SideModels
from coevo_core.models.hardware import choose_device, memory_of
from coevo_core.models.loading import load_trainee
from coevo_core.models.sharding import shard
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import Weights
from coevo_core.play.lengths import longest_sequence
from coevo_core.play.recipe import Recipe
from coevo_core.progress import log
from coevo_core.prompting import Prompter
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
    borrowing: Sequence[str] = (),
    beside: SideModels | None = None,
) -> tuple[dict[str, Policy], RoleModels]:
    """A policy's name ends in its role, as in `solver` or `base_solver`.

    `asked` are the held-out questions to come, which may be longer than any other. The
    roles that are `borrowing` play with the solver's weights.
    Memory is left for the models `beside` them.
    """
    settings = recipe.settings
    roles = {name: name.rpartition("_")[2] for name in (*weights, *borrowing)}
    device = choose_device(settings.compute.device)
    prompter = Prompter(base.name, base.hub_revision, settings.prompts)
    longest = max(longest_sequence(recipe, role, prompter, asked) for role in roles.values())
    kinds = {role: own.kind for role, own in weights.items()}
    work = workload_of(recipe, base, kinds, trained, longest, beside or SideModels())
    compute = budget(work, settings.compute, Device(device, memory_of(device))).allocation()
    if device == "cuda" and settings.compute.sampler == "auto" and compute.sampler != "vllm":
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
    sampler, policies = team.shared(sampler), {}
    for name, role in roles.items():
        lender = "solver" if name in borrowing else None
        own = weights[lender or name].hash
        policies[name] = Policy(
            name, getattr(settings, role), own, sampler, prompter, lender, recipe.notes.spend
        )
    return policies, models
