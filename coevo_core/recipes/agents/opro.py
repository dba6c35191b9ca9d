"""ATLAS's optimiser (arXiv 2510.15949), after OPRO: a model rewrites the prompt from its scores.

Each version plays the round's window of questions, and scores 100 times its mean success. The
task's own prompt stays beneath it, so no rewrite can break the layout.

It rests on the abstract. The paper uses each rewrite untested, and we keep the best on the window.
"""

from collections.abc import Sequence
from statistics import fmean

from coevo_core.config.fields import Count, Section, setting
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import (
    PROMPT,
    Entry,
)
from coevo_core.recipes.agents.frozen import (
    GivenFrozenSettings,
    Trial,
    WithoutWeights,
    evolving,
    presets,
)
from coevo_core.recipes.agents.loop import (
    LONGEST_EPISODE,
    Episode,
    Item,
    filler,
)
from coevo_core.scheduler import gather

LONGEST_PROMPT, VERSIONS = 2000, 8  # characters, and the earlier versions that the writer reads
REWRITE = (
    "You improve the instruction that a model reads before its tasks. Study the earlier ones with "
    "their scores out of 100, and the failures of the best. Write a new instruction that would "
    "score higher on other tasks of this kind, and quote no task or answer."
)


class Searching(Section):
    episodes: Count = setting(1000, "that a round may play, which is its cost", shown=True)
    window: Count = setting(50, "questions or games that score an instruction", shown=True)


class PromptSettings(GivenFrozenSettings):
    search: Searching = setting(Searching(), "How the instruction is sought.")


class Opro(WithoutWeights[PromptSettings]):
    summary = "It evolves the prompt of a model that cannot train, on any task with a checker."
    description = (
        "No weights change. A model reads earlier instructions with their scores and some "
        "failures, and writes a new one. Each is tried on the same questions, and the best is "
        "kept."
    )
    source = "arXiv 2510.15949"
    evidence = ON_A_TOY
    schema = PromptSettings
    presets = presets(
        {"search": {"episodes": 12, "window": 4}},
        {
            "search": {"episodes": 240, "window": 24},
            "solver": {"max_tokens": 512},
            "writer": {"max_tokens": 512},
        },
    )
    phases = evolving(lambda own: own.search.episodes)

    def retrieve(self, opening: str) -> Sequence[Entry]:
        return [*self.store]

    def advised(self, prompt: Prompt, entries: Sequence[Entry]) -> Prompt:
        return prompt.instructed("".join(one.text for one in entries))

    def longest_solver_prompt(self, question: str) -> Prompt:
        """It also leaves room for the solver to write."""
        room = LONGEST_PROMPT + self.settings.store.episodes * LONGEST_EPISODE
        return self.task.prompt(question).instructed(filler(room))

    @property
    def first(self) -> Entry:
        """It is the instruction in use, which at the start is none."""
        return next(iter(self.store), None) or self.store.add(PROMPT, "", "the task's own prompt")

    async def evolve(self, run: Run) -> list[Trial]:
        own, best = self.settings.search, self.first
        window = self.items(run, own.window)
        tried = {best.entry_id: await self.tried(run, window, best)}

        def score(entry: Entry) -> float:
            return 100 * fmean(one.success for one in tried[entry.entry_id])

        for _ in range(own.episodes // len(window) - 1):
            versions = sorted((one for one in self.store.rows if one.entry_id in tried), key=score)
            shown = [
                f"Score {score(one):.0f}: {one.text or '(no instruction)'}" for one in versions
            ]
            if not (failures := [one.told for one in tried[best.entry_id] if one.success < 1]):
                break
            failures = run.rng.sample(failures, min(len(failures), self.settings.store.episodes))
            text = await self.tagged(
                run, REWRITE, "\n\n".join([*failures, *shown[-VERSIONS:]]), "instruction"
            )
            if 0 < len(text) <= LONGEST_PROMPT:
                new = self.store.add(PROMPT, text, f"a rewrite of {best.entry_id}")
                tried[new.entry_id] = tried.get(new.entry_id) or await self.tried(run, window, new)
                best = max(best, new, key=score)
        self.keep(best)
        return [Trial.of(one) for episodes in tried.values() for one in episodes]

    async def tried(self, run: Run, items: Sequence[Item], entry: Entry) -> list[Episode]:
        self.credit(episodes := await gather(self.play(run, item, [entry]) for item in items))
        return episodes

    def keep(self, best: Entry) -> None:
        for entry in [one for one in self.store if one.entry_id != best.entry_id]:
            self.store.drop(entry, "outscored")
        self.store.change(best, dropped=None)
