"""Merges trained weights: those that all started from, plus a weighted sum of their changes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from peft.utils import merge_utils
from torch import Tensor

from coevo_core.config.parts import Merging
from coevo_core.config.schema import Tuning
from coevo_core.errors import InputError
from coevo_core.models.loading import (
    TRAINED_ADAPTER,
    LanguageModel,
    add_frozen_adapter,
    load_backbone,
    load_trainee,
    save_trainee,
)
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import Weights, base_weights, follow_umask

MEAN = Merging()
Parts = Sequence[tuple[Weights, float]]


@torch.no_grad()
def merge(
    base: BaseModel,
    parents: Sequence[Weights],
    shares: Sequence[float],
    tuning: Tuning,
    folder: Path,
    how: Merging = MEAN,
    seed: int = 0,
) -> None:
    """Saves the merged weights as a trained role's, without a card.

    The shares are used as given, so those that add up to 1 give a weighted mean. An adapter keeps
    the rank and alpha of `tuning`, and is the nearest one of that rank to the sum.
    """
    if len(shares) != len(parents) or not all(map(math.isfinite, shares)):
        raise InputError(f"a merge of {len(parents)} parents needs a finite share for each")
    start = base_weights(base)
    parts = [part for part in zip(parents, shares, strict=True) if part[0] != start]
    if other := {parent.kind for parent, _ in parts} - {tuning.method}:
        raise InputError(f"tuning.method is {tuning.method}, so {other.pop()} weights cannot merge")
    model = load_trainee(base.unquantized(), start, tuning, "cpu", seed=0)
    torch.manual_seed(seed)
    if tuning.method == "lora":
        _add_adapters(model, base, parts, how)
    elif how.method == "mean":
        _add_models(model, base, parts)
    elif parts:
        _add_pruned(model, base, parts, how)
    save_trainee(model, folder)
    follow_umask(folder)


def _add_models(model: LanguageModel, base: BaseModel, parts: Parts) -> None:
    """Adds one parent at a time, tensor by tensor. Its file is mapped into memory, not copied."""
    for weight in model.parameters():
        weight.mul_(1 - math.fsum(share for _, share in parts))
    for parent, share in parts:
        theirs = dict(load_backbone(base, parent, "cpu", "float32").named_parameters())
        for name, weight in model.named_parameters():
            weight.add_(theirs.pop(name), alpha=share)


def _add_pruned(model: LanguageModel, base: BaseModel, parts: Parts, how: Merging) -> None:
    parents = [dict(load_backbone(base, p, "cpu", "float32").named_parameters()) for p, _ in parts]
    for name, weight in model.named_parameters():
        weight.add_(_pruned([own.pop(name) - weight for own in parents], parts, how))


def _pruned(changes: list[Tensor], parts: Parts, how: Merging) -> Tensor:
    """TIES divides by the number of changes that agree, so its shares are scaled to a mean of 1."""
    shares = torch.tensor([share for _, share in parts])
    shares *= len(parts) if how.method.endswith("ties") else 1
    return getattr(merge_utils, how.method)(changes, shares, how.density)


def _add_adapters(model: LanguageModel, base: BaseModel, parts: Parts, how: Merging) -> None:
    """Stacks the parents' factors, which gives the exact sum, and cuts that down to the rank.

    PEFT's `add_weighted_adapter` refuses a mixture of experts, rounds a stack to the base's
    precision, and for its `svd` decomposes a matrix of each layer's full size.
    """
    # A new adapter changes nothing, and its random rows fill any rank that the parents leave.
    shares = {TRAINED_ADAPTER: 1 - math.fsum(share for _, share in parts) if base.adapter else 0.0}
    for number, (parent, share) in enumerate(parts):
        add_frozen_adapter(model, f"parent{number}", parent)
        shares[f"parent{number}"] = share
    for layer in model.modules():
        if isinstance(layer, LoraLayer) and TRAINED_ADAPTER in layer.lora_A:
            factors = {name: _factors(layer, name) for name in shares if name in layer.lora_A}
            ups = [up * shares[name] * layer.scaling[name] for name, (up, _) in factors.items()]
            downs = [down for _, down in factors.values()]
            up, down = factors[TRAINED_ADAPTER]
            stack = torch.cat(ups, dim=2), torch.cat(downs, dim=1)
            if how.method != "mean" and parts:
                stack = _pruned_stack(layer, parts, how, down.size(1))
            left, right = _truncated(*stack, down.size(1))
            left *= (1 + how.noise * torch.randn(left.size(0), 1, left.size(2))).clamp(min=0)
            # Rows as long as a new adapter's keep a learning rate's effect the same.
            length, rank = down.norm(dim=2).mean(), right.size(1)
            down[:, :rank] = right * length
            up[:, :, :rank] = left / (length * layer.scaling[TRAINED_ADAPTER])


def _pruned_stack(layer: Any, parts: Parts, how: Merging, rank: int) -> tuple[Tensor, Tensor]:
    """Factors the first adapter plus the pruned changes from it, at a little over that rank."""

    def whole(name: str) -> Tensor:
        return torch.matmul(*_factors(layer, name)).float() * layer.scaling[name]

    first = whole(TRAINED_ADAPTER)
    changes = [whole(f"parent{number}") - first for number in range(len(parts))]
    merged = first + _pruned(changes, parts, how)
    left, values, right = torch.svd_lowrank(merged, min(2 * rank, *merged.shape[1:]), niter=4)
    return left * values[:, None], right.mT


def _factors(layer: Any, adapter: str) -> tuple[Tensor, Tensor]:
    """Returns views of an adapter's weights, as (experts, out, rank) and (experts, rank, in)."""
    experts = getattr(layer, "num_experts", 1)
    up, down = layer.lora_B[adapter].weight, layer.lora_A[adapter].weight
    return up.unflatten(1, (-1, experts)).permute(2, 0, 1), down.unflatten(0, (experts, -1))


def _truncated(up: Tensor, down: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Factors the matrix of that rank that is nearest to `up @ down`. The second is orthonormal."""
    basis, triangle = torch.linalg.qr(down.mT.double())
    left, values, right = torch.linalg.svd(up.double() @ triangle.mT, full_matrices=False)
    return left[:, :, :rank] * values[:, None, :rank], right[:, :rank] @ basis.mT
