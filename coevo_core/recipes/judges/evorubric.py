"""EvoRubric (arXiv 2605.29847): one model learns both to answer and to write rubrics.

answer  fixed score + 0.5 · remembered score + 0.5 · mean score by the rubrics that agree
rubric  the mean of its valid share, its untied share and its consensus

Consensus is the correlation of a rubric's scores with the other rubrics' mean. It rests on the
abstract and on summaries, and a frozen judge both checks and applies each criterion.
"""

from collections.abc import Sequence
from statistics import StatisticsError, correlation, fmean

from coevo_core.config.fields import Count, GroupSize, Section, Share, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Training
from coevo_core.judging.ratings import MIDDLE
from coevo_core.judging.rulings import Claim
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.judges import rule
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SMALL_UPDATE
from coevo_core.recipe.roles import Shared
from coevo_core.recipe.run import Run
from coevo_core.recipes.judges import rubrics
from coevo_core.recipes.judges.loop import BEFORE, Judged, JudgedSettings, between_checks, presets
from coevo_core.recipes.judges.rubrics import TIE, Marks, WithRubrics, rubric_scores, unread
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward

IS_VALID = "The standard is clear, and it is relevant to judging a reply to this task."


class Agreeing(Section):
    rubrics: GroupSize = setting(4, "written for each prompt", shown=True)
    consensus: Share = setting(0.2, "that a rubric must exceed to count", shown=True)
    criteria: Count = setting(10, "most that a prompt remembers", shown=True)


class EvoRubricSettings(JudgedSettings):
    writer: Role = setting(Role(max_tokens=512), "The solver's weights, which write rubrics.")
    reward: Agreeing = setting(Agreeing(), "Which rubrics count.")
    train_solver: Training = setting(
        Training(batches=100, prompts=32, samples=8, prompts_per_update=None),
        "GRPO on the answers and on the rubrics.",
    )


def consensus(own: Sequence[float], others: Sequence[Sequence[float]]) -> float:
    """It is 0 where the correlation is undefined."""
    try:
        return correlation(own, [*map(fmean, zip(*others, strict=True))])
    except StatisticsError:
        return 0.0


class EvoRubric(WithRubrics[EvoRubricSettings]):
    summary = "One model answers your prompts and writes the rubrics, and learns to do both."
    description = (
        "The model answers each prompt several times, and writes several lists of criteria for its "
        "answers. A judge model applies them. Lists that agree with each other are rewarded, and "
        "then count toward the answers' reward."
    )
    source = "arXiv 2605.29847"
    evidence = ON_A_TOY
    schema = EvoRubricSettings
    presets = presets(
        {
            "writer": {"max_tokens": 40},
            "reward": {"rubrics": 3},
            "train_solver": {**SMALL_UPDATE, "prompts": 2, "samples": 3},
        },
        {},
    )
    roles = {**Judged.roles, "writer": Shared()}
    phases = between_checks(
        Update(
            "solver",
            "practise",
            "pool",
            per="item",
            uses=["solver", "writer", "judge", BEFORE],
            replies=lambda s: (1 + s.train_solver.samples) * (3 + 3 * s.reward.rubrics),
        )
    )

    def longest_writer_prompt(self, question: str, reply: str) -> Prompt:
        replies = [reply] * self.settings.train_solver.samples
        return rubrics.writer_prompt(self.task.style, question, replies, [reply])

    async def scores(
        self, run: Run, question: PoolEntry, replies: Sequence[Reply]
    ) -> list[float | None]:
        own = self.fixed(question), self.learned(question)
        marks = await gather(self.marks(run, question, replies, one) for one in own)
        pairs = zip(*(rubric_scores(one.values(), len(replies)) for one in marks), strict=True)
        return [None if fixed is None else fixed + (old or 0) / 2 for fixed, old in pairs]

    async def practise(self, run: Run, question: PoolEntry) -> None:
        attempts = await run.attempt(question, self.settings.train_solver.samples)
        replies, own = [one.raw for one in attempts], self.settings.reward
        written = await run.writer.replies(self.writer_prompt_for(question, replies), own.rubrics)
        checked = await gather(self._checked(run, question, replies, one) for one in written)
        by_each = [
            [score or 0.0 for score in rubric_scores(useful.values(), len(replies))]
            for useful, _ in checked
        ]
        agreed = [consensus(one, by_each[:n] + by_each[n + 1 :]) for n, one in enumerate(by_each)]
        for reply, (_, shares), level in zip(written, checked, agreed, strict=True):
            run.reward(reply, fmean([*shares.values(), level]), **shares, consensus=level)
        counted = [one for one, level in zip(by_each, agreed, strict=True) if level > own.consensus]
        for number, score in enumerate(await self.scores(run, question, replies)):
            new = fmean([one[number] for one in counted] or [0]) / 2
            reward = Reward(score or 0.0, {"known": score or 0.0}).plus(new=new)
            run.reward(attempts[number], reward.unless(unread(score)))
        if counted:
            self._remember(run, question, checked[agreed.index(max(agreed))][0])

    async def _checked(
        self, run: Run, question: PoolEntry, replies: Sequence[Reply], written: Reply
    ) -> tuple[dict[str, Marks], dict[str, float]]:
        """Returns the marks of the useful criteria, and the shares that are valid and untied."""
        rubric, id_ = rubrics.read_rubric(written.text, self.fixed(question)), question.question_id
        shown = ({"Task": question.text, "Standard": one} for one in rubric)
        rulings = await gather(rule(run, Claim("standard", id_, IS_VALID, one)) for one in shown)
        valid = {c: rubric[c] for c, one in zip(rubric, rulings, strict=True) if one.value > MIDDLE}
        marks = await self.marks(run, question, replies, valid)
        useful, count = {c: m for c, m in marks.items() if m.spread >= TIE}, max(len(rubric), 1)
        return useful, {"valid": len(valid) / count, "untied": len(useful) / count}

    def _remember(self, run: Run, question: PoolEntry, best: dict[str, Marks]) -> None:
        old = {one: Marks(weight, ()) for one, weight in self.learned(question).items()}
        for one in (new := {one: marks for one, marks in best.items() if one not in old}):
            self.add(run, one, new[one], "agreed")
        for one, marks in [*(old | new).items()][: -self.settings.reward.criteria]:
            self.drop(run, one, marks, "oldest")
