"""A control takes one ingredient out of a method."""

import pytest

from coevo_core.sampling.reply import Reply
from coevo_core.training.controls import solver_rollouts
from coevo_core.training.rollouts import Reward, Rollout, as_weights, centred


def test_with_one_policy_a_control_takes_out_only_its_own_role():
    rollouts = [
        Rollout(0, Reply((), text=text, role=role), Reward(0), 9)
        for role in ("challenger", "solver")
        for text in ("7", "")
    ]

    def advantages(control):
        kept = solver_rollouts(control, rollouts, lambda reply: reply.text or None, 0, centred)
        return [rollout.advantage for rollout in kept]

    assert advantages("frozen_challenger") == [0, 0, 9, 9]
    assert advantages("format_only") == [9, 9, 0.5, -0.5]


@pytest.mark.parametrize("control", ["random_reward", "format_only"])
def test_given_replies_go_to_other_prompts_because_no_reward_would_change_what_they_teach(control):
    rollouts = [
        Rollout(n, Reply((n,), (n,), text=str(n), role="solver"), Reward(1, label=str(n)), 1)
        for n in range(20)
    ]
    swapped = solver_rollouts(control, rollouts, lambda reply: reply.text, 0, as_weights)
    assert [one.reply.prompt for one in swapped] == [one.reply.prompt for one in rollouts]
    assert sorted(one.reply.tokens for one in swapped) == [one.reply.tokens for one in rollouts]
    assert sum(one.reply.prompt == one.reply.tokens for one in swapped) < 4
    assert all(one.advantage == 1 and one.reward.label == one.reply.text for one in swapped)
