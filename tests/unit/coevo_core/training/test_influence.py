"""A question's influence is the cosine of the step that AdamW would take on it."""

import pytest
import torch
from helpers import make_models
from pytest import approx

from coevo_core.sampling.reply import Reply
from coevo_core.training.influence import Influence, Moments
from coevo_core.training.rollouts import Reward, Rollout


@pytest.mark.parametrize("method", ["lora", "full"])
def test_influence_equals_the_cosine_of_a_real_adamw_step(random_model, method, tmp_path):
    """The check takes one loss over all the rollouts, and uses PyTorch's own optimiser."""
    model = make_models(random_model, method=method).trainee
    weights = [own for own in model.parameters() if own.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=1e-2, betas=(0.0, 0.999), weight_decay=0)

    def rollouts(first):
        replies = [
            Reply((5, 6, first), (first + n, 9, 8 + n), (True, False, True)) for n in range(3)
        ]
        return [
            Rollout(0, r, Reward(0), a) for r, a in zip(replies, (1, -0.25, -0.75), strict=True)
        ]

    def backward(own):
        optimiser.zero_grad()
        ids = torch.tensor([e.reply.prompt + e.reply.tokens for e in own], device=model.device)
        logprobs = (model(ids).logits[:, 2:5] / 0.7).log_softmax(-1).gather(2, ids[:, 3:, None])
        advantages = torch.tensor([e.advantage for e in own], device=model.device)
        (-advantages[:, None] * logprobs[:, [0, 2], 0]).mean().backward()
        return torch.cat([own.grad.flatten() for own in weights])

    for first in (20, 30):
        backward(rollouts(first))
        optimiser.step()
    Moments.of(model, optimiser).save(tmp_path / "moments")
    influence = Influence(model, Moments.load(tmp_path / "moments"), 0.7)
    ours = influence.score(influence.gradient(rollouts(40)), influence.gradient(rollouts(41)))

    wanted, before = backward(rollouts(41)), torch.cat([own.detach().flatten() for own in weights])
    backward(rollouts(40))
    optimiser.step()
    step = before - torch.cat([own.detach().flatten() for own in weights])
    assert ours == approx(float(torch.cosine_similarity(step, wanted, dim=0)), abs=1e-4)
    assert abs(ours) > 0.01
