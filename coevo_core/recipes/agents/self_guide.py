"""Self-Guide (arXiv 2604.03098): the player rates its progress at each move, and earns for that.

A game earns its score + λ · 0.1 · (positive ratings - negative ones). λ rises from 0 to 1 between
40% and 50% of the run, and falls back between 70% and 80%.

It rests on the abstract and on summaries. Our rating is a reply of its own, of one line.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from statistics import fmean

from coevo_core.config.fields import setting
from coevo_core.config.roles import Role
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Shared, Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.agents.loop import (
    Agent,
    Item,
)
from coevo_core.recipes.agents.skills import (
    pay,
    presets,
)
from coevo_core.recipes.jobs.play import PlaySettings
from coevo_core.sampling.reply import Reply

LABELS = {"positive": 0.1, "neutral": 0.0, "negative": -0.1}
ASSESS = "Say how the game is going, in one line. Start with positive, neutral or negative."


class GuidedSettings(PlaySettings):
    guide: Role = setting(Role(max_tokens=64), "The solver's weights, which rate its progress.")


def strength(percent: float) -> float:
    return min(max(min(percent - 40, 80 - percent) / 10, 0), 1)


def label_in(reply: Reply) -> float:
    """A missing label counts as neutral."""
    found = re.search("|".join(LABELS), after_thinking(reply.text).casefold())
    return LABELS[found[0]] if found else 0.0


class SelfGuide(Agent[GuidedSettings]):
    summary = "The player rates its own progress before each move, and earns a little for that."
    description = (
        "Before each move the model says how the game is going, and then moves with that in view. "
        "It learns from the game's score, and in the middle of the run also from its own ratings."
    )
    source = "arXiv 2604.03098"
    evidence = ON_A_TOY
    schema = GuidedSettings
    presets = presets({"guide": {"max_tokens": 6}}, {"model": {"name": "Qwen/Qwen3-1.7B"}})
    needs = ("games",)
    answer_uses = ("guide",)
    phases = (
        Update(
            "solver",
            "practise",
            "items",
            uses=["rounds"],
            replies=lambda s: 2 * s.environment.turns,
        ),
    )

    @cached_property
    def roles(self) -> Mapping[str, Source]:  # type: ignore[override]
        return {"solver": Trained(turns=self.turns), "guide": Shared(turns=self.turns)}

    def guide_prompt(self, question: str) -> Prompt:
        form = Blank("Progress:", ("\n",)) if self.task.style == "examples" else Blank()
        return Prompt(ASSESS, question, form=(form,))

    async def act(self, run: Run, prompt: Prompt) -> Reply:
        rating = await run.guide.reply(self.guide_prompt(prompt.user))
        system = f"{prompt.system}\n\n{after_thinking(rating.text).strip()}"
        return (await run.solver.reply(replace(prompt, system=system))).after(rating)

    async def answer(self, run: Run, prompt: Prompt) -> Reply:
        return await self.act(run, prompt)

    async def practise(self, run: Run, item: Item) -> None:
        """The part `praise` shows whether it calls its lost games good."""
        episode, batches = await self.play(run, item), self.settings.train_solver.batches
        done = ((self.round - 1) * batches + run.batch) / (self.settings.rounds * batches)
        if ratings := [rating for move in episode.replies for rating in move.earlier]:
            labels = [*map(label_in, ratings)]
            reward = episode.reward.plus(progress=strength(100 * done) * sum(labels))
            run.reward(ratings, reward, praise=fmean(label > 0 for label in labels))
            pay(run, episode, reward)
