"""GEPA (arXiv 2507.19457), through its own package: it reflects on a few episodes, and mutates.

It has OPRO's budget of episodes, and its window as the set that chooses among the candidates.
"""

from collections.abc import Mapping
from functools import partial
from itertools import count
from typing import Any, cast

from coevo_core import scheduler
from coevo_core.grading.thinking import after_thinking
from coevo_core.progress import log
from coevo_core.prompting import Prompt
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import PROMPT, Entry
from coevo_core.recipes.agents.frozen import Trial
from coevo_core.recipes.agents.loop import (
    Episode,
    Item,
)
from coevo_core.recipes.agents.opro import Opro
from coevo_core.scheduler import batched

PART = "instruction"


class _Adapter:
    """Lets GEPA, which does not await, play episodes and ask the writer."""

    propose_new_texts = None

    def __init__(self, recipe: "Gepa", run: Run, seed: int) -> None:
        self._recipe, self._run, self._seeds = recipe, run, count(seed)
        self.episodes: list[Episode] = []
        self.error: Exception | None = None

    def entry(self, candidate: Mapping[str, str]) -> Entry:
        return self._recipe.store.add(PROMPT, candidate[PART].strip(), "a mutation by GEPA")

    def evaluate(
        self, batch: list[Item], candidate: dict[str, str], capture_traces: bool = False
    ) -> Any:
        from gepa.core.adapter import EvaluationBatch

        if self.error:
            raise self.error
        work = self._recipe.tried(self._run, batch, self.entry(candidate))
        self.episodes += (own := scheduler.run(work, next(self._seeds)))
        return EvaluationBatch([one.turns for one in own], [one.success for one in own], own)

    def make_reflective_dataset(
        self, candidate: Any, eval_batch: Any, components_to_update: Any
    ) -> Any:
        return {PART: [{"Episode": one.told} for one in eval_batch.trajectories]}

    def reflect(self, prompt: Any) -> str:
        """GEPA passes over an error here, so it is kept, and raised at the next episode."""
        work = self._recipe.writer(self._run).reply(Prompt("", prompt))
        try:
            return after_thinking(scheduler.run(work, next(self._seeds)).text)
        except Exception as error:
            self.error = error
            raise

    def log(self, message: str) -> None:
        log.debug(message)


class Gepa(Opro):
    summary = "It evolves the prompt by GEPA's reflection, at the same cost as `opro`."
    description = (
        "No weights change. A model reads a few episodes and rewrites the instruction. Rewrites "
        "that do better are kept, with any that is best on some question, and are rewritten in "
        "turn."
    )
    source = "arXiv 2507.19457"
    extra = "gepa"

    async def evolve(self, run: Run) -> list[Trial]:
        from gepa.api import optimize

        own, start, seed = self.settings.search, {PART: self.first.text}, run.rng.getrandbits(31)
        window, adapter = self.items(run, own.window), _Adapter(self, run, seed)
        search = partial(
            optimize,
            start,
            trainset=[*self.items(run, own.episodes)],
            valset=[*window],
            adapter=cast(Any, adapter),
            reflection_lm=adapter.reflect,
            max_metric_calls=own.episodes,
            logger=adapter,
            seed=seed,
        )
        # It runs as a batch's work, where the episodes' own loop is at rest.
        result: Any = await batched(lambda _: [search()], None)
        if adapter.error:
            raise adapter.error
        self.keep(adapter.entry(result.best_candidate))
        return [*map(Trial.of, adapter.episodes)]
