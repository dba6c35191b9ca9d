"""Pre-storage validation (arXiv 2606.08755): a new skill is tried on its game before it is kept.

Half of a group plays with the known skills, and half also with the new one. Its utility is the
difference of their mean rewards, which is also its writer's advantage. It is stored above 0.

It rests on the abstract alone. We forget by EvolveR's score, and do not rank by likelihood.
"""

from collections.abc import Sequence
from statistics import fmean

from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.roles import Shared
from coevo_core.recipe.run import Run
from coevo_core.recipes.agents.evolver import LEAST_SCORE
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
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward


class SkillValidation(WithSkills[SkillSettings]):
    summary = "The player writes a skill, tries it at once, and keeps it only if it helped."
    description = (
        "The model plays a game, writes a skill from that, and plays the same game again with it. "
        "The skill is kept if the games went better, and the model learns both to play and to "
        "write."
    )
    source = "arXiv 2606.08755"
    evidence = ON_A_TOY
    schema = SkillSettings
    presets = presets(small(), {"model": {"name": "Qwen/Qwen3-4B-Instruct-2507"}})
    writer_role = Shared()

    async def group(self, run: Run, item: Item) -> Sequence[Episode]:
        half = max(self.settings.train_solver.samples // 2, 1)
        base = await gather(self.play(run, item) for _ in range(half))
        reply = await run.writer.reply(self.reading(base, 1))
        new = [trial_of(text) for text in skills_in(reply, 1)]
        tried = await gather(self.play(run, item, [*base[0].used, *new]) for _ in range(half))
        for number, episodes in enumerate((base, tried)):
            for episode in episodes:
                pay(run, episode, group=(run.group, number))
        before, after = (fmean(one.reward.value for one in own) for own in (base, tried))
        utility = (after - before) * bool(new) * all(one.reward.weight for one in (*base, *tried))
        run.reward(reply, Reward(utility, by_token=[utility] * len(reply.tokens)))
        kept = [one._replace(proposed=[e.text for e in new if utility > 0]) for one in base[:1]]
        return [*kept, *base[1:], *(one._replace(used=base[0].used) for one in tried)]

    async def reflect(self, run: Run, groups: Sequence[Sequence[Episode]]) -> None:
        await super().reflect(run, groups)
        self.store.forget(LEAST_SCORE)
