"""Mutual-Taught (arXiv 2506.06292): the reward model learns that the newer solver is the better.

DPO chooses the shortest reply above its group's mean. The new solver's replies are then labelled
better than the old one's, unless they score lower by the old scores' deviation or more.

The paper starts from a trained reward model. Below 60% of wins it stops, and we add no such labels.
"""

from collections.abc import Sequence
from itertools import compress
from statistics import fmean, pstdev

from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Map
from coevo_core.recipe.run import Run
from coevo_core.recipes.judges.loop import presets
from coevo_core.recipes.judges.reward_models import (
    QUICK,
    Ranked,
    RankedSettings,
    WithRewardModel,
    phases_with,
    prompts_of,
)
from coevo_core.scheduler import gather

LEAST_WINS = 0.6


def plausible(old: Sequence[float], new: Sequence[float]) -> list[bool]:
    spread = pstdev(old)
    return [after - before > -spread for before, after in zip(old, new, strict=True)]


class MutualTaught(WithRewardModel[RankedSettings]):
    summary = "A reward model ranks replies for DPO, and learns from the solver's progress."
    description = (
        "One copy of the model learns to score replies, and the other to prefer those that score "
        "well. The scorer then learns again, and takes the newer replies for the better ones."
    )
    source = "arXiv 2506.06292"
    evidence = ON_A_TOY
    schema = RankedSettings
    presets = presets(
        QUICK,
        {
            "rounds": 2,
            "model": {"name": "meta-llama/Meta-Llama-3-8B-Instruct"},
            "rank": {"prompts": 20000},
            "train_judge": {"examples": 512},
        },
        gpu={
            "model": {"name": "Qwen/Qwen3-4B-Instruct-2507"},
            "rank": {"prompts": 2000},
            "train_judge": {"examples": 32},
            "train_solver": {"examples": 32},
        },
    )
    phases = phases_with(
        Map(
            "newer",
            record=Ranked,
            uses=["solver", "judge", "rank.prompts", "ranked"],
            keeps=["taught"],
            count=prompts_of,
        )
    )

    def choice(self, texts: Sequence[str], scores: Sequence[float]) -> int:
        above = [n for n, score in enumerate(scores) if score > fmean(scores)]
        return min(above or [0], key=lambda n: len(texts[n]))

    async def newer(self, run: Run) -> list[Ranked]:
        """Sets a new reply against the old solver's, on each prompt that was ranked."""

        async def compared(row: Ranked) -> tuple[Ranked, float, float]:
            question = self.prompts[row.question_id]
            (text,) = await self.texts(run, question, 1)
            new, old = await gather(self.score(run, question, one) for one in (text, row.first))
            return Ranked(row.question_id, text, row.first, new - old), old, new

        rows = await gather(map(compared, self.tables.ranked))
        pairs = [pair for pair, _, _ in rows]
        kept: list[Ranked] = []
        if pairs and fmean(pair.gap > 0 for pair in pairs) >= LEAST_WINS:
            kept = [*compress(pairs, plausible([one[1] for one in rows], [one[2] for one in rows]))]
        self.tables.taught[:] = [*self.tables.ranked, *kept]
        return pairs
