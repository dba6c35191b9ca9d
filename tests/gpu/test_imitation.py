"""SFT and DPO against their formulas, computed by plain transformers in float32."""

from pathlib import Path

import pytest
import torch
from test_parity import START, Update, gradient, shake
from tiny import save_random_model
from torch.optim.optimizer import register_optimizer_step_pre_hook

from coevo_core.config.training import Imitation, Preference
from coevo_core.models.loading import load_trainee
from coevo_core.sampling.reply import Reply
from coevo_core.training import fitting
from coevo_core.training.rollouts import Reward, Rollout
from coevo_core.training.training_log import TrainingLog

REPLIES = 12
# With these, SFT passes as a tree in blocks, as a tree by branches, and as padded rows.
LENGTHS = {"short": 3, "middling": 30, "long": 200}


def formula(update, kind, replies):
    models = update.models
    model = load_trainee(
        models.base, models.weights["solver"], update.settings.tuning, models.device, 0
    )
    model, logs = shake(model.float()), []
    for reply in replies:
        ids = torch.tensor([reply.prompt + reply.tokens], device=models.device)
        every = model(ids).logits[0, len(reply.prompt) - 1 : -1].log_softmax(-1)
        logs.append(every[range(len(every)), reply.tokens].sum())
    logs = torch.stack(logs)
    if kind is Imitation:
        loss = -logs.sum() / sum(len(reply.tokens) for reply in replies)
    else:
        ratios = logs - logs.detach()
        loss = -torch.nn.functional.logsigmoid(0.1 * (ratios[0] - ratios[1:])).mean()
    loss.backward()
    return gradient(model)


@pytest.mark.parametrize("method", ["lora", "full"])
@pytest.mark.parametrize(
    ("kind", "length"), [*((Imitation, name) for name in LENGTHS), (Preference, "middling")]
)
def test_gradients_in_bfloat16_follow_the_formulas(
    tmp_path, device, kind, length, method, record_property
):
    save_random_model(model := tmp_path / "model", "qwen3")
    update = Update(model, device, method, "bfloat16", train_batch=REPLIES)
    written = [tuple(range(200 + n, 200 + 2 * n + LENGTHS[length])) for n in range(REPLIES)]
    replies = [Reply(START, tokens, (True,) * len(tokens)) for tokens in written]
    weights = [1.0] + [1.0 if kind is Imitation else -1.0] * (REPLIES - 1)
    rollouts = [Rollout(0, one, Reward(w), w) for one, w in zip(replies, weights, strict=True)]
    found, settings = [], kind(steps=1, max_grad_norm=1e9)
    with register_optimizer_step_pre_hook(lambda *_: found.append(gradient(update.models.trainee))):
        log = TrainingLog(1, "solver")
        fitting.train(update.models, settings, lambda _: rollouts, log, Path("c"), 0)
    exact = formula(update, kind, replies)
    record_property("error", error := ((found[0] - exact).norm() / exact.norm()).item())
    assert error < 0.05
