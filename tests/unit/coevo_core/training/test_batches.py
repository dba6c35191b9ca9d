"""What an update does with unscored replies, several roles, and batches that are short or empty."""

from collections import Counter
from pathlib import Path

import pytest
import torch
from fixed_batch import fixed_episodes
from helpers import make_models, make_policy, r_zero
from hypothesis import given
from hypothesis import strategies as st

from coevo_core.config.training import Imitation, Preference, Training
from coevo_core.judging.ratings import UNREADABLE
from coevo_core.judging.rulings import Ruling, share_met
from coevo_core.prompting import Prompt
from coevo_core.sampling.protocol import Decoding
from coevo_core.sampling.reply import Reply
from coevo_core.sampling.transformers_sampler import TransformersSampler
from coevo_core.training import fitting, grpo
from coevo_core.training.passes import in_updates
from coevo_core.training.rollouts import Reward, Rollout, advantages_in, group_relative
from coevo_core.training.training_log import TrainingLog

FOUR_STEPS = {"prompts": 4, "samples": 2, "prompts_per_update": 1, "learning_rate": 1e-2}


def trained(models, settings, play, folder="checkpoints"):
    train = (grpo if isinstance(settings, Training) else fitting).train
    train(models, settings, play, journal := TrainingLog(1, "solver"), Path(folder), 0)
    return journal


def weights(models):
    return torch.cat([p.detach().flatten() for p in models.trainee.parameters() if p.requires_grad])


@given(st.lists(st.tuples(st.floats(-1, 1), st.booleans()), min_size=1))
def test_a_reply_that_was_not_scored_moves_no_advantage(drawn):
    found = advantages_in([Reward(value).unless("fault" * failed) for value, failed in drawn])
    alone = iter(advantages_in([Reward(value) for value, failed in drawn if not failed]))
    assert found == [0 if failed else next(alone) for _, failed in drawn]


def test_a_comparison_that_times_out_is_not_a_wrong_answer(monkeypatch):
    monkeypatch.setattr(
        "coevo_core.task.base.same_answer", lambda answer, _: {"1": True}.get(answer)
    )
    rewards = [r_zero().task.match(answer, "1") for answer in ("1", "1", "9^9^9")]
    assert advantages_in(rewards) == [0, 0, 0]
    assert rewards[-1].problem == "grader_timeout"


def test_an_unreadable_ruling_is_neither_a_yes_nor_a_no():
    unread = Ruling(0.0, UNREADABLE)
    assert share_met([Ruling(1.0), unread, Ruling(0.5)]) == Ruling(0.75)
    assert share_met([unread, unread]) == unread


@given(st.lists(st.integers(0, 12), min_size=1, max_size=3), st.integers(1, 6))
def test_each_episode_trains_once_and_each_update_has_its_part_of_each_role(sizes, count):
    episodes = [
        Rollout(number, Reply((), role=str(role)), Reward(0), 0)
        for role, size in enumerate(sizes)
        for number in range(size)
    ]
    updates = in_updates(episodes, count)
    assert len(updates) == count and bool(updates[0]) == bool(episodes)
    assert sorted((e.role, e.group) for u in updates for e in u) == [
        (e.role, e.group) for e in episodes
    ]
    for update in updates:
        shares = Counter(int(episode.role) for episode in update)
        assert all(abs(shares[role] - size / count) < 1 for role, size in enumerate(sizes))


@pytest.mark.parametrize(
    "settings", [Imitation(steps=2), Preference(steps=2), Training(batches=1, **FOUR_STEPS)]
)
def test_an_empty_batch_changes_no_weight(random_model, caplog, settings):
    before = weights(models := make_models(random_model, method="lora"))
    journal = trained(models, settings, lambda _: [])
    assert torch.equal(weights(models), before) and len(journal.steps) == settings.steps
    assert caplog.text.count("is empty") == 1


def test_training_goes_on_after_an_empty_batch_and_a_short_one_leaves_steps_idle(random_model):
    models, settings = make_models(random_model, method="lora"), Training(batches=2, **FOUR_STEPS)
    journal = trained(models, settings, lambda batch: fixed_episodes(0)[: 2 * batch])
    assert [step.grad_norm > 0 for step in journal.steps] == [0, 0, 0, 0, 1, 1, 0, 0]


def test_replies_of_another_call_are_not_trusted_because_the_first_were_exact(random_model):
    models = make_models(random_model, method="lora")
    policy = make_policy(models, TransformersSampler(models), max_tokens=4)

    def play(_):
        own, colder = (policy.sample([Prompt("", "a")], 4, Decoding(t), 0)[0] for t in (1.0, 0.3))
        return group_relative([own, colder], [Reward(n % 2) for n in range(8)])

    settings = Training(batches=1, prompts=2, samples=4, prompts_per_update=2, temperature=1.0)
    (step,) = trained(models, settings, play).steps
    assert step.sampler_gap > grpo.EXACT_SAMPLER_GAP
