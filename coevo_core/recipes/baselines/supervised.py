"""GRPO, SFT and DPO on the user's own rows, which show what labels or a checker would buy."""

from coevo_core.config.fields import setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Imitation, Preference, Training
from coevo_core.config.validation import Values
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SHORT, SMALL_FIT, SMALL_UPDATE, STARTER, Presets
from coevo_core.recipe.supervised import by_check, by_imitation, by_preference

_SMALL: Values = {"given": {"source": "starter_problems"}, "solver": {"max_tokens": 96}}
_LARGE: Values = {"model": {"name": "Qwen/Qwen3-4B-Instruct-2507"}, "rounds": 2}


def _presets(smoke: Values, learn: Values) -> Presets:
    return {
        "smoke": {**STARTER, "solver": SHORT, "train_solver": smoke},
        "learn": {**_SMALL, "train_solver": learn},
        "paper": _LARGE,
    }


class _Rows(Settings):
    given: Given = setting(Given(source="gsm8k_train"), "Your rows.")
    solver: Role = setting(Role(max_tokens=1024), "The only role.")


class GRPOSettings(_Rows):
    train_solver: Training = setting(
        Training(batches=50, prompts=32, samples=8, prompts_per_update=None),
        "GRPO on the task's check.",
    )


class SFTSettings(_Rows):
    train_solver: Imitation = setting(  # type: ignore[assignment]
        Imitation(steps=150, examples=16, learning_rate=1e-5, warmup_steps=10), "SFT on the rows."
    )


class DPOSettings(_Rows):
    train_solver: Preference = setting(  # type: ignore[assignment]
        Preference(steps=100, examples=16, warmup_steps=10), "DPO on the pairs."
    )


class GRPO(Recipe[GRPOSettings]):
    summary = "A baseline: GRPO on your rows, scored against their answers or by your checker."
    description = (
        "The model answers each given question several times, and is moved toward the replies "
        "that score higher."
    )
    source = "arXiv 2402.03300"
    evidence = ON_A_TOY
    schema = GRPOSettings
    presets = _presets(
        {**SMALL_UPDATE, "prompts": 12, "samples": 6},
        {**SMALL_UPDATE, "batches": 12, "prompts": 8, "prompts_per_update": 4, "kl": 0.0}
        | {"learning_rate": 3e-4, "temperature": 1.0},
    )
    needs = ("checker", "labels")
    phases = (Update("solver", by_check, over="pool"),)


class SFT(Recipe[SFTSettings]):
    summary = "A labelled baseline: SFT on your rows."
    description = "The model learns to imitate the right reply to each given question."
    source = "TRL's SFTTrainer"
    evidence = ON_A_TOY
    schema = SFTSettings
    presets = _presets(
        {**SMALL_FIT, "steps": 2, "examples": 4},
        {**SMALL_FIT, "steps": 60, "examples": 8, "learning_rate": 3e-4},
    )
    needs = ("replies", "labels")
    phases = (Update("solver", by_imitation, over="pool"),)


class DPO(Recipe[DPOSettings]):
    summary = "A labelled baseline: DPO on your pairs, or on your answers against its own mistakes."
    description = (
        "For each given question the model sees a wanted and an unwanted reply, and learns to "
        "prefer the first."
    )
    source = "arXiv 2305.18290"
    evidence = ON_A_TOY
    schema = DPOSettings
    presets = _presets(
        {**SMALL_FIT, "steps": 2, "examples": 4},
        {**SMALL_FIT, "steps": 30, "examples": 8, "learning_rate": 5e-5},
    )
    needs = ("checker", "replies", "labels")
    phases = (Update("solver", by_preference, over="pool", replies=lambda settings: 2),)
