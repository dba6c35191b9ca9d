"""Self-braking tuning (arXiv 2505.14604): SFT on its own right replies, cut where they run on.

    overthinking = 0.9 (1 - the first step with the answer / the steps) + 0.1 the share of doubts

A reply that scores 0.2 or more is cut. A little of the rest stays as context with no loss, and a
sentence that decides to stop leads to its conclusion. We find the answer by matching its text.
"""

import re
from collections.abc import Sequence
from typing import Literal

from coevo_core.config.fields import Section, Share, setting
from coevo_core.config.training import Imitation
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_FIT, ImitatingSettings, OnPool, presets
from coevo_core.records import PoolEntry
from coevo_core.training.rollouts import Reward

BRAKE, MASKED_RANGE = "I have the answer, so I will stop here.", 0.05
_DOUBTS = re.compile(
    r"\b(wait|however|but|hmm|alternatively|actually|maybe|perhaps|let me (check|verify|see)|"
    r"double.check|on second thought|hold on|not sure|another way|just to be sure)\b",
    re.IGNORECASE,
)


class Braking(Section):
    cut: Literal["exact", "dynamic"] = setting("dynamic", "or exact, after a second solution")
    threshold: Share = setting(0.2, "of overthinking, from which a reply is cut", shown=True)


class SelfBrakingSettings(ImitatingSettings):
    practice: Braking = setting(Braking(), "Where a reply is cut.")
    train_solver: Imitation = setting(
        Imitation(steps=500, examples=64, learning_rate=5e-5), "SFT on the cut replies."
    )


def overthinking(steps: Sequence[str], first: int) -> float:
    """`first` counts the steps up to the first that has the answer."""
    text = "".join(steps)
    doubts = sum(len(found[0].split()) for found in _DOUBTS.finditer(text))
    return 0.9 * (1 - first / len(steps)) + 0.1 * doubts / max(len(text.split()), 1)


def braked(steps: Sequence[str], solved: Sequence[int], own: Braking) -> tuple[int, int]:
    """Counts the steps that train, and those and the masked ones together."""
    if own.cut == "exact":
        kept = solved[:2][-1]
        return kept, min(kept + 1, len(steps))
    scores = {n: overthinking(steps[:n], solved[0]) for n in range(solved[0], len(steps) + 1)}
    kept = next((n for n in scores if scores[n] >= own.threshold), len(steps))
    passing = (n for n in scores if n >= kept and scores[n] > own.threshold + MASKED_RANGE)
    return kept, next(passing, len(steps))


def shortened(text: str, answer: str, own: Braking) -> list[tuple[str, bool]]:
    """Returns the texts of the lesson, each with whether it trains."""
    thinking, mark, after = text.rpartition("</think>")
    steps = re.findall(r"(?s).+?(?:\n\n+|\Z)", thinking or after)
    conclusion = f"\n{mark}{after}" if thinking else f" {steps.pop()}"
    pattern = re.compile(rf"(?<![\w.]){re.escape(answer)}(?!\w|\.\d)")
    solved = [number for number, step in enumerate(steps, 1) if pattern.search(step)]
    if not solved or overthinking(steps, solved[0]) < own.threshold:
        return [(text, True)]
    kept, shown = braked(steps, solved, own)
    trained, masked = "".join(steps[:kept]), "".join(steps[kept:shown])
    return [(trained, True), (masked, False), (BRAKE + conclusion, True)]


class SelfBraking(OnPool[SelfBrakingSettings]):
    summary = "It imitates its own right replies, cut short where they went on past the answer."
    description = (
        "A model that reasons often goes on checking long after it has the answer. Its right "
        "replies are cut soon after that point, and it learns to stop there by itself."
    )
    source = "arXiv 2505.14604"
    evidence = ON_A_TOY
    schema = SelfBrakingSettings
    presets = presets(
        {"train_solver": QUICK_FIT},
        {
            "rounds": 1,
            "model": {"name": "deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B"},
            "solver": {"max_tokens": 16_384},
        },
        gpu={"solver": {"max_tokens": 8192}},
    )
    also_needs = ("reasoning",)
    shortens = True
    phases = (
        Update("solver", "practise", "pool", uses=["practice"], replies=lambda s: s.vote.samples),
    )

    async def practise(self, run: Run, question: PoolEntry) -> None:
        drafts = await self.drafts(run, question, 2)
        for reply in [reply for reply, check in drafts.pairs if check.is_right][:1]:
            parts = shortened(reply.text, self.task.read(reply) or "", self.settings.practice)
            lesson = run.solver.spliced(self.solver_prompt(question.text), parts)
            run.reward(
                lesson, Reward(1.0, {"cut": float(len(parts) > 1)}, label=drafts.question.label)
            )
