"""DR Tulu's evolving rubrics (arXiv 2511.19399): the judge adds criteria that tell replies apart.

A reply earns 0.6 · its rubric score + 0.2 if it ends with an answer. A prompt then loses the added
criteria on which all replies tie, and keeps those with the widest spread. The paper's solver also
searches and cites, and earns for that.
"""

from collections.abc import Container, Mapping, Sequence

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.training import Training
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import DECAYING, SMALL_UPDATE
from coevo_core.recipe.run import Run
from coevo_core.recipes.judges import rubrics
from coevo_core.recipes.judges.loop import BEFORE, JudgedSettings, between_checks, presets
from coevo_core.recipes.judges.rubrics import TIE, Marks, WithRubrics, rubric_scores, unread
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import Reward

RUBRIC, FORMAT = 0.6, 0.2


class Keeping(Section):
    criteria: Count = setting(5, "most added criteria that a prompt keeps", shown=True)


class DrTuluSettings(JudgedSettings):
    reward: Keeping = setting(Keeping(), "How the criteria change.")
    train_solver: Training = setting(
        Training(
            batches=100,
            prompts=32,
            samples=8,
            prompts_per_update=None,
            learning_rate=5e-7,
            kl=0.001,
            clip_high=0.2,
        ),
        "GRPO on the rubrics.",
    )


class DrTulu(WithRubrics[DrTuluSettings]):
    summary = "A judge scores your prompts' replies, by criteria that it keeps rewriting."
    description = (
        "The model answers each prompt several times. A judge model writes criteria that tell the "
        "better replies from the worse, and the model is rewarded for meeting those and yours. A "
        "criterion is dropped once it no longer tells replies apart."
    )
    source = "arXiv 2511.19399"
    evidence = ON_A_TOY
    schema = DrTuluSettings
    presets = presets(
        {"train_solver": {**SMALL_UPDATE, "prompts": 2, "samples": 3}},
        {"model": {"name": "Qwen/Qwen3-8B"}},
        learn={
            "solver": {"max_tokens": 96},
            "judge": {"max_tokens": 256},
            "anchor": {"max_tokens": 256},
            "train_solver": {**DECAYING, "learning_rate": 5e-4, "batches": 12, "prompts": 6},
        },
    )
    phases = between_checks(
        Update(
            "solver",
            "practise",
            "pool",
            per="item",
            uses=["solver", "judge", BEFORE],
            replies=lambda s: 1 + s.train_solver.samples * (3 + s.reward.criteria),
        )
    )

    def longest_judge_prompt(self, question: str, reply: str) -> Prompt:
        replies = [reply] * self.settings.train_solver.samples
        return rubrics.writer_prompt(self.task.style, question, replies, [reply])

    async def scores(
        self, run: Run, question: PoolEntry, replies: Sequence[Reply]
    ) -> list[float | None]:
        rubric = self.learned(question) | self.fixed(question)
        marks = await self.marks(run, question, replies, rubric)
        return rubric_scores(marks.values(), len(replies))

    async def practise(self, run: Run, question: PoolEntry) -> None:
        attempts = await run.attempt(question, self.settings.train_solver.samples)
        replies, fixed, old = (
            [a.raw for a in attempts],
            self.fixed(question),
            self.learned(question),
        )
        written = await run.judge.reply(self.writer_prompt_for(question, replies))
        new = rubrics.read_rubric(written.text, fixed | old)
        marks = await self.marks(run, question, replies, fixed | old | new)
        for one, score in zip(attempts, rubric_scores(marks.values(), len(replies)), strict=True):
            parts = {"rubric": score or 0.0, "format": float(bool(one.answer) > one.truncated)}
            value = RUBRIC * parts["rubric"] + FORMAT * parts["format"]
            run.reward(one, Reward(value, parts).unless(unread(score)))
        self._sift(run, {one: marks[one] for one in old | new}, new)

    def _sift(self, run: Run, marks: Mapping[str, Marks], new: Container[str]) -> None:
        for rank, one in enumerate(sorted(marks, key=lambda one: -marks[one].spread)):
            if marks[one].spread < TIE:
                self.drop(run, one, marks[one], "all_tied" if marks[one].read else "not_judged")
            elif rank >= self.settings.reward.criteria:
                self.drop(run, one, marks[one], "outranked")
            elif one in new:
                self.add(run, one, marks[one], "separates")
