"""Evolving-RL (arXiv 2605.10663): one model learns to write skills, and to play by them.

From one game it writes several skills, and each is played on the same other games. A skill earns
its rate of wins, at a fifth of the weight. A game is compared across the skills, on its own seed.

The paper keeps no library, and takes the games that are most alike. We keep each best skill, and
draw the seeds. Its writer also pays for entropy.
"""

from collections.abc import Sequence
from statistics import fmean

from coevo_core.config.fields import Count, Section, setting
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Shared
from coevo_core.recipe.run import Run
from coevo_core.recipes.agents.loop import (
    Episode,
    Item,
)
from coevo_core.recipes.agents.skills import (
    SkillSettings,
    WithSkills,
    pay,
    presets,
    skills_in,
    small,
    trial_of,
)
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward, population_advantages

WRITER_WEIGHT = 0.2


class Transfer(Section):
    games: Count = setting(4, "on which each skill is tried", shown=True)


class EvolvingSettings(SkillSettings):
    reward: Transfer = setting(Transfer(), "What a skill earns.")


class EvolvingRL(WithSkills[EvolvingSettings]):
    summary = "It learns to write skills that win other games, and to play by them."
    description = (
        "The model plays one game, and writes several skills from it. Each skill is tried on other "
        "games. The model is rewarded for the skills that win there, and for the wins themselves."
    )
    source = "arXiv 2605.10663"
    evidence = ON_A_TOY
    schema = EvolvingSettings
    presets = presets(
        small(reward={"games": 2}),
        {
            "model": {"name": "Qwen/Qwen2.5-7B-Instruct"},
            "store": {"shown": 1},
            "train_solver": {"clip_low": 0.1, "clip_high": 0.15},
        },
    )
    writer_role = Shared()
    phases = (
        Update(
            "solver",
            "batch",
            rule=population_advantages,
            replies=lambda own: own.environment.turns * own.reward.games,
        ),
    )

    async def group(self, run: Run, item: Item) -> Sequence[Episode]:
        first, seeds = await self.play(run, item, ()), self.items(run, self.settings.reward.games)
        replies = await run.writer.replies(
            self.reading([first], 1), self.settings.train_solver.samples
        )

        async def tried(reply: Reply) -> float:
            skill = [*map(trial_of, skills_in(reply, 1))]
            episodes = await gather(self.play(run, seed, skill) for seed in seeds if skill)
            for seed, episode in zip(seeds, episodes, strict=False):
                pay(run, episode, group=(run.group, seed))
            return fmean([one.success for one in episodes] or [0])

        rates = await gather(map(tried, replies))
        for reply, rate in zip(replies, rates, strict=True):
            run.reward(reply, Reward(rate, weight=WRITER_WEIGHT))
        best = skills_in(replies[rates.index(max(rates))], 1)
        return [first._replace(proposed=best * (max(rates) > fmean(rates)))]
