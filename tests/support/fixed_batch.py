"""One fixed batch, and stock TRL to compare our update on it with."""

from pathlib import Path

import pytest
import torch
from datasets import Dataset
from helpers import make_policy
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from coevo_core.config.training import Training
from coevo_core.prompting import Prompt
from coevo_core.sampling.protocol import Decoding
from coevo_core.sampling.reply import Reply
from coevo_core.sampling.transformers_sampler import TransformersSampler
from coevo_core.training.grpo import train
from coevo_core.training.rollouts import Reward, group_relative
from coevo_core.training.training_log import TrainingLog

PROMPTS = [(10, 11, 12, 13), (10, 11, 12, 14, 15, 16)]
COMPLETIONS = [
    (20, 21),
    (20, 22, 23, 24),
    (25,),
    (20, 21),
    (30, 31, 32),
    (33,),
    (30, 34),
    (35,) * 6,
]
REWARDS = [1.0, 0.0, 0.5, 1.0, 0.0, 1.0, 0.0, 0.2]
SAMPLED = [
    [len(tokens) < 3 or place != 1 for place in range(len(tokens))] for tokens in COMPLETIONS
]


class Gradients(TrainerCallback):
    def __init__(self):
        self.steps = []

    def on_pre_optimizer_step(self, args, state, control, model, **_):
        self.steps.append(
            torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad])
        )


def fixed_episodes(_, rewards=REWARDS, logprobs=((),) * 8):
    replies = [
        Reply(PROMPTS[index // 4], tokens, tuple(SAMPLED[index]), logprobs[index])
        for index, tokens in enumerate(COMPLETIONS)
    ]
    return group_relative([replies[:4], replies[4:]], [Reward(value) for value in rewards])


def stock_trainer(models, settings, rewards=REWARDS, **options):
    """TRL as anyone would set it up, with its own rewards, advantages and log-probabilities."""
    config = GRPOConfig(
        output_dir="stock",
        use_cpu=models.device == "cpu",
        bf16=False,
        activation_checkpointing=False,
        disable_dropout=True,
        max_steps=settings.steps,
        num_generations=4,
        generation_batch_size=8,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=settings.prompts_per_update,
        num_iterations=settings.epochs,
        temperature=0.7,
        beta=settings.kl,
        use_bias_correction_kl=False,
        epsilon=0.2,
        epsilon_high=0.3,
        delta=3.0,
        learning_rate=settings.learning_rate,
        lr_scheduler_type="constant",
        weight_decay=0.01,
        max_grad_norm=1e9,
        save_strategy="no",
        disable_tqdm=True,
        **options,
    )
    rollout = {
        "prompt_ids": [list(PROMPTS[index // 4]) for index in range(8)],
        "completion_ids": [list(tokens) for tokens in COMPLETIONS],
        "logprobs": None,
        "env_mask": [list(map(int, mask)) for mask in SAMPLED],
    }
    return GRPOTrainer(
        models.trainee,
        lambda **_: rewards,
        config,
        Dataset.from_dict({"prompt": ["a", "b"]}),
        processing_class=models.prompter.tokenizer,
        rollout_func=lambda *_: dict(rollout),
    )


def assert_same_gradients(ours, build_stock):
    gradients = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")
        patch.setattr(torch, "randperm", lambda n, **_: torch.arange(n))
        for build in (lambda: ours, build_stock):
            trainer = build()
            trainer.add_callback(recorder := Gradients())
            trainer.train()
            gradients.append(recorder.steps)
    assert len(gradients[0]) >= 2
    for mine, stock in zip(*gradients, strict=True):
        # TRL's advantages use another epsilon, which accounts for 2e-4.
        assert (mine - stock).norm() <= 2e-3 * stock.norm()


def train_briefly(
    models, folder="checkpoints", interrupt_at=None, reward=None, sampling=None, **changes
):
    defaults = {
        "batches": 4,
        "prompts": 2,
        "samples": 8,
        "prompts_per_update": 1,
        "learning_rate": 1e-3,
    }
    settings = Training(**defaults | changes)
    policy, played = make_policy(models, TransformersSampler(sampling or models), max_tokens=4), []
    reward = reward or (lambda reply: sum(token % 2 == 0 for token in reply.tokens) / 4)

    def play(batch):
        if batch == interrupt_at:
            raise KeyboardInterrupt
        played.append(batch)
        policy.sampler.sync()
        groups = policy.sample(
            [Prompt("", "a"), Prompt("", "b")], 8, Decoding(top_p=settings.top_p), batch
        )
        return group_relative(
            groups, [Reward(reward(reply)) for group in groups for reply in group]
        )

    journal = TrainingLog(1, "solver")
    train(models, settings, play, journal, Path(folder), seed=0)
    return journal, played
