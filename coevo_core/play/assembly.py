"""Turns weights into a recipe's players, around one sampler. It imports PyTorch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coevo_core.models.hardware import choose_device
from coevo_core.models.loading import load_trainee
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import Weights
from coevo_core.play.lengths import longest_sequence
from coevo_core.play.recipe import Recipe
from coevo_core.prompting import Prompter
from coevo_core.sampling.cast import Cast, wants_vllm
from coevo_core.sampling.player import Player
from coevo_core.sampling.protocol import Sampler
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
