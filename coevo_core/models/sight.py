"""Lets a model that sees read an image's tokens like any others, through its table of embeddings.

The vision encoder and its projection never train, so each image is encoded once.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from coevo_core.images.layout import SEEING
from coevo_core.images.marks import PLACES, image_of
from coevo_core.images.store import open_image
from coevo_core.models.source import BaseModel

FROZEN = r".*\.(vision_model|connector)\..*"
KEPT_BYTES = 2**30  # of encoded images, in main memory


def sees(model: Any) -> bool:
    return model.config.model_type in SEEING


def auto_class(model_type: object) -> Any:
    return AutoModelForImageTextToText if model_type in SEEING else AutoModelForCausalLM


def image_processor(name: str, revision: str | None) -> Any:
    """Makes one tile of an image, so that every image takes the same number of tokens."""
    from transformers import Idefics3ImageProcessorPil

    processor = Idefics3ImageProcessorPil.from_pretrained(name, revision=revision)
    processor.do_image_splitting, processor.size = (
        False,
        type(processor.size)(**processor.max_image_size),
    )
    return processor


def processor_of(base: BaseModel, tokenizer: Any, image_tokens: int) -> Any:
    """Makes transformers' own processor, which then lays an image out as coevo does."""
    from transformers import Idefics3Processor

    images = image_processor(base.name, base.hub_revision)
    return Idefics3Processor(images, tokenizer, image_tokens, tokenizer.chat_template)


def with_sight(model: Any, processor: Any) -> Any:
    body, table = model.model, model.get_input_embeddings()

    @lru_cache(KEPT_BYTES // int(body.image_seq_len * table.weight[0].nbytes))
    def encoded(image: str) -> Tensor:
        """Alone and in the weights' own precision, it rounds alike in sampling and in training."""
        pixels = processor([[open_image(image)]], return_tensors="pt").to(model.device)
        with torch.no_grad(), torch.autocast(model.device.type, enabled=False):
            return body.get_image_features(**pixels).pooler_output[0].detach().cpu()

    vars(table)["forward"] = partial(_embedded, table, encoded)
    return model


def _embedded(table: Any, encoded: Callable[[str], Tensor], tokens: Tensor) -> Tensor:
    # A CUDA graph steps only replies, and may not wait for a look at its tokens.
    is_replayed = tokens.is_cuda and torch.cuda.is_current_stream_capturing()
    shown = tokens >= len(table.weight)
    rows = embedding(tokens.masked_fill(shown, 0), table.weight, table.padding_idx)
    if is_replayed or not shown.any():
        return rows
    places = [encoded(image_of(token))[token % PLACES] for token in tokens[shown].tolist()]
    return rows.index_put((shown,), torch.stack(places).to(rows))
