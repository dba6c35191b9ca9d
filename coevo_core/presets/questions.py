"""The presets of R-Zero's relatives. Each schema's defaults are its paper's."""

from coevo_core.config.validation import Values
from coevo_core.presets.sizes import Presets

_STARTER: Values = {"source": "starter_problems", "limit": 24}
_SHORT: Values = {"max_tokens": 56}
_FIT: Values = {"learning_rate": 1e-4, "warmup_steps": 0, "temperature": 0.7}
_UPDATE: Values = {**_FIT, "batches": 1, "prompts_per_update": None}
_SMOKE: Values = {"given": _STARTER, "solver": _SHORT}
_JUDGED: Values = {
    **_SMOKE,
    "challenger": _SHORT,
    "judge": {"max_tokens": 6, "samples": 1},
    "train_solver": {**_UPDATE, "prompts": 8, "temperature": 1.0},
    "reward": {"attempts": 2, "quality": 0.5},
}
_SEEN: Values = {"eval": {"seen": ["starter_problems"]}, "given": {"source": "starter_problems"}}
_TEST_TIME: Values = {
    "model": {"name": "Qwen/Qwen2.5-Math-1.5B"},
    "eval": {"datasets": ["gsm8k"], "seen": ["math500"]},
}

TTCS_PRESETS: Presets = {
    "smoke": {
        **_SMOKE,
        **_SEEN,
        "challenger": _SHORT,
        "train_challenger": {**_UPDATE, "prompts": 2, "samples": 4},
        "generate": {"questions": 8, "temperature": 0.8},
        "vote": {"samples": 6, "temperature": 0.5, "max_abstentions": 0.5},
        "train_solver": {**_UPDATE, "prompts": 2, "samples": 6},
        "refill": {"oversample": 2, "tries": 2},
    },
    "paper": {**_TEST_TIME, "rounds": 15},
}
TTRL_PRESETS: Presets = {
    "smoke": {
        **_SMOKE,
        **_SEEN,
        "vote": {"samples": 8},
        "train_solver": {**_UPDATE, "prompts": 4, "samples": 6},
    },
    "paper": {**_TEST_TIME, "rounds": 10},
}
ADASTAR_PRESETS: Presets = {
    "smoke": {**_SMOKE, "train_solver": {**_FIT, "steps": 2, "examples": 3}},
    "paper": {"rounds": 20},
}
OPENSIR_PRESETS: Presets = {
    "smoke": {
        "challenger": {"max_tokens": 72},
        "solver": _SHORT,
        "train_solver": {**_UPDATE, "prompts": 2, "samples": 4},
        "reward": {"attempts": 4, "full_length": 56},
        "filter": {"groups": 0.5, "questions": 0.25, "first_pool": 1, "first_tries": 1},
    },
    "paper": {
        "rounds": 1,
        "model": {"name": "meta-llama/Llama-3.2-3B-Instruct"},
        "embeddings": {"model": "Linq-AI-Research/Linq-Embed-Mistral"},
    },
}
MAE_PRESETS: Presets = {"smoke": _JUDGED, "paper": {"model": {"name": "Qwen/Qwen2.5-3B-Instruct"}}}
SAGE_PRESETS: Presets = {
    "smoke": {**_JUDGED, "planner": {"max_tokens": 24}},
    "paper": {"rounds": 2, "model": {"name": "Qwen/Qwen2.5-7B"}},
}
SOCRATIC_ZERO_PRESETS: Presets = {
    "smoke": {
        **_SMOKE,
        "given": {**_STARTER, "limit": 4},
        "challenger": _SHORT,
        "teacher": {**_SHORT, "model": "HuggingFaceTB/SmolLM2-360M-Instruct", "temperature": 0.4},
        "train_challenger": {**_FIT, "steps": 1, "examples": 4},
        "train_solver": {**_FIT, "steps": 2, "examples": 2},
        "reward": {"attempts": 4, "variants": 3, "teacher_grades": False},
    },
    "paper": {
        "rounds": 5,
        "model": {"name": "Qwen/Qwen3-8B"},
        "teacher": {"model": "Qwen/Qwen3-235B-A22B", "server": "http://localhost:8000/v1"},
    },
}
