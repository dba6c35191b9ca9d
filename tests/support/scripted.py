"""Plays a recipe's batch with its paper's settings and with scripted replies."""

from pathlib import Path

import torch
from helpers import ScriptedSampler

from coevo_core.config.training import Training
from coevo_core.config.validation import merge
from coevo_core.play.notes import Notes
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.sampling.policy import Policy
from coevo_core.training import fitting, grpo
from coevo_core.training.training_log import TrainingLog

PAIR = {"batches": 1, "prompts": 1, "samples": 2, "prompts_per_update": None}
ANY_DEVICE = {"device": "auto"}


def paper(name, round=1, pool=(), **changes):
    recipe = configure(merge(preset_values(name, "paper"), {"compute": ANY_DEVICE} | changes))
    return type(recipe)(recipe.settings, round, lambda: Notes(list(pool)))


def scripted_policies(models, recipe, script):
    prompter = models.prompter
    prompter.context = None
    return {
        role: Policy(
            role, getattr(recipe.settings, role), "w", ScriptedSampler(prompter, texts), prompter
        )
        for role, texts in script.items()
    }


def likelihood(models, reply):
    """Of the tokens that train."""
    ids = torch.tensor(reply.prompt + reply.tokens, device=models.device)
    logprobs = models.trainee(ids[None]).logits[0, len(reply.prompt) - 1 : -1].log_softmax(-1)
    return logprobs[range(len(reply.tokens)), reply.tokens][torch.tensor(reply.sampled)].sum()


def assert_first_gain_on_last(models, settings, episodes):
    """In each role, the first episode has the higher advantage, and an update follows it."""
    roles = [[e for e in episodes if e.role == role] for role in {e.role for e in episodes}]
    assert all(own[0].advantage > own[-1].advantage for own in roles)

    def margins():
        return [
            likelihood(models, own[0].reply) - likelihood(models, own[-1].reply) for own in roles
        ]

    before = margins()
    one_step = {"learning_rate": 1e-3, "warmup_steps": 0}
    one_step |= PAIR if isinstance(settings, Training) else {"steps": 1}
    train = (grpo if isinstance(settings, Training) else fitting).train
    train(
        models,
        settings.model_copy(update=one_step),
        lambda _: episodes,
        TrainingLog(1, "solver"),
        Path("c"),
        0,
    )
    assert all(new > old for new, old in zip(margins(), before, strict=True))
