"""Estimates the memory of each stage of a run, so that one which cannot fit never starts."""

from collections.abc import Iterator, Sequence
from typing import Any

from coevo_core.errors import blaming
from coevo_core.memory.allocation import Budget, Device, budget, gigabytes
from coevo_core.memory.workload import Workload
from coevo_core.models.hardware import choose_device, choose_precision, memory_of
from coevo_core.models.source import unpinned
from coevo_core.prompting import Prompter
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.lengths import longest_sequence
from coevo_core.recipe.traits import apart, in_round, speaking_roles
from coevo_core.recipe.workloads import side_models_of, workload_of
from coevo_core.records import RUBRIC
from flows.pipeline import Node
from flows.run import ranks
from flows.workspace import preflight
from tasks.evaluate import EVALUATE
from tasks.files import BASE_MODEL
from tasks.pin_model import PIN_MODEL
from tasks.stage import read_base

Budgets = dict[str, Budget]  # by the node's name


def check_memory(recipe: Recipe[Any], nodes: Sequence[Node]) -> Budgets:
    """Returns a budget for each node that loads a model, and refuses one that does not fit."""
    compute = recipe.settings.compute
    kind = choose_device(compute.device)
    if compute.processes > 1 and any(node.stage.trains for node in nodes):
        ranks.devices(compute)
    device, found = Device(kind, memory_of(kind)), {}
    precision = choose_precision(recipe.settings.model.precision, kind)
    for node, workload in workloads(recipe, nodes, precision):
        with blaming(f"round {node.round} {node.stage.name}"):
            found[node.name] = budget(workload, compute, device)
    return found


def least_gpu(recipe: Recipe[Any], nodes: Sequence[Node], vllm: bool = False) -> float:
    """Returns the memory of the smallest GPU that could run the nodes."""
    precision = recipe.settings.model.precision.replace("auto", "bfloat16")
    ways = (
        Budget(workload, recipe.settings.compute, Device("cuda", 0), vllm)
        for _, workload in workloads(recipe, nodes, precision)
    )
    return max((way.least for way in ways), default=0)


def summary(budgets: Budgets) -> str:
    name, largest = max(budgets.items(), key=lambda pair: pair[1].least)
    return (
        f"{name} needs the most memory: at least {gigabytes(largest.least)} "
        f"of {gigabytes(largest.device.memory)}"
    )


def workloads(
    recipe: Recipe[Any], nodes: Sequence[Node], precision: str
) -> Iterator[tuple[Node, Workload]]:
    """The pinned model and precision count, unless the nodes pin them anew."""
    settings, pinned = recipe.settings, BASE_MODEL.path(0)
    is_pinned = pinned.exists() and all(node.stage.name != PIN_MODEL.name for node in nodes)
    base = read_base(pinned) if is_pinned else unpinned(settings.model, precision)
    prompter, start = Prompter.of(base, settings.prompts), "lora" if base.adapter else "base"
    speaking = speaking_roles(recipe)
    lengths = {role: longest_sequence(recipe, role, prompter, ()) for role in speaking}
    eval_judge = settings.eval.judge if RUBRIC in preflight.held_out_kinds(recipe) else None
    for node in nodes:
        stage = node.stage
        kinds = {
            role: settings.tuning.method if folder and folder.paths(node.round) else start
            for role, folder in stage.weights.items()
        }
        if not (kinds and stage.accelerator):
            continue
        trained = next((role for role in node.weights if role in speaking), None)
        roles = [role for role in stage.roles if not apart(recipe, role)]
        beside = side_models_of(recipe, stage.params)
        beside = beside.with_judge(eval_judge if stage.name == EVALUATE.name else None)
        longest = max(lengths[role] for role in roles or kinds)
        yield node, workload_of(in_round(recipe, node.round), base, kinds, trained, longest, beside)
