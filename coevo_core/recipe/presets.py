"""What a preset means for every recipe, and the parts that the small presets have in common."""

from math import gcd

from coevo_core.config.curriculum import Generation
from coevo_core.config.parts import Rows
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Contrast, Imitation, Optimiser, Training
from coevo_core.config.validation import Values

Presets = dict[str, Values]

_SMALL: Values = {
    "model": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct"},
    "tuning": {"method": "lora"},
    "prompts": {"style": "examples"},
    "compute": {"sample_batch": 144, "gradient_checkpointing": True},
}
_LARGE: Values = {"model": {"name": "Qwen/Qwen3-4B-Base"}}
_ON_CUDA: Values = {"device": "cuda", "gradient_checkpointing": True}
_HELD_OUT_MATH: Values = {"validation": ["math_validation"], "samples": 8}

SIZES: Presets = {
    "smoke": {
        **_SMALL,
        "rounds": 1,
        "eval": {"limit": 8, "validation": [], "samples": 2},
    },
    "demo": {
        **_SMALL,
        "rounds": 2,
        "eval": {"limit": 32, "validation": [], "samples": 2},
    },
    "learn": {
        **_SMALL,
        "model": {"name": "HuggingFaceTB/SmolLM2-360M-Instruct"},
        "rounds": 1,
        "eval": {"limit": 120},
        "compute": {"sample_batch": 512, "train_batch": 16},
    },
    "gpu": {
        **_LARGE,
        "tuning": {"method": "lora", "rank": 32, "alpha": 64.0},
        "eval": {**_HELD_OUT_MATH, "datasets": ["math500", "gsm8k"]},
        "compute": _ON_CUDA,
    },
    "paper": {
        **_LARGE,
        "eval": {**_HELD_OUT_MATH, "datasets": ["r_zero"]},
        "compute": {**_ON_CUDA, "processes": 8},
    },
}
# LoRA moves far less in a step than full tuning does, so it needs a higher learning rate.
SMALL_FIT: Values = {"learning_rate": 1e-4, "warmup_steps": 0, "temperature": 0.7}
SMALL_UPDATE: Values = {**SMALL_FIT, "batches": 1, "prompts_per_update": None}
DECAYING: Values = {"learning_rate": 1e-3, "warmup_steps": 2, "schedule": "linear"}
SHORT: Values = {"max_tokens": 56}
STARTER: Values = {"given": {"source": "starter_problems", "limit": 24}, "solver": SHORT}
# Test-time training is scored on the very questions that it was given, and on others.
SEEN: Values = {"eval": {"seen": ["starter_problems"]}, "given": {"source": "starter_problems"}}
TEST_TIME: Values = {
    "model": {"name": "Qwen/Qwen2.5-Math-1.5B"},
    "eval": {"datasets": ["gsm8k"], "seen": ["math500"]},
}
SMALL_CODE: Values = {"solver": SHORT, "eval": {"datasets": ["code_problems"]}}
HUMAN_EVAL: Values = {"eval": {"datasets": ["openai/openai_humaneval"], "validation": []}}

SOLVER_TOKENS, OTHER_TOKENS = 2048, 1024
PROMPTS, PROMPTS_PER_UPDATE, QUESTIONS = 128, 32, 4000
LORA_RATE = 10  # times the paper's, because an adapter moves far less in a step


def for_one_gpu(paper: Settings) -> Values:
    """Returns the changes that cap the paper's lengths and batches, and suit its rates to LoRA."""
    changes: Values = {}
    for name, section in paper:
        if isinstance(section, Role):
            most = SOLVER_TOKENS if name == "solver" else OTHER_TOKENS
            changes[name] = {"max_tokens": min(section.max_tokens, most)}
        elif isinstance(section, Generation) and section.questions:
            changes[name] = {"questions": min(section.questions, QUESTIONS)}
        elif isinstance(section, Optimiser) and not isinstance(section, Contrast):  # it has no LoRA
            rate = float(f"{section.learning_rate * LORA_RATE:g}")
            changes[name] = {"learning_rate": rate, "top_p": 1.0}
        if isinstance(section, Training):
            changes[name]["prompts"] = prompts = min(section.prompts, PROMPTS)
            if per_update := section.prompts_per_update:
                per_update = gcd(min(per_update, PROMPTS_PER_UPDATE), prompts)
                changes[name]["prompts_per_update"] = per_update
    return changes


def for_smoke(defaults: Settings) -> Values:
    """Returns the changes that make a few minutes on a CPU of a recipe with no such preset."""
    changes: Values = {}
    for name, section in defaults:
        if isinstance(section, Role):
            changes[name] = {"max_tokens": min(section.max_tokens, SHORT["max_tokens"])}
        elif isinstance(section, Rows):
            changes[name] = {"limit": min(section.limit or 24, 24)}
        elif isinstance(section, Generation):
            changes[name] = {"questions": 16}
        elif isinstance(section, Training):
            changes[name] = {**SMALL_UPDATE, "prompts": 4, "samples": min(section.samples, 4)}
        elif isinstance(section, Imitation):
            changes[name] = {**SMALL_FIT, "steps": 2, "examples": 4}
    return changes
