"""EvolveR (arXiv 2510.16079): the player distils principles from its games, and keeps the useful.

A game earns its score + 0.1 if every move can be read. A principle scores (wins + 1) / (uses + 2),
and every tenth batch drops those below 0.3.

The paper's model searches for principles and documents, and merges by embeddings and by asking.
"""

from collections.abc import Sequence

from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.roles import Shared
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import (
    LESSON,
    SKILL,
    likeness,
)
from coevo_core.recipes.agents.loop import (
    Episode,
    Item,
)
from coevo_core.recipes.agents.skills import (
    GUIDING,
    WARNING,
    SkillSettings,
    WithSkills,
    pay,
    presets,
    small,
)
from coevo_core.scheduler import gather

FORMAT, DISTILLED, ALIKE, EVERY, LEAST_SCORE = 0.1, 4, 0.85, 10, 0.3


class EvolveR(WithSkills[SkillSettings]):
    summary = "The player writes principles from its own games, and keeps those that help."
    description = (
        "The model reads some of its own games, and writes a principle from each. It plays with "
        "the closest principles in its prompt, learns from the scores, and forgets those that "
        "seldom win."
    )
    source = "arXiv 2510.16079"
    evidence = ON_A_TOY
    schema = SkillSettings
    presets = presets(
        small(),
        {
            "model": {"name": "Qwen/Qwen2.5-3B-Instruct"},
            "store": {"shown": 3},
            "train_solver": {"prompts": 128, "kl": 0.001},
        },
    )
    writer_role = Shared()

    async def group(self, run: Run, item: Item) -> Sequence[Episode]:
        episodes = await gather(
            self.play(run, item) for _ in range(self.settings.train_solver.samples)
        )
        for one in episodes:
            is_tidy = all(self.task.read(reply) and not reply.truncated for reply in one.replies)
            pay(run, one, one.reward.plus(format=FORMAT * is_tidy))
        return episodes

    async def reflect(self, run: Run, groups: Sequence[Sequence[Episode]]) -> None:
        read = [one for group in groups for one in group[::DISTILLED] if one.reward.weight]
        aims = [GUIDING if one.success >= 1 else WARNING for one in read]
        found = await gather(
            self.written(run.writer, [one], 1, aim) for one, aim in zip(read, aims, strict=True)
        )
        for episode, texts in zip(read, found, strict=True):
            for text in texts:
                if all(likeness(text, known.text) < ALIKE for known in self.store):
                    self.store.add(
                        SKILL if episode.success >= 1 else LESSON, text, **episode.origin
                    )
        if self.step(run) % EVERY == 0:
            self.store.forget(LEAST_SCORE)
