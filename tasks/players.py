"""Loads the roles of a stage. It imports PyTorch, so stages import it only as they run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coevo_core.config.roles import Teacher
from coevo_core.config.schema import Model, Prompts
from coevo_core.models.hardware import choose_device
from coevo_core.models.loading import load_trainee
from coevo_core.models.source import BaseModel, pin
from coevo_core.models.weights import Weights, base_weights
from coevo_core.play.lengths import longest_sequence
from coevo_core.play.recipe import Recipe
from coevo_core.prompting import Prompter
from coevo_core.sampling.cast import Cast, wants_vllm
from coevo_core.sampling.player import Player
from coevo_core.sampling.protocol import Sampler
from coevo_core.training import team
from coevo_core.training.influence import Influence, Moments
from tasks.files import MOMENTS, WEIGHTS, WeightsFolder
from tasks.stage import Job


def load_players(
    job: Job,
    trained: str | None = None,
    asked: Sequence[str] = (),
    start: str | None = None,
    borrowing: Sequence[str] = (),
) -> tuple[dict[str, Player], Cast]:
    """A player for each set of weights among the stage's inputs.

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
    players, cast = assemble(
        recipe, job.base, weights, job.scratch, asked, trained, seed, borrowing
    )
    if is_apart:
        players["judge"] = load_frozen(recipe, job.base, "judge", judge)
    return players, cast


def load_frozen(recipe: Recipe[Any], base: BaseModel, role: str, own: Teacher) -> Player:
    """On its server, or else through transformers, beside whatever the stage has loaded."""
    from coevo_core.sampling.server_sampler import ServerSampler
    from coevo_core.sampling.transformers_sampler import TransformersSampler

    prompts, compute = recipe.settings.prompts, recipe.settings.compute
    if own.model:
        base, prompts = pin(Model(name=own.model), base.precision), Prompts(style=prompts.style)
    prompter, weights = Prompter(base.name, base.hub_revision, prompts), base_weights(base)
    sampler: Sampler
    if own.server:
        sampler = ServerSampler(own.server, base.name, prompter, compute.sample_batch)
    else:
        cast = Cast(base, {role: weights}, prompter, 0, choose_device(compute.device), compute)
        sampler = TransformersSampler(cast)
    return Player(role, own, weights.hash, team.shared(sampler), prompter, spend=recipe.notes.spend)


def load_influence(job: Job, seed: int) -> Influence:
    """A copy of the solver that takes gradients. `seed` gives the adapter that it will train."""
    settings, weights = job.settings, job.weights(WEIGHTS["solver"].previous)
    model = load_trainee(
        job.base, weights, settings.tuning, choose_device(settings.compute.device), seed
    )
    moments = next(map(Moments.load, job.paths(MOMENTS.previous)), Moments({}, 0))
    return Influence(model, moments, settings.train_challenger.temperature)


def assemble(
    recipe: Recipe[Any],
    base: BaseModel,
    weights: Mapping[str, Weights],
    scratch: Path,
    asked: Sequence[str] = (),
    trained: str | None = None,
    seed: int = 0,
    borrowing: Sequence[str] = (),
) -> tuple[dict[str, Player], Cast]:
    """A player's name ends in its role, as in `solver` or `base_solver`.

    `asked` are the held-out questions to come, which may be longer than any other. The
    roles that are `borrowing` play with the solver's weights.
    """
    settings = recipe.settings
    roles = {name: name.rpartition("_")[2] for name in (*weights, *borrowing)}
    device = choose_device(settings.compute.device)
    use_vllm = wants_vllm(settings.compute.sampler, device)
    prompter = Prompter(base.name, base.hub_revision, settings.prompts)
    cast = Cast(
        base=base,
        weights=weights,
        prompter=prompter,
        longest_sequence=max(longest_sequence(recipe, r, prompter, asked) for r in roles.values()),
        device=device,
        compute=settings.compute,
        trained=trained,
        trainee=trained and load_trainee(base, weights[trained], settings.tuning, device, seed),
    )
    sampler: Sampler
    if use_vllm:
        from coevo_core.sampling.vllm_sampler import VllmSampler

        sampler = VllmSampler(cast, scratch)
    else:
        from coevo_core.sampling.transformers_sampler import TransformersSampler

        sampler = TransformersSampler(cast)
    if team.size() > 1:
        team.join(device)
    sampler, players = team.shared(sampler), {}
    for name, role in roles.items():
        lender = "solver" if name in borrowing else None
        own = weights[lender or name].hash
        players[name] = Player(
            name, getattr(settings, role), own, sampler, prompter, lender, recipe.notes.spend
        )
    return players, cast
