"""Loads the roles of a stage. It imports PyTorch, so stages import it only as they run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from coevo_core.config.roles import Teacher
from coevo_core.config.schema import Allocation, Prompts
from coevo_core.hashing import derive_seed
from coevo_core.memory.allocation import Device
from coevo_core.memory.shape import shape_of
from coevo_core.models import resident
from coevo_core.models.hardware import choose_device, memory_of
from coevo_core.models.loading import load_trainee
from coevo_core.models.pins import pinned
from coevo_core.models.sharding import shard
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import base_weights
from coevo_core.prompting import Prompter
from coevo_core.recipe.assembly import assemble
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.phases import role_of
from coevo_core.recipe.traits import apart
from coevo_core.recipe.workloads import side_models_of
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.role_models import RoleModels
from coevo_core.training import team
from coevo_core.training.influence import Influence, Moments
from coevo_core.training.trials import Trials
from tasks.files import BASE_MODEL, EVALS, MOMENTS, SOLVER
from tasks.stage import Job, read_base


def load_policies(
    job: Job,
    trained: str | None = None,
    asked: Sequence[str] = (),
    eval_judge: Teacher | None = None,
) -> tuple[dict[str, Policy], RoleModels | None]:
    """Returns a policy for each of the stage's roles, and the models that share one sampler."""
    recipe, policies, models = job.whole_recipe, dict[str, Policy](), None
    base = job.base.without_int8() if EVALS in job.stage.outputs else job.base
    roles = job.stage.roles
    if weights := {role: job.weights(folder) for role, folder in job.stage.weights.items()}:
        borrowing = {role: lender for role in roles if (lender := role_of(recipe.roles[role]))}
        asked = [*asked, *(entry.text for entry in recipe.tables.given)]
        seed = job.seed if trained else 0
        beside = side_models_of(recipe, job.stage.params).with_judge(eval_judge)
        policies, models = assemble(
            recipe, base, weights, job.scratch, asked, trained, seed, borrowing, beside
        )
    for role in roles:
        if own := apart(recipe, role):
            policies[role] = load_frozen(recipe, base, role, own, in_run=True)
    return {role: policies[role] for role in roles}, models


def load_frozen(
    recipe: Recipe[Any], base: BaseModel, role: str, own: Teacher, in_run: bool = False
) -> Policy:
    """Reaches it on its server, or else loads it beside whatever the stage has loaded."""
    from coevo_core.sampling.transformers_sampler import TransformersSampler

    prompts = Prompts(style=recipe.settings.prompts.style) if own.model else recipe.settings.prompts
    if own.server:
        from tasks.served import load_served

        return load_served(recipe, base, role, own, prompts, in_run)
    if own.model:
        base = replace(pinned(f"{role}.model", own.model, base.precision), int8=base.int8)
    chosen = recipe.settings.compute.model_dump(exclude_none=True)
    kind = choose_device(recipe.settings.compute.device)
    compute = Allocation(**chosen, packed_bytes=Device(kind, memory_of(kind)).packed_bytes)
    prompter, weights = Prompter.of(base, prompts), base_weights(base)
    models = RoleModels(base, {role: weights}, prompter, 0, kind, compute)
    sampler = team.shared(TransformersSampler(models))
    return Policy(role, own, weights.hash, sampler, prompter, spend=recipe.tables.ledger.spend)


def load_influence(job: Job, trained: str) -> Influence:
    """Loads a copy of the solver that takes gradients, with the adapter that it will train."""
    seed = derive_seed(job.settings.seed, job.round, "train_solver")
    settings, weights = job.settings, job.weights(SOLVER.previous)
    device, is_sharded = choose_device(settings.compute.device), team.shards(settings.tuning)
    model = load_trainee(job.base, weights, settings.tuning, "cpu" if is_sharded else device, seed)
    if is_sharded:
        shard(model, device, "float32")
    moments = next(map(Moments.load, job.paths(MOMENTS.previous)), Moments({}, 0))
    return Influence(model, moments, job.recipe.training(trained).temperature)


def load_trials(job: Job, beside: RoleModels) -> Trials:
    """Loads a copy of the solver with an adapter to throw away."""
    weights, tuning = job.weights(SOLVER.previous), job.settings.tuning
    tuning = tuning.model_copy(update={"method": "lora"})
    model = load_trainee(job.base, weights, tuning, beside.device, job.seed)
    models = replace(beside, weights={"solver": weights}, trained="solver", trainee=model)
    return Trials(models, job.settings.solver)


def keep_base_loaded() -> None:
    """Keeps the pinned model for the stages to come, if it is small enough to be packed."""
    base = read_base(BASE_MODEL.path(0))
    size = (
        shape_of(base.name, base.hub_revision).parameters * getattr(torch, base.precision).itemsize
    )
    if size <= Device("cpu", memory_of("cpu")).packed_bytes:
        resident.keep(base)
