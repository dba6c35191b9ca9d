"""Builds the table of `coevo plan`, with each stage to come, its samples and its memory."""

from collections.abc import Sequence
from typing import Any

from coevo_core.config.schema import Compute
from coevo_core.errors import InputError
from coevo_core.memory.allocation import Budget, gigabytes
from coevo_core.memory.workload import GB
from coevo_core.models.source import ModelNotFound
from coevo_core.progress import log
from coevo_core.recipe.base import Recipe
from flows.pipeline import Node
from flows.process.console import Row
from flows.run import memory, ranks
from flows.workspace import preflight

SIZES = ("worst_case_gb", "sample_batch", "train_batch", "vllm_memory")
COLUMNS = ("round", "stage", "accelerator", "samples", *SIZES)


def plan_rows(recipe: Recipe[Any], nodes: Sequence[Node]) -> list[Row]:
    budgets = _budgets(recipe, nodes) if any(node.stage.accelerator for node in nodes) else {}
    return [
        {
            "round": node.round,
            "stage": node.stage.name,
            "accelerator": node.stage.accelerator,
            "samples": node.stage.samples(recipe),
            **(_sizes(budgets[node.name]) if node.name in budgets else dict.fromkeys(SIZES)),
        }
        for node in nodes
        if not node.is_bookkeeping
    ]


def _budgets(recipe: Recipe[Any], nodes: Sequence[Node]) -> memory.Budgets:
    """Estimates each stage's memory, unless the model or the devices are out of reach."""
    try:
        preflight.check(recipe)
    except ModelNotFound:
        return {}
    compute = recipe.settings.compute
    if not compute.pool and _has_devices(compute):
        return memory.check_memory(recipe, nodes)
    plain, vllm = (gigabytes(memory.least_gpu(recipe, nodes, vllm)) for vllm in (False, True))
    with_vllm = "" if recipe.settings.model.quantization else f", or {vllm} to sample with vLLM"
    log.info(f"each GPU needs at least {plain}{with_vllm}")
    return {}


def _has_devices(compute: Compute) -> bool:
    try:
        ranks.devices(compute)
    except InputError as error:
        log.warning(f"this machine cannot run the plan: {error}")
        return False
    return True


def _sizes(budget: Budget) -> Row:
    chosen = budget.allocation()
    return {
        "worst_case_gb": round(budget.peak(chosen) / GB, 1),
        "sample_batch": None if budget.vllm else chosen.sample_batch,
        "train_batch": chosen.train_batch if budget.work.tuning else None,
        "vllm_memory": chosen.vllm_memory if budget.vllm else None,
    }
