"""A pass of SFT that shares its prompts' start has the gradient of the separate rows."""

from pathlib import Path

import pytest
import torch
from helpers import make_models
from scripted import likelihood

from coevo_core.config.training import Imitation
from coevo_core.sampling.reply import Reply
from coevo_core.training import fitting
from coevo_core.training.packing import as_one_row
from coevo_core.training.rollouts import Reward, Rollout
from coevo_core.training.training_log import TrainingLog

START = tuple(range(100, 140))
REPLIES = [
    Reply((*START, 10 + n, 9), (20, 21, 22 + n)[n % 2 :], (True,) * (3 - n % 2)) for n in range(4)
]


@pytest.mark.parametrize("checkpointing", [False, True])
def test_one_row_has_the_loss_and_the_gradient_of_the_formula(random_model, checkpointing):
    models = make_models(
        random_model, method="lora", train_batch=4, gradient_checkpointing=checkpointing
    )
    loss = -sum(likelihood(models, reply) for reply in REPLIES) / 10
    slopes = torch.autograd.grad(loss, [p for p in models.trainee.parameters() if p.requires_grad])
    rollouts, log = [Rollout(0, reply, Reward(1), 1) for reply in REPLIES], TrainingLog(1, "solver")
    fitting.train(models, Imitation(steps=1), lambda _: rollouts, log, Path("c"), 0)
    expected = [loss.item(), torch.cat([slope.flatten() for slope in slopes]).norm().item()]
    assert [log.steps[0].loss, log.steps[0].grad_norm] == pytest.approx(expected, rel=1e-3)
    assert as_one_row(models.trainee, REPLIES)["input_ids"].numel() == 40 + 4 * 2 + 10


def test_replies_that_share_a_whole_prompt_keep_their_own_rows(random_model):
    model = make_models(random_model, method="lora").trainee
    assert as_one_row(model, [*REPLIES, REPLIES[0]]) is None
    assert as_one_row(model, [*REPLIES, Reply(REPLIES[0].prompt, (7,), (True,))]) is None


def test_one_long_text_pads_no_other(random_model):
    model = make_models(random_model, method="lora").trainee
    texts = [Reply((n,), (5,) * size, (True,) * size) for n, size in ((10, 90), (11, 9), (12, 9))]
    assert as_one_row(model, texts)["input_ids"].numel() == 3 + 108
