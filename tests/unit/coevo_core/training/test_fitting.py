"""SFT and DPO follow their formulas."""

from pathlib import Path

import pytest
import torch
from helpers import make_models
from pytest import approx
from scripted import likelihood

from coevo_core.config.training import Imitation, Preference
from coevo_core.sampling.reply import Reply
from coevo_core.training import fitting
from coevo_core.training.rollouts import Reward, Rollout
from coevo_core.training.training_log import TrainingLog


@pytest.mark.parametrize("kind", [Imitation, Preference])
@pytest.mark.parametrize("method", ["lora", "full"])
def test_sft_and_dpo_have_the_gradients_of_their_formulas(random_model, kind, method):
    models = make_models(random_model, method=method, train_batch=2)
    replies = [
        Reply((10, 11), tuple(range(20, 22 + n)), (False,) + (True,) * (1 + n)) for n in range(4)
    ]
    weights = [1.0, 0.5, 0.5, 0.25] if kind is Imitation else [1.0, -1.0, -1.0, -1.0]
    rollouts = [Rollout(0, reply, Reward(w), w) for reply, w in zip(replies, weights, strict=True)]
    logs = [likelihood(models, reply) for reply in replies]
    loss = -sum(w * log for w, log in zip(weights, logs, strict=True)) / 10
    if kind is Preference:
        ratios = torch.stack([log - log.detach() for log in logs])
        loss = -torch.nn.functional.logsigmoid(0.1 * (ratios[0] - ratios[1:])).mean()
    slopes = torch.autograd.grad(loss, [p for p in models.trainee.parameters() if p.requires_grad])
    fitting.train(
        models, kind(steps=1), lambda _: rollouts, record := TrainingLog(1, "solver"), Path("c"), 0
    )
    expected = [loss.item(), torch.cat([slope.flatten() for slope in slopes]).norm().item()]
    assert [record.steps[0].loss, record.steps[0].grad_norm] == approx(expected, rel=1e-3)


@pytest.mark.parametrize(("schedule", "last_rate"), [("constant", 0.01), ("linear", 0)])
def test_the_rate_ends_a_round_as_its_schedule_says(random_model, schedule, last_rate):
    rollouts = [Rollout(0, Reply((10, 11), (20,), (True,)), Reward(1), 1)]
    settings = Imitation(steps=2, learning_rate=0.01, schedule=schedule)
    models, log = make_models(random_model, method="lora"), TrainingLog(1, "solver")
    optimiser = fitting.train(models, settings, lambda _: rollouts, log, Path("c"), 0)
    assert optimiser.param_groups[0]["lr"] == last_rate
