"""ASRR (arXiv 2505.15400): a group pays for length only once it is accurate enough.

    reward = right - w clip((length - the shortest right length) / window, 0, 1)

Here w rises from 0 to a half as the group's accuracy goes from `shorten_from` to 1. The term is in
training/length_rewards.py, so any recipe can add it. Our window is a twelfth of the token limit.
"""

from coevo_core.config.fields import setting
from coevo_core.config.training import Training
from coevo_core.config.validation import Values
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import DECAYING
from coevo_core.recipes.on_pool import QUICK_UPDATE, OnPool, PoolSettings, draws, presets

_LEARN: Values = {
    **DECAYING,
    "learning_rate": 8e-4,
    "temperature": 0.9,
    "batches": 32,
    "prompts": 8,
    "samples": 6,
    "prompts_per_update": 4,
    "kl": 0.0,
    "shorten_from": 0.2,
    "shorten_weight": 1.4,
    "shorten_window": 40,
}


class ASRRSettings(PoolSettings):
    train_solver: Training = setting(
        Training(batches=100, prompts=128, samples=8, learning_rate=5e-7, kl=0, shorten="asrr"),
        "GRPO, with a price on length where the group is right.",
    )


class ASRR(OnPool[ASRRSettings]):
    summary = "It learns to answer in fewer tokens, but only on the questions that it gets right."
    description = (
        "The model is rewarded for right answers. Where its tries at a question are right, the "
        "longer ones lose a part of that reward, so hard questions keep their room to think."
    )
    source = "arXiv 2505.15400"
    evidence = "used 8% to 41% fewer tokens on MAWPS with three seeds, and lost no clear accuracy"
    schema = ASRRSettings
    presets = presets(
        {"train_solver": {**QUICK_UPDATE, "shorten_from": 0.5}},
        {
            "rounds": 1,
            "model": {"name": "deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B"},
            "solver": {"max_tokens": 24_000},
            "train_solver": {"shorten_window": 2048},
        },
        learn={
            "given": {"source": "starter_problems"},
            "solver": {"max_tokens": 80},
            "vote": {"labels": True, "samples": 6},  # by its own votes a small model got worse
            "train_solver": _LEARN,
        },
        gpu={"solver": {"max_tokens": 8192}, "train_solver": {"shorten_window": None}},
    )
    phases = (Update("solver", "reinforce", "pool", per="item", replies=draws),)
