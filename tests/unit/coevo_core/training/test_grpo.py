from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import pytest
import torch
from fixed_batch import (
    REWARDS,
    SAMPLED,
    assert_same_gradients,
    fixed_episodes,
    stock_trainer,
    train_briefly,
)
from helpers import make_models, make_policy, r_zero
from tiny import save_random_model

from coevo_core.config.training import Training
from coevo_core.errors import RunError
from coevo_core.models.loading import save_trainee
from coevo_core.models.weights import read_weights, write_card
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.records import Decision
from coevo_core.sampling.protocol import Decoding, Request
from coevo_core.sampling.transformers_sampler import TransformersSampler
from coevo_core.training.grpo import RolloutTrainer, train
from coevo_core.training.passes import with_gradient
from coevo_core.training.training_log import TrainingLog


@pytest.mark.parametrize(
    ("model_type", "method", "shape", "compute"),
    [
        ("llama", "lora", {"epochs": 2, "prompts_per_update": 2}, {"train_batch": 2}),
        ("llama", "full", {"epochs": 2, "prompts_per_update": 2}, {}),
        ("qwen2", "full", {"epochs": 2, "prompts_per_update": 1}, {}),
        ("qwen3", "lora", {"epochs": 2, "prompts_per_update": 1}, {"gradient_checkpointing": True}),
        ("gemma3_text", "lora", {"epochs": 2, "prompts_per_update": 2}, {}),
    ],
)
def test_gradients_equal_stock_trls_also_when_clipping_and_kl_are_active(
    tmp_path, model_type, method, shape, compute
):
    save_random_model(tmp_path, model_type)
    rate = {"lora": 3e-3, "full": 2e-3}[method]
    settings = Training(
        batches=1,
        prompts=2,
        samples=4,
        temperature=0.7,
        kl=0.5,
        learning_rate=rate,
        max_grad_norm=1e9,
        **shape,
    )
    models = make_models(tmp_path, method=method, **compute)
    ours = RolloutTrainer(
        models, settings, fixed_episodes, TrainingLog(1, "solver"), Path("ours"), 0
    )
    assert_same_gradients(
        ours, lambda: stock_trainer(make_models(tmp_path, method=method), settings)
    )
    second = ours.state.log_history[1]
    assert second["kl"] > 1e-3
    assert max(step.get("clip_ratio/region_mean", 0) for step in ours.state.log_history[1:]) > 0


@pytest.mark.parametrize("model_type", ["llama", "gemma3_text"])
@pytest.mark.parametrize(("prompts_per_update", "rows"), [(2, [4, 4]), (1, [4, 1, 4, 1])])
def test_a_group_with_no_advantage_is_skipped_and_the_gradients_stay(
    tmp_path, monkeypatch, model_type, prompts_per_update, rows
):
    save_random_model(tmp_path, model_type)
    shape = {"batches": 1, "prompts": 2, "samples": 4, "epochs": 2, "max_grad_norm": 1e9}
    settings = Training(
        **shape, prompts_per_update=prompts_per_update, temperature=0.7, kl=0, learning_rate=3e-3
    )
    rewards, trained = [*REWARDS[:4], *[1.0] * 4], []
    models, play = make_models(tmp_path, method="lora"), partial(fixed_episodes, rewards=rewards)
    ours = RolloutTrainer(models, settings, play, TrainingLog(1, "solver"), Path("ours"), 0)
    monkeypatch.setattr(ours, "_prepare_inputs", lambda one: trained.append(one) or one)
    assert_same_gradients(
        ours, lambda: stock_trainer(make_models(tmp_path, method="lora"), settings, rewards)
    )
    assert [len(one["advantages"]) for one in trained] == rows


def test_a_kl_term_keeps_the_episodes_with_no_advantage():
    episodes = fixed_episodes(0, [*REWARDS[:4], *[1.0] * 4])
    assert [len(with_gradient(episodes, kl)) for kl in (0, 0.01)] == [4, 8]


def test_dr_grpo_divides_by_a_constant_and_not_by_the_tokens(random_model):
    def slope(loss_tokens):
        models, journal = make_models(random_model, method="lora"), TrainingLog(1, "solver")
        shape = {"batches": 1, "prompts": 2, "samples": 4, "prompts_per_update": 2}
        settings = Training(**shape, loss_tokens=loss_tokens)
        train(models, settings, fixed_episodes, journal, Path(f"{loss_tokens}"), 0)
        return journal.steps[0].grad_norm

    assert slope(16) / slope(None) == pytest.approx(sum(map(sum, SAMPLED)) / (16 * 8), rel=1e-3)


def test_the_solver_learns_a_label_and_the_sampler_keeps_up(playing_model):
    models = make_models(playing_model, method="lora")
    batches = {"batches": 20, "prompts": 2, "samples": 16, "prompts_per_update": 2}
    recipe = r_zero(prompts={"style": "examples"}, train_solver=batches | {"learning_rate": 1e-3})
    solver = make_policy(models, TransformersSampler(models), max_tokens=16)
    tasks = [Decision(1, "q", True, "kept", "What is 1 plus 1?", "2")] * 2
    journal = TrainingLog(1, "solver")
    play = partial(
        play_phase, in_memory(recipe, curriculum=tasks), "train_solver", {"solver": solver}
    )
    train(models, recipe.settings.train_solver, play, journal, Path("checkpoints"), 0)
    rewards = [step.reward for step in journal.steps]
    assert fmean(rewards[-4:]) > fmean(rewards[:4]) + 0.25
    assert max(step.sampler_gap for step in journal.steps) < 1e-4


@pytest.mark.parametrize("method", ["lora", "full"])
def test_bfloat16_training_moves_float32_weights_and_no_frozen_ones(random_model, method):
    models = make_models(random_model, method=method, precision="bfloat16")
    before = {name: weight.clone() for name, weight in models.trainee.named_parameters()}
    train_briefly(models, batches=1, learning_rate=1e-6)
    for name, old in before.items():
        new = models.trainee.get_parameter(name)
        assert new.requires_grad == (method == "full" or "lora_" in name)
        assert torch.equal(old, new) != new.requires_grad, name
        assert new.dtype == (torch.float32 if new.requires_grad else torch.bfloat16)


@pytest.mark.parametrize(("method", "damaged"), [("lora", False), ("full", False), ("lora", True)])
def test_an_interrupted_update_resumes_and_ends_as_an_unbroken_one(random_model, method, damaged):
    unbroken, resumed = (make_models(random_model, method=method) for _ in range(2))
    whole, _ = train_briefly(unbroken, "unbroken")
    with pytest.raises(KeyboardInterrupt):
        train_briefly(make_models(random_model, method=method), interrupt_at=2)
    Path("checkpoints/checkpoint-6").mkdir()  # as if killed while saving
    if damaged:
        Path("checkpoints/checkpoint-4/optimizer.pt").write_bytes(b"")
    journal, played = train_briefly(resumed)
    assert played == [1] * damaged + [2, 3]
    assert sorted(map(str, Path("checkpoints").glob("checkpoint-*"))) == [
        f"checkpoints/checkpoint-{n}" for n in (6, 8)
    ]
    assert (journal.rollouts, journal.steps) == (whole.rollouts, whole.steps)
    pairs = zip(unbroken.trainee.parameters(), resumed.trainee.parameters(), strict=True)
    assert all(torch.equal(*pair) for pair in pairs)


def test_a_constant_reward_is_reported_as_no_learning_signal(random_model, caplog):
    models = make_models(random_model, method="lora")
    journal, _ = train_briefly(models, batches=1, reward=lambda reply: 0.1)
    assert "no learning signal at solver step 1" in caplog.text
    assert journal.steps[0].signal == 0
    assert journal.steps[0].truncated > 0.8
    assert 5 < journal.steps[0].entropy < 6.4  # nearly uniform over 600 tokens
    assert journal.steps[0].grad_norm == 0


def test_a_diverged_update_stops_the_run(random_model):
    models = make_models(random_model, method="lora")
    settings = Training(batches=1, prompts=2, samples=4, prompts_per_update=2)
    episodes = [replace(episode, advantage=float("nan")) for episode in fixed_episodes(0)]
    with pytest.raises(RunError, match="diverged at step 1"):
        train(
            models, settings, lambda _: episodes, TrainingLog(1, "solver"), Path("checkpoints"), 0
        )


@pytest.mark.parametrize("method", ["lora", "full"])
def test_roles_keep_their_own_weights_while_one_trains(random_model, tmp_path, method):
    def logprobs(sampler, role):
        request = Request((10, 11, 12), 1, 5, 0)
        return sampler.sample(role, [request], Decoding(), lambda _: None)[0][0].logprobs

    first = make_models(random_model, method=method)
    base = first.weights["solver"]
    train_briefly(first, "first", batches=1)
    save_trainee(first.trainee, tmp_path / "saved")
    write_card(tmp_path / "saved", method, base)
    saved = read_weights(tmp_path / "saved")

    models = make_models(
        random_model, method=method, weights={"solver": saved, "tuned": saved, "base": base}
    )
    sampler = TransformersSampler(models)
    tuned, untuned = logprobs(TransformersSampler(first), "solver"), logprobs(sampler, "base")
    assert logprobs(sampler, "solver") == logprobs(sampler, "tuned") == tuned != untuned
    alone = TransformersSampler(make_models(random_model, weights={"solver": saved}))
    assert logprobs(alone, "solver") == pytest.approx(tuned, abs=1e-4)  # with its adapter merged
    journal = TrainingLog(2, "solver")

    def play(batch):
        assert (logprobs(sampler, "tuned"), logprobs(sampler, "base")) == (tuned, untuned)
        return fixed_episodes(batch)

    settings = Training(batches=2, prompts=2, samples=4, prompts_per_update=2, learning_rate=1e-3)
    train(models, settings, play, journal, Path("second"), 0)
    assert logprobs(sampler, "solver") != tuned
    # The reference is the round's first weights, not the base model.
    assert journal.steps[0].kl < 1e-8 < journal.steps[1].kl
