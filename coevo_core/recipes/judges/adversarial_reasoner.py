"""The Generative Adversarial Reasoner (arXiv 2512.16917): a critic rules on slices of reasoning.

A reply earns its check plus the share of its slices that are found sound. The critic earns for
verdicts that agree with the check, and log D(reference) + log(1 - D(generated)) for telling a
reference's slices from the solver's.

It rests on the abstract and on summaries. Our D is the word that the critic sampled, clipped.
"""

import math
from dataclasses import replace
from statistics import fmean

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.training import Training
from coevo_core.judging.ratings import MIDDLE
from coevo_core.judging.rulings import Claim
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.judges.critics import BRIEF, CriticSettings, WithCritic, agreeing, said_in
from coevo_core.recipes.on_pool import QUICK_UPDATE, draws, presets
from coevo_core.records import PoolEntry
from coevo_core.scheduler import gather

IS_REFERENCE = "The last step is from an expert's solution."
SUREST = 0.99
_UPDATE = Training(batches=50, prompts=64, samples=8, prompts_per_update=None)


class Slicing(Section):
    slices: Count = setting(8, "of a reply, at most", shown=True)


class AdversarialSettings(CriticSettings):
    reward: Slicing = setting(Slicing(), "How a reply is cut.")
    train_critic: Training = setting(_UPDATE, "GRPO on its verdicts.")
    train_solver: Training = setting(_UPDATE, "GRPO on the answer and on the critic's verdicts.")


def discerning(chance: float | None, is_reference: bool) -> float:
    """Takes the chance that a slice is a reference's. An unreadable verdict is a wrong one."""
    right = 0.0 if chance is None else chance if is_reference else 1 - chance
    return math.log(min(max(right, 1 - SUREST), SUREST))


class AdversarialReasoner(WithCritic[AdversarialSettings]):
    summary = "A critic learns to rule on each slice of the reasoning, and the solver to pass it."
    description = (
        "One copy of the model learns to say whether each part of a solution is sound, and to tell "
        "it from a reference solution. The other earns for its answer, and for each sound part."
    )
    source = "arXiv 2512.16917"
    evidence = ON_A_TOY
    schema = AdversarialSettings
    presets = presets(
        {
            **BRIEF,
            "reward": {"slices": 2},
            "train_critic": QUICK_UPDATE,
            "train_solver": QUICK_UPDATE,
        },
        {
            "model": {"name": "deepseek-ai/DeepSeek-R1-Distill-Qwen-7B"},
            "critic": {"max_tokens": 128},
        },
    )
    also_needs = ("reasoning",)
    roles = {"solver": Trained(), "critic": Trained()}
    phases = (
        Update(
            "critic", "discern", "pool", per="item", replies=lambda s: 4 * s.train_critic.samples
        ),
        Update(
            "solver",
            "reason",
            "pool",
            per="item",
            replies=lambda s: draws(s) * (1 + s.reward.slices),
        ),
    )

    async def reason(self, run: Run, question: PoolEntry) -> None:
        drafts = await self.drafts(run, question, self.settings.train_solver.samples)

        async def sound(text: str) -> float:
            chances = await gather(self.chance(run, one) for one in self._slices(question, text))
            return fmean([one > MIDDLE for one in chances] or [0])

        shares = await gather(sound(one.text) for one in drafts.attempts)
        for (reply, check), share in zip(drafts.pairs, shares, strict=True):
            run.reward(reply, check.plus(sound=share))

    async def discern(self, run: Run, question: PoolEntry) -> None:
        """A reference is the given working, or else another reply with the right answer."""
        count = self.settings.train_critic.samples
        drafts = await self.drafts(run, question, count)
        (reply, check), *others = drafts.pairs
        if not (check.weight and (slices := self._slices(question, reply.text))):
            return
        claim = run.rng.choice(slices)
        for verdict in await run.critic.replies(self.asking(claim), count):
            run.reward(verdict, agreeing(verdict, check.is_right))
        right = (one.text for one, other in others if other.is_right and one.text != reply.text)
        if references := self._slices(question, question.solution or next(right, "")):
            for is_reference, own in ((True, run.rng.choice(references)), (False, claim)):
                prompt = self.asking(replace(own, criterion=IS_REFERENCE))
                for verdict in await run.critic.replies(prompt, count):
                    reward = discerning(said_in(verdict), is_reference)
                    run.reward(verdict, reward, (run.group, is_reference))

    def _slices(self, question: PoolEntry, text: str) -> list[Claim]:
        most = self.settings.reward.slices
        return self.step_claims(question.question_id, question.text, text, most)
