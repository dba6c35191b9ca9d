"""A control takes one ingredient out of a method."""

from coevo_core.sampling.reply import Reply
from coevo_core.training.controls import solver_rollouts
from coevo_core.training.rollouts import Reward, Rollout, centred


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
