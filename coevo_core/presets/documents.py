"""The presets of the recipes with a corpus or a frozen judge. The defaults are the papers'."""

from coevo_core.config.validation import Values
from coevo_core.presets.sizes import Presets

_UPDATE: Values = {
    "batches": 1,
    "prompts_per_update": None,
    "learning_rate": 1e-4,
    "temperature": 0.7,
}
_JUDGE: Values = {"max_tokens": 2}
_READING: Values = {
    "corpus": {"passage_characters": 500},
    "challenger": {"max_tokens": 40, "passage_tokens": 128},
    "solver": {"max_tokens": 12},
    "eval": {"datasets": ["corpus_cloze"], "answers": "text", "metric": "f1"},
}
_SEARCHING: Values = {
    **_READING,
    "retrieval": {"results": 1},
    "tools": {"turns": 1, "result_tokens": 128},
    "eval": {**_READING["eval"], "context": "search"},
}
_OWN_TEXTS: Values = {"validation": [], "answers": "text"}

SPICE_PRESETS: Presets = {
    "smoke": {
        **_READING,
        "reward": {"questions": 4},
        "train_solver": {**_UPDATE, "prompts": 6, "samples": 4, "loss_tokens": 16},
    },
    "paper": {
        "rounds": 5,
        "corpus": {"passage_characters": 24_000},
        "challenger": {"passage_tokens": 5992},
    },
}
DR_ZERO_PRESETS: Presets = {
    "smoke": {
        **_SEARCHING,
        "challenger": {"max_tokens": 72, "passage_tokens": 128},
        "solver": {"max_tokens": 32},
        "reward": {"attempts": 3, "hops": [4, 1]},
        "filter": {"proposals": 2},
        "train_challenger": {**_UPDATE, "prompts": 8},
        "train_solver": {**_UPDATE, "prompts": 6, "samples": 4},
    },
    "learn": {
        **_SEARCHING,
        "model": {"name": "HuggingFaceTB/SmolLM2-360M-Instruct"},
        "corpus": {"passage_characters": 300},
        "challenger": {"max_tokens": 64, "passage_tokens": 96},
        "solver": {"max_tokens": 40},
        "tools": {"turns": 1, "result_tokens": 96},
        "reward": {"attempts": 3, "hops": [1], "partial": True},
        "filter": {"proposals": 1, "grounded": True},
        "train_challenger": {**_UPDATE, "prompts": 8},
        "train_solver": {
            **_UPDATE,
            "batches": 5,
            "prompts": 32,
            "samples": 5,
            "prompts_per_update": 8,
            "learning_rate": 3e-4,
        },
        "eval": {**_SEARCHING["eval"], "limit": 200, "samples": 0, "validation": []},
        "compute": {"train_batch": 4},
    },
    "paper": {
        "model": {"name": "Qwen/Qwen2.5-3B-Instruct"},
        "eval": {**_OWN_TEXTS, "datasets": ["corpus_cloze"], "context": "search"},
    },
}
INFUSER_PRESETS: Presets = {
    "smoke": {
        **_READING,
        "challenger": {"max_tokens": 56, "passage_tokens": 128},
        "reward": {"attempts": 4, "targets": 6},
        "train_challenger": {**_UPDATE, "prompts": 3, "samples": 4},
        "train_solver": {**_UPDATE, "prompts": 4, "samples": 4},
    },
    "paper": {"rounds": 20, "model": {"name": "Qwen/Qwen3-8B-Base"}},
}
DARC_PRESETS: Presets = {
    "smoke": {
        **_READING,
        "judge": _JUDGE,
        "reward": {"attempts": 4, "gate": 0.2},
        "vote": {"samples": 3},
        "train_challenger": {**_UPDATE, "prompts": 2, "samples": 3},
        "train_solver": {**_UPDATE, "prompts": 6, "samples": 4},
    },
    "paper": {"rounds": 1},
}
SCOPE_PRESETS: Presets = {
    "smoke": {
        **_SEARCHING,
        "challenger": {"max_tokens": 72, "passage_tokens": 128},
        "solver": {"max_tokens": 80},
        "judge": {"max_tokens": 48},
        "reward": {"attempts": 2, "gate": 0.2},
        "filter": {"proposals": 1, "attempts": 1, "low": 0.0, "high": 1.0},
        "train_challenger": {**_UPDATE, "prompts": 1, "samples": 4},
        "train_solver": {**_UPDATE, "prompts": 2, "samples": 3},
        "eval": {
            "datasets": ["rubric_tasks"],
            "metric": "rubric",
            "context": "search",
            "limit": 4,
            "samples": 0,
            "judge_tokens": 2,
        },
    },
    "paper": {
        "model": {"name": "Qwen/Qwen2.5-7B-Instruct"},
        "eval": {
            **_OWN_TEXTS,
            "datasets": ["rubric_tasks"],
            "metric": "rubric",
            "context": "search",
        },
    },
}
SEIF_PRESETS: Presets = {
    "smoke": {
        "challenger": {"max_tokens": 56},
        "solver": {"max_tokens": 40},
        "judge": _JUDGE,
        "reward": {"gate": 0.2},
        "train_challenger": {**_UPDATE, "prompts": 2, "samples": 4},
        "train_solver": {**_UPDATE, "prompts": 3, "samples": 4},
        "eval": {"datasets": ["instructions"]},
    },
    "paper": {
        "model": {"name": "Qwen/Qwen2.5-7B-Instruct"},
        "eval": {"datasets": ["google/IFEval"], "validation": [], "grading": "strict"},
        "judge": {"frozen_at": "previous"},
    },
    "gpu": {"judge": {"frozen_at": "start"}},
}
