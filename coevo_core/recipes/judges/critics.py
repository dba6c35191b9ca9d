"""What the recipes share whose critic learns from verdicts that are known to be true."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from coevo_core.config.fields import setting
from coevo_core.config.roles import Judge
from coevo_core.config.validation import Values
from coevo_core.grading.thinking import after_thinking
from coevo_core.judging.prompts import claim_prompt
from coevo_core.judging.ratings import MIDDLE, UNREADABLE
from coevo_core.judging.rulings import WORDS, Claim, read_ruling
from coevo_core.judging.steps import MOST_STEPS, step_claim, steps_in
from coevo_core.prompting import Prompt
from coevo_core.recipe.judges import rule
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import OnPool, PoolSettings, as_lesson
from coevo_core.records import HeldOut
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward

BRIEF: Values = {"critic": {"max_tokens": 8}}


class CriticSettings(PoolSettings):
    critic: Judge = setting(Judge(samples=1, max_tokens=512), "It says whether work is correct.")


S = TypeVar("S", bound=CriticSettings)


def said_in(reply: Reply, words: Mapping[str, float] = WORDS) -> float | None:
    """Reads the word that was sampled, and not its odds, since only that can earn a reward."""
    return read_ruling(replace(reply, odds=()), words)


def agreeing(reply: Reply, truth: bool, words: Mapping[str, float] = WORDS) -> Reward:
    said = said_in(reply, words)
    return Reward(float(said == truth), problem=UNREADABLE if said is None else None)


class WithCritic(OnPool[S]):
    """Among the samples for a test question, it picks the one that the critic trusts most."""

    answer_uses: Sequence[str] = ("critic",)

    def critic_prompt(self, question: str, reply: str) -> Prompt:
        return self.asking(step_claim("", question, [reply]))

    def asking(self, claim: Claim) -> Prompt:
        return claim_prompt(self.task.style, claim)

    def step_claims(
        self, question_id: str, question: str, text: str, most: int = MOST_STEPS
    ) -> list[Claim]:
        steps = steps_in(after_thinking(text), most)
        return [step_claim(question_id, question, steps[: n + 1]) for n in range(len(steps))]

    async def chance(self, run: Run, claim: Claim) -> float:
        ruling = await rule(run, claim, "critic")
        return MIDDLE if ruling.error else ruling.value

    async def trust(self, run: Run, question: str, text: str) -> float:
        """A solution is as sound as its weakest step."""
        claims = self.step_claims("", question, text)
        return min(await gather(self.chance(run, claim) for claim in claims), default=0.0)

    async def trusts(self, run: Run, question: str, replies: Sequence[Reply]) -> list[float]:
        """Equal replies share a verdict, and one with no answer has no trust."""
        texts = [*dict.fromkeys(one.text for one in replies if self.task.read(one) is not None)]
        values = await gather(self.trust(run, question, text) for text in texts)
        found = dict(zip(texts, values, strict=True))
        return [found.get(one.text, 0.0) for one in replies]

    async def pick(self, run: Run, item: HeldOut, replies: Sequence[Reply]) -> int | None:
        trusts = await self.trusts(run, item.question, replies)
        return trusts.index(max(trusts))

    async def lesson(self, run: Run, claim: Claim, truth: bool) -> Reply:
        """Gives a true verdict for SFT, with the critic's own reasons if they lead to it."""
        prompt, word = self.asking(claim), "yes" if truth else "no"
        if lead := prompt.form[0].lead:
            bare = run.critic.spliced(prompt, [(lead, False), (f"{word}</", True)], truncated=True)
            return replace(bare, truncated=False)  # a form ends it there
        if said_in(own := await run.critic.reply(prompt)) == truth:
            return as_lesson(own)
        return run.critic.force(prompt, f"<verdict>{word}</verdict>")
