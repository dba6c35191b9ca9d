"""ChARM (arXiv 2505.23923): a reward model with a margin for each pair, which labels its own data.

The margin is the untrained model's mean log-probability of the chosen reply less that of the
rejected one, within 0 and 1. The half of a ranking with the widest gaps teaches the next round.

It rests on the abstracts alone, and every formula is ours. Here DPO runs in every round.
"""

from statistics import fmean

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
)
from coevo_core.records import PoolEntry
from coevo_core.scheduler import gather


class Charm(WithRewardModel[RankedSettings]):
    summary = "A reward model learns from your pairs and its own surest ones, and then leads DPO."
    description = (
        "One copy of the model learns to score the better reply of each pair higher, and by more "
        "where the untrained model also prefers it. The other learns from its rankings, and the "
        "clearest of those join its next lessons."
    )
    source = "arXiv 2505.23923"
    evidence = ON_A_TOY
    schema = RankedSettings
    presets = presets(
        QUICK, {"model": {"name": "Qwen/Qwen2.5-7B-Instruct"}, "rank": {"samples": 4}}
    )
    phases = phases_with(
        Map(
            "widest",
            record=Ranked,
            uses=["reference", "ranked"],
            keeps=["taught"],
            replies=lambda _: 0,
        )
    )

    async def margin(self, run: Run, question: PoolEntry, pair: Ranked) -> float:
        prompt, texts = self.solver_prompt(question.text), (pair.chosen, pair.rejected)
        replies = (run.reference.force(prompt, text) for text in texts)
        chosen, rejected = map(fmean, await gather(map(run.reference.rescore, replies)))
        return min(max(chosen - rejected, 0.0), 1.0)

    def widest(self, run: Run) -> list[Ranked]:
        pairs = sorted(self.tables.ranked, key=lambda pair: -pair.gap)
        self.tables.taught.extend(kept := pairs[: (len(pairs) + 1) // 2])
        return kept
