"""SkillRL (arXiv 2602.08234): a teacher turns games into skills, which the player reads under GRPO.

The first batch gives skills from its wins and lessons from its losses. Every fifth adds up to three
more, if any type of game is won under 40% of the time. Games are of one type if they open alike.

The paper also has SFT, and reads validation games. We read only training games.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import (
    LESSON,
    SKILL,
    Entry,
)
from coevo_core.recipes.agents.loop import (
    Episode,
)
from coevo_core.recipes.agents.skills import (
    GUIDING,
    WARNING,
    TaughtSettings,
    WithSkills,
    presets,
    small,
)

EVERY, WEAK, MOST_NEW = 5, 0.4, 3


def type_of(episode: Episode) -> str:
    return re.sub(r"\d+", "0", episode.opening)


def needs_skills(rates: Iterable[float]) -> bool:
    return any(rate < WEAK for rate in rates)


class SkillRL(WithSkills[TaughtSettings]):
    summary = "A teacher writes skills from the player's games, and the player trains with them."
    description = (
        "A teacher model reads won and lost games, and writes short skills. The player reads the "
        "closest of those in its prompt, and learns from its games' scores. Where it keeps losing, "
        "the teacher writes more."
    )
    source = "arXiv 2602.08234"
    evidence = ON_A_TOY
    schema = TaughtSettings
    presets = presets(
        small(), {"model": {"name": "Qwen/Qwen2.5-7B-Instruct"}, "store": {"shown": 11}}
    )

    async def reflect(self, run: Run, groups: Sequence[Sequence[Episode]]) -> None:
        scored = [one for group in groups for one in group if one.reward.weight]
        run.rng.shuffle(scored)
        types = defaultdict(list)
        for one in scored:
            types[type_of(one)].append(one.success)
        wins, losses = ([one for one in scored if (one.success >= 1) == side] for side in (1, 0))
        if not self.store.rows:
            await self.learn(run, wins, SKILL, GUIDING)
            await self.learn(run, losses, LESSON, WARNING)
        elif self.step(run) % EVERY == 0 and needs_skills(map(fmean, types.values())):
            weak = [one for one in losses if fmean(types[type_of(one)]) < WEAK]
            await self.learn(run, weak, SKILL, GUIDING)

    async def learn(
        self, run: Run, episodes: Sequence[Episode], kind: str, aim: str
    ) -> list[Entry]:
        texts = await self.written(run.writer, episodes, MOST_NEW, aim)
        return [self.store.add(kind, text, **episodes[0].origin) for text in texts]
