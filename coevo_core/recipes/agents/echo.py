"""ECHO (arXiv 2601.06794): a critic diagnoses a game, and the player tries again with its advice.

The player earns its new score s. The critic earns ln((1 - s0 + 0.1) / (1 - s + 0.1)), where s0 is
the first score, so a gain near the top pays most.

It rests on the abstract and on summaries. Here the two train in turns.
"""

import math
from collections.abc import Mapping
from functools import cached_property

from coevo_core.config.fields import setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Training
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update, for_role
from coevo_core.recipe.roles import Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.agents.loop import (
    LONGEST_EPISODE,
    Agent,
    Item,
    filler,
)
from coevo_core.recipes.agents.skills import (
    pay,
    presets,
    skills_in,
    skills_prompt,
    trial_of,
)
from coevo_core.recipes.jobs.play import Play, PlaySettings
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward

SLACK = 0.1
DIAGNOSE = "It says what went wrong, and what to do on the next try."


class EchoSettings(PlaySettings):
    critic: Role = setting(Role(max_tokens=512), "It diagnoses a first game.")
    train_critic: Training = setting(PlaySettings().train_solver, "GRPO. A sample is a diagnosis.")


def gain(before: float, after: float) -> float:
    low, high = (min(max(score, 0), 1) for score in (before, after))
    return math.log((1 - low + SLACK) / (1 - high + SLACK))


class Echo(Agent[EchoSettings]):
    summary = "A critic learns to diagnose a game so that the player's next try goes better."
    description = (
        "One copy of the model plays a game, and another says what went wrong. The first plays "
        "again with that advice. The player is rewarded for its score, and the critic for the "
        "gain."
    )
    source = "arXiv 2601.06794"
    evidence = ON_A_TOY
    schema = EchoSettings
    presets = presets(
        {"critic": {"max_tokens": 24}, "train_critic": Play.presets["smoke"]["train_solver"]},
        {"model": {"name": "Qwen/Qwen3-4B-Instruct-2507"}},
    )
    needs = ("games",)
    phases = tuple(
        Update(
            role,
            for_role(role, "retry"),
            "items",
            per="item",
            replies=lambda s: s.environment.turns * s.train_solver.samples,
        )
        for role in ("critic", "solver")
    )

    @cached_property
    def roles(self) -> Mapping[str, Source]:  # type: ignore[override]
        return {"solver": Trained(turns=self.turns), "critic": Trained()}

    def critic_prompt(self, episode: str = filler(LONGEST_EPISODE)) -> Prompt:
        return skills_prompt(self.task.style, [episode], 1, DIAGNOSE)

    async def retry(self, role: str, run: Run, item: Item) -> None:
        first = await self.play(run, item)
        prompt = self.critic_prompt(f"{first.told}\nIts score was {first.reward.value:g}.")
        replies = await run.critic.replies(prompt, self.training(role).samples)
        advice = ([*map(trial_of, skills_in(reply, 1))] for reply in replies)
        episodes = await gather(self.play(run, item, own) for own in advice)
        for reply, again in zip(replies, episodes, strict=True):
            pay(run, again)
            earned = Reward(gain(first.reward.value, again.reward.value))
            run.reward(reply, earned.unless(first.reward.problem or again.reward.problem))
