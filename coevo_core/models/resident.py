"""Loads and packs the base model once, in a process that the stages are forks of.

The forks share its memory, and what one of them changes is its own.
"""

from concurrent.futures import ThreadPoolExecutor

import torch

from coevo_core.models import loading
from coevo_core.models.attention import is_plain_transformer
from coevo_core.models.decoder import is_packable, pack
from coevo_core.models.packing import Product, can_pack
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import base_weights

packs: dict[BaseModel, list[Product] | None] = {}


def keep(base: BaseModel) -> None:
    """Works in a thread that then ends, because a fork would hang on this one's OpenMP team."""
    if base not in packs:
        packs.clear()
        loading.preloaded.clear()
        with ThreadPoolExecutor(1) as thread:
            packs[base] = thread.submit(_load, base).result()


def _load(base: BaseModel) -> list[Product] | None:
    model = loading.load_backbone(base, base_weights(base), "cpu", base.precision)
    loading.preloaded[base, "cpu", base.precision] = model
    dtype = getattr(torch, base.precision)
    is_wanted = is_plain_transformer(model) and is_packable(model) and can_pack(dtype)
    return pack(model, dtype, in_int8=False) if is_wanted else None
