"""The reward of distillation: for each token, the teacher's log-probability less the student's.

On the student's own samples, its policy gradient is that of KL(student || teacher) at each place.
"""

from collections.abc import Sequence

from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import Reward


def gap_reward(theirs: Sequence[float], reply: Reply, weight: float = 1.0) -> Reward:
    gaps = [weight * (one - own) for one, own in zip(theirs, reply.logprobs, strict=False)]
    return Reward.of_tokens(gaps, reply.sampled)


async def toward(teacher: Policy, reply: Reply, weight: float = 1.0) -> Reward:
    """The teacher reads the very tokens that the student did."""
    return gap_reward(await teacher.rescore(reply), reply, weight)
