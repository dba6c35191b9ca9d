"""C2-Evo (arXiv 2507.16518): a problem grows until the solver finds it hard, and then it trains.

It rests on the abstract alone. A problem that is too easy moves to a scene with more objects, one
that is too hard waits, and rounds of SFT and of GRPO take turns. The paper extends the diagram
itself, and joins its questions into longer ones.
"""

from functools import cached_property
from statistics import fmean

from coevo_core.config.fields import GroupSize, Section, Share, setting
from coevo_core.images.geometry import draw_question, questions_on
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.run import Run
from coevo_core.recipes.vision.loop import presets
from coevo_core.recipes.vision.on_scenes import QUICK, OnScenes, SceneSettings, oracle_of, scene_of
from coevo_core.records import PoolEntry


class Success(Section):
    samples: GroupSize = setting(10, "attempts that tell how hard a problem is", shown=True)
    low: Share = setting(0.3, "least success", shown=True)
    high: Share = setting(0.8, "most success", shown=True)


class C2EvoSettings(SceneSettings):
    filter: Success = setting(Success(), "The solver trains on problems with success in this band.")


class C2Evo(OnScenes[C2EvoSettings]):
    summary = "A question moves to ever fuller scenes until it is hard; SFT and GRPO take turns."
    description = (
        "True answers are computed from the geometry of each image. A kind of question that the "
        "model finds easy is asked again on a scene with more objects. It trains on those that it "
        "gets right only some of the time."
    )
    source = "arXiv 2507.16518"
    evidence = ON_A_TOY
    schema = C2EvoSettings
    presets = presets({"rounds": 4}, smoke={**QUICK, "filter": {"samples": 6, "low": 0.1}})
    phases = (
        Update(
            "solver",
            "grow",
            "pool",
            per="item",
            uses=["filter", "train_solver_grpo"],
            replies=lambda s: 2 * s.filter.samples,
        ),
    )

    @property
    def imitates(self) -> bool:  # type: ignore[override]
        return self.round % 2 == 1

    async def grow(self, run: Run, entry: PoolEntry, category: str | None = None) -> None:
        oracle, band = oracle_of(entry), self.settings.filter
        category = category or run.rng.choice(sorted({one.category for one in oracle}))
        question = self.posed(run, entry, draw_question(oracle, category, run.rng))
        attempts = await run.attempt(question, band.samples)
        checks = [self.task.match(one.answer, question.label) for one in attempts]
        success = fmean(check.value for check in checks)
        reason = (
            "below_band" if success < band.low else "above_band" if success > band.high else None
        )
        if not run.decide(question, reason, vote=run.success(attempts, success, question.label)):
            if success > band.high and (fuller := self._fuller(entry, category)):
                await self.grow(run, run.rng.choice(fuller), category)
        elif self.imitates:
            self.teach(run, question)
        else:
            for attempt, check in zip(attempts, checks, strict=True):
                run.reward(attempt, check)

    def _fuller(self, entry: PoolEntry, category: str) -> list[PoolEntry]:
        """Lists the scenes with the fewest more objects, on which that can be asked."""
        sizes = self._by_size.get(category, {})
        more = [size for size in sizes if size > len(scene_of(entry))]
        return sizes[min(more)] if more else []

    @cached_property
    def _by_size(self) -> dict[str, dict[int, list[PoolEntry]]]:
        found: dict[str, dict[int, list[PoolEntry]]] = {}
        for entry in self.tables.pool:
            scene = scene_of(entry)
            for category in {one.category for one in questions_on(scene)}:
                found.setdefault(category, {}).setdefault(len(scene), []).append(entry)
        return found
