"""GRPO on whole games: a group is several games from one seed, and each earns its final score.

Every move of a game gets the game's advantage. The environment's words are never trained on.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from coevo_core.config.fields import Text, setting
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Training
from coevo_core.config.validation import Values
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SMALL_UPDATE
from coevo_core.recipe.roles import Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.task.environment import TRAINING_SEEDS, Environment

_SETS: Values = {"datasets": [Environment.test_set], "validation": [Environment.validation_set]}
_SHORT_MOVES: Values = {"solver": {"max_tokens": 12}}


class PlaySettings(Settings):
    task: Text | None = setting("environment", "see `coevo recipes`", shown=True)
    solver: Role = setting(Role(max_tokens=512), "The player. Its limit is for one move.")
    train_solver: Training = setting(
        Training(batches=50, prompts=16, samples=8, prompts_per_update=None, clip_high=0.2),
        "GRPO. A prompt is a seed, and a sample is a whole game.",
    )


class Play(Recipe[PlaySettings]):
    summary = "The solver plays whole games in your environment, and learns from their scores."
    description = (
        "The model plays several games from the same start, and learns to prefer the moves of "
        "the games that ended with the higher scores."
    )
    source = "arXiv 2402.03300"
    evidence = "reached the level of random play in one small run on a CPU"
    schema = PlaySettings
    task: Environment
    presets = {
        "smoke": {
            **_SHORT_MOVES,
            "train_solver": {**SMALL_UPDATE, "prompts": 2, "samples": 4, "temperature": 1.0},
            "eval": _SETS,
        },
        "learn": {
            **_SHORT_MOVES,
            "model": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct"},
            "train_solver": {"batches": 12, "prompts": 4, "learning_rate": 2e-4, "kl": 0.0},
            "eval": {**_SETS, "limit": 100, "samples": 1},
        },
        "paper": {
            "model": {"name": "Qwen/Qwen2.5-1.5B-Instruct"},
            "eval": {**_SETS, "limit": 200, "samples": 4},
        },
    }
    needs = ("games",)
    phases = (
        Update("solver", "practise", over="seeds", replies=lambda own: own.environment.turns),
    )

    @cached_property
    def roles(self) -> Mapping[str, Source]:  # type: ignore[override]
        own = getattr(self.settings, Environment.section, None)  # any other task is refused later
        return {"solver": Trained(turns=own.turns if own else 1)}

    def seeds(self, run: Run, count: int) -> list[int]:
        return run.rng.sample(TRAINING_SEEDS, count)

    async def practise(self, run: Run, seed: int) -> None:
        played = await self.task.play(seed, lambda game: run.solver.reply(self.solver_prompt(game)))
        if played.replies:
            run.reward(played.replies, replace(played.reward, question_id=f"seed-{seed}"))
