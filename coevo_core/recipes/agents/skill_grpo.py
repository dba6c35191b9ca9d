"""Skill-augmented GRPO (arXiv 2512.17102): a function earns again when the next task reuses it.

A rollout solves one question with no library, and a like one with the functions that it has just
written. With outcomes r1 and r2, and u for a reuse, they earn r1 + r1·r2·u and r2 + r2·u. A reply
with no program costs 1, and each place has its own mean taken away.

It rests on the abstract and on summaries. The paper starts with SFT on an expert's episodes.
"""

from dataclasses import replace

from coevo_core.config.fields import Text, setting
from coevo_core.config.training import Training
from coevo_core.grading.code_blocks import read_program
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SMALL_UPDATE, STARTER
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import (
    Entry,
    likeness,
)
from coevo_core.recipes.agents.functions import WithFunctions, called_in, functions_in
from coevo_core.recipes.agents.loop import (
    Episode,
    StoreSettings,
)
from coevo_core.recipes.on_pool import GivenSettings
from coevo_core.records import PoolEntry
from coevo_core.task.maths import with_printed_answer
from coevo_core.training.rollouts import centred


class ChainSettings(GivenSettings, StoreSettings):
    task: Text | None = setting("maths", "see `coevo recipes`", shown=True)
    train_solver: Training = setting(
        Training(batches=50, prompts=32, samples=8, prompts_per_update=None, kl=0), "GRPO on both."
    )


def chained(first: float, second: float, is_reused: bool) -> tuple[float, float]:
    bonus = float(second >= 1 and is_reused)
    return first + bonus * (first >= 1), second + bonus


class SkillGrpo(WithFunctions[ChainSettings]):
    summary = "It solves by writing functions, and earns more when the next question reuses one."
    description = (
        "The model answers with a program, whose functions it can call on a second, similar "
        "question. It is rewarded for right answers, and again when a function serves both."
    )
    source = "arXiv 2512.17102"
    evidence = ON_A_TOY
    schema = ChainSettings
    presets = {
        "smoke": {
            **STARTER,
            "store": {"shown": 2},
            "train_solver": {**SMALL_UPDATE, "prompts": 2, "samples": 4},
        },
        "paper": {"model": {"name": "Qwen/Qwen2.5-32B-Instruct"}},
        "gpu": {"model": {"name": "Qwen/Qwen3-4B-Instruct-2507"}},
    }
    needs = ("labels", "arithmetic", "sandbox")
    phases = (Update("solver", "batch", rule=centred, replies=lambda _: 2),)

    async def batch(self, run: Run) -> None:
        own, pool = self.settings.train_solver, self.tables.pool

        def with_nearest(one: PoolEntry) -> tuple[PoolEntry, PoolEntry]:
            others = run.rng.sample(pool, min(len(pool), 256))
            return one, max(others, key=lambda o: (o.text != one.text, likeness(one.text, o.text)))

        chains = [*map(with_nearest, run.draw("pool", own.prompts))]
        for question, functions in await run.each(self._chain, chains, own.samples):
            for function in functions:
                self.publish(function, question)
        self.store.trim(self.settings.store.size)

    async def _chain(
        self, run: Run, pair: tuple[PoolEntry, PoolEntry]
    ) -> tuple[PoolEntry, list[Entry]]:
        """Returns the functions that served both questions."""
        first, program, has_run = await self._solve(run, pair[0], [])
        saved = functions_in(program) if has_run else []
        second, later, _ = await self._solve(run, pair[1], saved)
        reused = called_in(later, saved)
        values = chained(first.reward.value, second.reward.value, bool(reused))
        for place, (one, value, code) in enumerate(
            zip((first, second), values, (program, later), strict=True)
        ):
            run.reward(
                one.replies, replace(one.reward, value=value - (not code)), (run.group, place)
            )
        return pair[0], reused * (first.success == second.success == 1)

    async def _solve(
        self, run: Run, question: PoolEntry, saved: list[Entry]
    ) -> tuple[Episode, str, bool]:
        reply = await run.solver.reply(self.advised(self.task.prompt(question.text), saved))
        result = await with_printed_answer(
            self.task, reply, "".join(f"{o.text}\n\n" for o in saved)
        )
        check = replace(await self.task.check(question, result), question_id=question.question_id)
        episode = Episode(question.text, [result.text], [reply], check)
        return episode, read_program(reply.text) or "", result.text != reply.text
