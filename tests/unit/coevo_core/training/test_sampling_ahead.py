"""The next batch is sampled during an update, one step stale."""

import threading
from pathlib import Path

import pytest
import torch
from fixed_batch import fixed_episodes, train_briefly
from helpers import make_models

from coevo_core.config.training import Training
from coevo_core.training import mismatch
from coevo_core.training.grpo import RolloutTrainer, train
from coevo_core.training.training_log import TrainingLog

SHAPE = {"batches": 3, "prompts": 2, "samples": 4, "learning_rate": 1e-3, "sample_ahead": True}


def have_equal_weights(one, other):
    pairs = zip(one.trainee.parameters(), other.trainee.parameters(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


@pytest.mark.parametrize(("prompts_per_update", "steps"), [(2, [0, 0, 1]), (1, [0, 1, 3])])
def test_a_batch_is_sampled_just_one_step_early(random_model, prompts_per_update, steps):
    log, done = TrainingLog(1, "solver"), []

    def play(batch):
        done.append((batch, len(log.steps)))
        return fixed_episodes(batch)

    settings = Training(**SHAPE, prompts_per_update=prompts_per_update)
    train(make_models(random_model, method="lora"), settings, play, log, Path("c"), 0)
    assert done == [*enumerate(steps)]


def test_a_sampler_apart_works_during_the_pass_and_changes_no_weight(random_model, monkeypatch):
    settings, meeting = Training(**SHAPE, prompts_per_update=2), threading.Barrier(2, timeout=60)
    in_turn, at_once = (make_models(random_model, method="lora", is_apart=a) for a in (False, True))
    train(in_turn, settings, fixed_episodes, TrainingLog(1, "solver"), Path("a"), 0)
    gradient = RolloutTrainer._gradient

    def met(trainer, *arguments):
        if trainer.state.global_step < 2:
            meeting.wait()
        return gradient(trainer, *arguments)

    def play(batch):
        if batch:
            meeting.wait()
        return fixed_episodes(batch)

    monkeypatch.setattr(RolloutTrainer, "_gradient", met)
    train(at_once, settings, play, TrainingLog(1, "solver"), Path("b"), 0)
    assert have_equal_weights(in_turn, at_once)
    assert not have_equal_weights(at_once, make_models(random_model, method="lora"))


@pytest.mark.parametrize("is_ahead", [False, True])
def test_only_stale_replies_get_importance_weights(random_model, monkeypatch, is_ahead):
    weigh, weights = mismatch.importance_weights, [torch.ones(1)]

    def watched(*arguments):
        weights.append(weigh(*arguments))
        return weights[-1]

    monkeypatch.setattr(mismatch, "importance_weights", watched)
    train_briefly(make_models(random_model, method="lora"), batches=2, sample_ahead=is_ahead)
    assert (max((one - 1).abs().max() for one in weights) > 1e-3) == is_ahead


def test_the_batch_in_hand_is_saved_so_a_resumed_update_equals_an_unbroken_one(random_model):
    unbroken, cut, resumed = (make_models(random_model, method="lora") for _ in range(3))
    whole, _ = train_briefly(unbroken, "unbroken", sample_ahead=True)
    with pytest.raises(KeyboardInterrupt):
        train_briefly(cut, interrupt_at=3, sample_ahead=True)
    log, played = train_briefly(resumed, sample_ahead=True)
    assert played == [3]
    assert (log.rollouts, log.steps) == (whole.rollouts, whole.steps)
    assert have_equal_weights(unbroken, resumed)


def test_stale_replies_are_never_left_uncorrected():
    with pytest.raises(ValueError, match="sample_ahead needs an importance_cap"):
        Training(sample_ahead=True, importance_cap=None)
