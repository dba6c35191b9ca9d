"""Lays an image out in a prompt's tokens, as the processor of SmolVLM's family does."""

from collections.abc import Callable, Sequence
from typing import Any

from coevo_core.errors import InputError
from coevo_core.images.marks import FIRST_TOKEN, PLACES, image_of, image_tokens

SEEING = ("idefics3",)  # the types of model to which an image can be shown
IMAGE = "<image>"  # what the chat template writes for one
BEFORE, AFTER = "<fake_token_around_image><global-img>", "<fake_token_around_image>"

Encode = Callable[[str], list[int]]


def tokens_per_image(config: dict[str, Any]) -> int:
    """Gives 0 for a model that cannot see."""
    if config.get("model_type") not in SEEING:
        return 0
    vision = config["vision_config"]
    return int(vision["image_size"] // vision["patch_size"] // config["scale_factor"]) ** 2


def expanded(text: str, images: Sequence[str], count: int, encode: Encode) -> list[int]:
    """Encodes a rendered prompt, with `count` tokens of its own for each image."""
    if text.count(IMAGE) != len(images):
        raise InputError("this prompt format leaves out the images; use the model's own")
    own = (token for image in images for token in image_tokens(image, count))
    tokens = encode(text.replace(IMAGE, BEFORE + IMAGE * count + AFTER))
    place = {*encode(IMAGE)} - {*encode("")}  # less any start token
    return [next(own) if token in place else token for token in tokens]


def collapsed(tokens: Sequence[int], count: int, encode: Encode) -> tuple[list[int], list[str]]:
    """Undoes `expanded`, and so leaves one token for each image beside the images' ids."""
    starts = [n for n, one in enumerate(tokens) if one >= FIRST_TOKEN and not one % PLACES]
    ids = [*tokens]
    for start in reversed(starts):
        ids[start - len(encode(BEFORE)) : start + count + len(encode(AFTER))] = encode(IMAGE)
    return ids, [image_of(tokens[start]) for start in starts]
