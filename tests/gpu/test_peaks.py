"""The memory estimate against real peaks, and what happens when memory really runs out.

Every prompt and every reply is as long as the `gpu` preset allows, and no two share a token.
"""

import random
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from test_parity import Update, errors
from tiny import save_random_model

from coevo_core.config.validation import merge
from coevo_core.memory.allocation import Budget, Device
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import base_weights
from coevo_core.recipe.assembly import assemble
from coevo_core.recipe.workloads import SideModels, workload_of
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.sampling.protocol import Decoding, Request
from coevo_core.sampling.reply import Reply
from coevo_core.training.grpo import RolloutTrainer
from coevo_core.training.rollouts import Reward, group_relative
from coevo_core.training.training_log import TrainingLog

LAST_TOKENS = 8  # the sampler writes only these, after a prompt of all the others


def is_large(folder):
    return sum(file.stat().st_size for file in folder.iterdir()) > 2e9


def tokens(rng, count):
    return tuple(rng.choices(range(10, 600), k=count))


def longest_rollouts(rng, count, longest, written):
    replies = [
        Reply(
            tokens(rng, longest - written),
            tokens(rng, written),
            (True,) * written,
            (-9.0,) * written,
        )
        for _ in range(count)
    ]
    return group_relative([replies], [*map(Reward, range(count))])


def train(models, settings, play):
    trainer = RolloutTrainer(
        models, settings.train_solver, play, TrainingLog(1, "solver"), Path("c"), 0
    )
    trainer.args.save_strategy = "no"
    trainer.train()


def peak():
    found = torch.cuda.max_memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return found


@pytest.mark.parametrize(
    ("method", "checkpointing", "rows", "storage"),
    [
        ("lora", True, 1, "bfloat16"),
        ("lora", True, 8, "bfloat16"),
        ("lora", False, 1, "bfloat16"),
        ("lora", True, 2, "float32"),
        ("lora", True, 1, "4bit"),
        ("full", True, 2, "bfloat16"),
    ],
)
def test_no_peak_exceeds_its_estimate(
    shape, device, method, checkpointing, rows, storage, record_property
):
    changes = {
        "tuning": {"method": method},
        "solver": {} if device == "cuda" else {"max_tokens": 16},
        "train_solver": {"batches": 2, "prompts": rows, "samples": 2, "prompts_per_update": None},
        "compute": {"device": device, "sampler": "transformers"},
    }
    changes["compute"] |= {"sample_batch": 4 * rows, "train_batch": rows}
    changes["compute"] |= {"gradient_checkpointing": checkpointing}
    recipe = configure(merge(preset_values("r_zero", "gpu"), changes))
    if device == "cpu":
        recipe.question_tokens = 16
    elif (method == "full" or storage == "float32") and is_large(shape):
        pytest.skip("this model is tuned fully on several cards, and is slow in float32")
    base, settings = BaseModel(str(shape), "random", "bfloat16"), recipe.settings
    if storage == "4bit":
        pytest.importorskip("bitsandbytes")
        base = replace(base, quantization=storage)
    else:
        base = replace(base, precision=storage)
    weights, rng = {"solver": base_weights(base)}, random.Random(0)
    policies, models = assemble(recipe, base, weights, Path(), trained="solver")
    work = workload_of(recipe, base, {}, "solver", models.longest_sequence, SideModels())
    measured = {}

    def play(batch):
        if batch and device == "cuda":  # AdamW's moments are there by now
            peak()
            prompts = [tokens(rng, work.longest - LAST_TOKENS) for _ in range(4 * rows)]
            requests = [Request(prompt, 1, LAST_TOKENS, 0) for prompt in prompts]
            policies["solver"].sampler.sample("solver", requests, Decoding(top_p=0.95), bool)
            measured["sampling"] = peak()
        return longest_rollouts(rng, 2 * rows, work.longest, settings.solver.max_tokens)

    train(models, settings, play)
    budget = Budget(work, settings.compute, Device(device, 0), vllm=False)
    estimated = {"sampling": budget.sampling(4 * rows), "training": budget.training(rows)}
    record_property("tokens_each", work.longest)
    record_property("estimated_gb", {k: round(v / 1e9, 2) for k, v in estimated.items()})
    if device == "cpu":
        pytest.skip("only CUDA reports its peak")
    measured["training"] = peak()
    record_property("measured_gb", {k: round(v / 1e9, 2) for k, v in measured.items()})
    for phase, size in measured.items():
        assert size < estimated[phase] < 1.6 * size, phase


def test_the_sizes_that_are_chosen_fit_the_card(shape, device, caplog, record_property):
    if device == "cpu" or not is_large(shape):
        pytest.skip("only a large model fills a card")
    changes = {"compute": {"sampler": "transformers"}, "train_solver": {"kl": 0, "batches": 1}}
    changes["train_solver"] |= {"prompts": 1, "samples": 32, "prompts_per_update": None}
    recipe = configure(merge(preset_values("r_zero", "gpu"), changes))
    base, settings = BaseModel(str(shape), "random", "bfloat16"), recipe.settings
    weights, rng = {"solver": base_weights(base)}, random.Random(0)
    policies, models = assemble(recipe, base, weights, Path(), trained="solver")
    sizes, longest = models.compute, models.longest_sequence

    def play(_):
        prompts = [tokens(rng, longest - LAST_TOKENS) for _ in range(sizes.sample_batch)]
        requests = [Request(prompt, 1, LAST_TOKENS, 0) for prompt in prompts]
        policies["solver"].sampler.sample("solver", requests, Decoding(top_p=0.95), bool)
        record_property("sampling_gb", round(peak() / 1e9, 1))
        return longest_rollouts(rng, sizes.train_batch, longest, settings.solver.max_tokens)

    peak()
    train(models, settings, play)
    record_property("training_gb", round(peak() / 1e9, 1))
    record_property("sizes", [sizes.sample_batch, sizes.train_batch, longest])
    assert "memory ran out" not in caplog.text


def test_running_out_of_memory_changes_no_gradient(tmp_path, device, caplog, record_property):
    if device == "cpu":
        pytest.skip("only CUDA's memory can be capped")
    save_random_model(tmp_path / "model", "qwen3", hidden_size=512, intermediate_size=32_768)
    roomy, cramped = (
        Update(tmp_path / "model", device, "lora", "float32", train_batch=12) for _ in range(2)
    )
    torch.cuda.empty_cache()
    idle = torch.cuda.memory_reserved()
    peak()
    expected = roomy.ours()
    cap = idle + 0.7 * (peak() - idle)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(cap / torch.cuda.mem_get_info()[1])
    try:
        found = errors(cramped.ours(), expected)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    record_property("errors", found)
    assert "memory" in caplog.text
    assert max(found.values()) < 1e-4
