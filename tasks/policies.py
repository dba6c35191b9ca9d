"""Loads the roles of a stage. It imports PyTorch, so stages import it only as they run."""

from collections.abc import Sequence
from typing import Any

from coevo_core.config.roles import Teacher
from coevo_core.config.schema import Allocation, Model, Prompts
from coevo_core.models.hardware import choose_device
from coevo_core.models.loading import load_trainee
from coevo_core.models.sharding import shard
from coevo_core.models.source import BaseModel, pin
from coevo_core.models.weights import base_weights
from coevo_core.play.assembly import assemble
from coevo_core.play.recipe import Recipe
from coevo_core.prompting import Prompter
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import Sampler
from coevo_core.sampling.role_models import RoleModels
from coevo_core.training import team
from coevo_core.training.influence import Influence, Moments
from tasks.files import MOMENTS, WEIGHTS, WeightsFolder
from tasks.stage import Job


def load_policies(
    job: Job,
    trained: str | None = None,
    asked: Sequence[str] = (),
    start: str | None = None,
    borrowing: Sequence[str] = (),
    exam_judge: Teacher | None = None,
) -> tuple[dict[str, Policy], RoleModels]:
    """A policy for each set of weights among the stage's inputs.

    The `trained` role begins with the weights of `start`, if that is another.
    """
    folders = [file for file in job.stage.inputs if isinstance(file, WeightsFolder)]
    weights = {folder.name: job.weights(folder) for folder in folders}
    if trained and start:
        weights[trained] = weights[start]
    seed = job.seed if trained else 0
    asked = [*asked, *(task.text for task in job.recipe.notes.given)]
    recipe, judge = job.recipe, job.recipe.frozen_judge
    is_apart = judge and (judge.model or judge.server)
    if judge and not is_apart:
        previous = job.weights(WEIGHTS["solver"].previous)
        weights["judge"] = previous if judge.frozen_at == "previous" else base_weights(job.base)
    beside = job.beside.with_judge(exam_judge)
    policies, models = assemble(
        recipe, job.base, weights, job.scratch, asked, trained, seed, borrowing, beside
    )
    if is_apart:
        policies["judge"] = load_frozen(recipe, job.base, "judge", judge)
    return policies, models


def load_frozen(recipe: Recipe[Any], base: BaseModel, role: str, own: Teacher) -> Policy:
    """On its server, or else through transformers, beside whatever the stage has loaded."""
    from coevo_core.sampling.server_sampler import ServerSampler
    from coevo_core.sampling.transformers_sampler import TransformersSampler

    prompts = recipe.settings.prompts
    compute = Allocation(**recipe.settings.compute.model_dump(exclude_none=True))
    if own.model:
        base, prompts = pin(Model(name=own.model), base.precision), Prompts(style=prompts.style)
    prompter, weights = Prompter(base.name, base.hub_revision, prompts), base_weights(base)
    sampler: Sampler
    if own.server:
        sampler = ServerSampler(own.server, base.name, prompter, compute.sample_batch)
    else:
        models = RoleModels(
            base, {role: weights}, prompter, 0, choose_device(compute.device), compute
        )
        sampler = TransformersSampler(models)
    return Policy(role, own, weights.hash, team.shared(sampler), prompter, spend=recipe.notes.spend)


def load_influence(job: Job, seed: int) -> Influence:
    """A copy of the solver that takes gradients. `seed` gives the adapter that it will train."""
    settings, weights = job.settings, job.weights(WEIGHTS["solver"].previous)
    device, is_sharded = choose_device(settings.compute.device), team.shards(settings.tuning)
    model = load_trainee(job.base, weights, settings.tuning, "cpu" if is_sharded else device, seed)
    if is_sharded:
        shard(model, device, "float32")
    moments = next(map(Moments.load, job.paths(MOMENTS.previous)), Moments({}, 0))
    return Influence(model, moments, settings.train_challenger.temperature)
