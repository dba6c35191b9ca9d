"""The gap between the sampler and the trainer: its correction, and its alarm."""

from functools import partial
from pathlib import Path

import pytest
import torch
from fixed_batch import (
    assert_same_gradients,
    fixed_episodes,
    stock_trainer,
    train_briefly,
)
from helpers import make_models

from coevo_core.config.training import Training
from coevo_core.training import grpo
from coevo_core.training.grpo import RolloutTrainer
from coevo_core.training.training_log import TrainingLog


def drifted_logprobs(model):
    """Returns what a sampler with noisy arithmetic would report, with 0 for forced tokens."""
    generator, rows = torch.Generator().manual_seed(0), []
    for episode in fixed_episodes(0):
        reply = episode.reply
        ids = torch.tensor([reply.prompt + reply.tokens], device=model.device)
        every = (model(ids).logits[0, len(reply.prompt) - 1 : -1] / 0.7).log_softmax(-1).cpu()
        exact = every[range(len(reply.tokens)), reply.tokens]
        noisy = exact + torch.randn(len(exact), generator=generator)
        rows.append(tuple((noisy * torch.tensor(reply.sampled)).tolist()))
    return rows


@pytest.mark.parametrize("epochs", [1, 2])
def test_importance_weights_equal_trls_truncated_ones(random_model, epochs):
    """With one step a batch, the weights come from the training pass itself."""
    shape = {"batches": 3 - epochs, "prompts": 2, "samples": 4, "prompts_per_update": 2}
    settings = Training(
        **shape, epochs=epochs, temperature=0.7, kl=0.5, learning_rate=3e-3, max_grad_norm=1e9
    )
    models = make_models(random_model, method="lora")
    drawn = drifted_logprobs(models.trainee)
    play = partial(fixed_episodes, logprobs=drawn)

    def corrected_stock():
        mode = {
            "vllm_importance_sampling_mode": "token_truncate",
            "vllm_importance_sampling_clip_max": 2.0,
        }
        trainer = stock_trainer(make_models(random_model, method="lora"), settings, **mode)
        rollout, loss = trainer.rollout_func, trainer._compute_loss
        trainer.rollout_func = lambda *_: rollout() | {"logprobs": drawn}

        def as_with_vllm(*arguments):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(trainer, "use_vllm", True)
                return loss(*arguments)

        trainer._compute_loss = as_with_vllm
        return trainer

    ours = RolloutTrainer(models, settings, play, TrainingLog(1, "solver"), Path("ours"), 0)
    assert_same_gradients(ours, corrected_stock)


@pytest.mark.parametrize("top_p", [1.0, 0.8])
def test_an_exact_sampler_needs_no_correction_and_raises_no_alarm(random_model, caplog, top_p):
    def steps(cap):
        models = make_models(random_model, method="lora")
        return train_briefly(models, f"{cap}", batches=1, top_p=top_p, importance_cap=cap)[0].steps

    corrected, plain = ([step.grad_norm for step in steps(cap)] for cap in (2.0, None))
    assert corrected == pytest.approx(plain, rel=1e-5) and min(plain) > 0
    assert "disagree" not in caplog.text


def test_a_stale_sampler_raises_the_alarm_whatever_top_p(random_model, caplog):
    models, stale = (make_models(random_model, method="full") for _ in range(2))
    train_briefly(models, sampling=stale, batches=2, top_p=0.99, learning_rate=1e-2)
    assert caplog.text.count("disagree") == 1


def test_an_exact_samplers_log_probabilities_give_the_same_updates(random_model, monkeypatch):
    def steps(folder):
        models, calls = make_models(random_model, method="lora"), []
        embeddings = models.trainee.get_input_embeddings()
        embeddings.register_forward_pre_hook(lambda *_: calls.append(1))
        journal, _ = train_briefly(models, folder, batches=1, epochs=2, learning_rate=1e-2)
        return [step.grad_norm for step in journal.steps], len(calls)

    quick, quick_calls = steps("quick")
    monkeypatch.setattr(grpo, "EXACT_SAMPLER_GAP", 0)
    plain, plain_calls = steps("plain")
    assert quick == pytest.approx(plain, rel=1e-3)
    assert plain_calls == quick_calls + 2


def test_a_small_gap_over_a_long_reply_raises_the_alarm(caplog):
    TrainingLog(1, "solver").add_batch(fixed_episodes(0), [[-0.01005] * 5])
    assert not caplog.text
    TrainingLog(1, "solver").add_batch(fixed_episodes(0), [[-0.01005] * 500])
    assert "probability ratio is 0.00657" in caplog.text


def test_top_p_and_rounding_over_a_long_reply_raise_no_alarm(caplog):
    TrainingLog(1, "solver").add_batch(fixed_episodes(0), [[-0.03005, 0.00995] * 2048], top_p=0.99)
    assert not caplog.text
    TrainingLog(1, "solver").add_batch(fixed_episodes(0), [[-0.012] * 4096], top_p=0.99)
    assert "disagree" in caplog.text
