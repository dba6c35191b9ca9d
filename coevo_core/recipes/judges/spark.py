"""SPARK (arXiv 2509.22624): one model solves, and reuses its replies to judge and to revise.

At most half of a batch's questions give a task of each kind. The paper queues those for steps of
their own, and its judge sees only final answers. Here they join the batch, with the whole replies.
"""

from collections.abc import Sequence
from itertools import accumulate

from coevo_core.config.fields import setting
from coevo_core.config.training import Training
from coevo_core.judging.preferences import FIRST, Pair, pair_prompt
from coevo_core.judging.rulings import WORDS, answer_claim
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Shared, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.judges.critics import BRIEF, CriticSettings, WithCritic, agreeing
from coevo_core.recipes.on_pool import QUICK_UPDATE, Drafts, draws, presets
from coevo_core.recipes.revision.loop import REVIEW
from coevo_core.records import PoolEntry
from coevo_core.scheduler import gather

PAIRED = 0.7  # the share of the mixed groups whose judging task is a pair


class SparkSettings(CriticSettings):
    train_solver: Training = setting(
        Training(batches=100, prompts=64, samples=8, prompts_per_update=None, kl=0.001),
        "GRPO on solving, judging and revising.",
    )


def queued(wanting: Sequence[tuple[bool, bool]]) -> list[tuple[bool, ...]]:
    """Admits the first tasks of each kind. A batch's questions come in a random order."""
    most = max(len(wanting) // 2, 1)
    kinds = [
        [wants and count <= most for wants, count in zip(kind, accumulate(kind), strict=True)]
        for kind in zip(*wanting, strict=True)
    ]
    return [*zip(*kinds, strict=True)]


class Spark(WithCritic[SparkSettings]):
    summary = "One model learns to solve, to judge its own replies and to revise the wrong ones."
    description = (
        "The model is rewarded for right answers. Its replies then become new tasks: to say "
        "whether one is right, to pick the better of two, and to correct a wrong one."
    )
    source = "arXiv 2509.22624"
    evidence = ON_A_TOY
    schema = SparkSettings
    presets = presets(
        {**BRIEF, "train_solver": QUICK_UPDATE},
        {"model": {"name": "Qwen/Qwen2.5-7B-Instruct"}, "train_solver": {"learning_rate": 5e-7}},
    )
    roles = {"solver": Trained(turns=2), "critic": Shared(turns=2)}
    phases = (Update("solver", "practise", "pool", per="item", replies=lambda s: 2 * draws(s)),)

    async def trust(self, run: Run, question: str, text: str) -> float:
        return await self.chance(run, answer_claim("", question, text))

    async def practise(self, run: Run, question: PoolEntry) -> None:
        drafts = await self.drafts(run, question, self.settings.train_solver.samples)
        for reply, check in drafts.pairs:
            run.reward(reply, check)
        right, wrong = (
            [reply.text for reply, check in drafts.pairs if check.weight and check.is_right == side]
            for side in (True, False)
        )
        is_known = bool(drafts.question.label) and drafts.agreement >= 0.5
        wanted = (is_known and bool(right + wrong), is_known and bool(wrong))
        judges, revises = await run.barrier(queued, wanted)
        await gather(
            [self._judge(run, question, right, wrong) for _ in range(judges)]
            + [self._revise(run, drafts, run.rng.choice(wrong)) for _ in range(revises)]
        )

    async def _judge(
        self, run: Run, question: PoolEntry, right: list[str], wrong: list[str]
    ) -> None:
        shown = [run.rng.choice(texts) for texts in (right, wrong) if texts]
        run.rng.shuffle(shown)
        prompt, words = self.asking(answer_claim("", question.text, shown[0])), WORDS
        if right and wrong and run.rng.random() < PAIRED:
            prompt, words = pair_prompt(self.task.style, Pair(question.text, *shown)), FIRST
        for verdict in await run.critic.replies(prompt, self.settings.train_solver.samples):
            run.reward(verdict, agreeing(verdict, shown[0] in right, words))

    async def _revise(self, run: Run, drafts: Drafts, wrong: str) -> None:
        """Half of the time it sees only its answer."""
        answer = next(one.answer for one in drafts.attempts if one.text == wrong)
        shown = f"My answer is {answer}." if answer and run.rng.random() < 0.5 else wrong
        prompt = self.solver_prompt(drafts.question.text).followed(shown, REVIEW)
        for reply in await run.solver.replies(prompt, self.settings.train_solver.samples):
            run.reward(reply, await self.task.check(drafts.question, reply), (run.group, "revised"))
