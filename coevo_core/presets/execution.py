"""The presets of the recipes with tools and code. Each schema's defaults are its paper's."""

from coevo_core.config.validation import Values, merge
from coevo_core.presets.r_zero import R_ZERO_PRESETS
from coevo_core.presets.sizes import Presets

_UPDATE: Values = {"batches": 1, "prompts_per_update": None, "learning_rate": 1e-4}
_SHORT: Values = {"max_tokens": 56}
_SMALL_CODE: Values = {"solver": _SHORT, "eval": {"datasets": ["code_problems"]}}
_STARTER: Values = {**_SMALL_CODE, "given": {"source": "starter_code"}}
_HUMAN_EVAL: Values = {"eval": {"datasets": ["openai/openai_humaneval"], "validation": []}}
_LEARN: Values = {
    "model": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct"},
    "eval": {
        "limit": None,
        "samples": 0,
        "metric": "accuracy",
        "validation": [],
        "datasets": ["tool_requests"],
    },
}
_PRACTICE: Values = {
    "prompts": 16,
    "samples": 6,
    "prompts_per_update": 4,
    "learning_rate": 5e-4,
    "kl": 0.0,
}

AGENT0_PRESETS: Presets = {
    "smoke": merge(R_ZERO_PRESETS["smoke"], {"tools": {"turns": 1, "result_tokens": 24}}),
    "learn": merge(
        merge(R_ZERO_PRESETS["learn"], _LEARN),
        {
            "solver": {"max_tokens": 64},
            "tools": {"turns": 1, "result_tokens": 24},
            "train_solver": {**_PRACTICE, "temperature": 1.0},
            "filter": {"low": 0.5},
            "eval": {"datasets": ["word_problems"]},
        },
    ),
    "paper": {"model": {"name": "Qwen/Qwen3-8B-Base"}},
}
TOOL_R0_PRESETS: Presets = {
    "smoke": {
        "challenger": {"max_tokens": 128},
        "solver": {"max_tokens": 56},
        "judge": {"max_tokens": 6},
        "reward": {"attempts": 2},
        "train_challenger": {**_UPDATE, "prompts": 2, "temperature": 0.7},
        "generate": {"questions": 12},
        "vote": {"samples": 2, "least": 1},
        "train_solver": {**_UPDATE, "prompts": 2},
        "eval": {"datasets": ["tool_requests"]},
    },
    "learn": {
        **_LEARN,
        "challenger": {"max_tokens": 88},
        "solver": {"max_tokens": 96},
        "judge": {"max_tokens": 2},
        "reward": {"attempts": 2},
        "train_challenger": {**_UPDATE, "prompts": 4, "temperature": 0.7, "kl": 0.0},
        "generate": {"questions": 320, "temperature": 0.7},
        "vote": {"samples": 2, "least": 1},
        "filter": {"grounded": True},
        "train_solver": {**_PRACTICE, "batches": 4},
    },
    "paper": {
        "rounds": 5,
        "model": {"name": "Qwen/Qwen2.5-1.5B-Instruct"},
        "eval": {"datasets": ["tool_requests"], "validation": []},
    },
}
ABSOLUTE_ZERO_PRESETS: Presets = {
    "smoke": {
        **_SMALL_CODE,
        "challenger": _SHORT,
        "reward": {"attempts": 4},
        "filter": {"first": 0, "examples": 1, "inputs": 2},
        "train_solver": {**_UPDATE, "prompts": 4, "temperature": 0.7},
    },
    "paper": {**_HUMAN_EVAL, "rounds": 5, "model": {"name": "Qwen/Qwen2.5-Coder-7B"}},
}
CURE_PRESETS: Presets = {
    "smoke": {
        **_STARTER,
        "tester": {"max_tokens": 32},
        "reward": {"seconds": 5.0},
        "train_solver": {**_UPDATE, "prompts": 4, "samples": 4, "temperature": 0.7},
    },
    "paper": {**_HUMAN_EVAL, "rounds": 1, "model": {"name": "Qwen/Qwen2.5-7B-Instruct"}},
}
_DUEL: Values = {**_UPDATE, "prompts": 2, "samples": 3, "temperature": 0.7}
CODE_A1_PRESETS: Presets = {
    "smoke": {
        **_STARTER,
        "challenger": {"max_tokens": 40},
        "reward": {"tests": 2},
        "train_challenger": _DUEL,
        "train_solver": {**_DUEL, "prompts": 4, "samples": 4},
    },
    "paper": {
        **_HUMAN_EVAL,
        "rounds": 19,
        "model": {"name": "Qwen/Qwen2.5-Coder-1.5B-Instruct"},
        "train_challenger": {"batches": 6},
        "train_solver": {"batches": 6},
    },
}
