"""Names an image inside a text, and inside a prompt's tokens, so that it can stand where they do.

An image's tokens lie beyond the vocabulary, and spell its hash and a place in it. So whatever
shares equal prefixes or resumes from tokens serves images too, and never takes one for another.
"""

import re
from typing import Any

DIGITS, PLACES = 13, 2**11  # together they fill 63 bits
FIRST_TOKEN = 2**24  # no vocabulary reaches it
BLANK = "f" * DIGITS  # the id of an image with nothing in it
_MARK = re.compile(rf"<image:([0-9a-f]{{{DIGITS}}})>\n?")


def with_image(image: str, text: str = "") -> str:
    """Puts the image of that id before the text, in place of any that the text names."""
    return f"<image:{image}>\n{without_images(text)}".rstrip()


def image_in(text: str) -> str | None:
    return found[1] if (found := _MARK.search(text)) else None


def without_images(text: str) -> str:
    return _MARK.sub("", text)


def images_in(text: str) -> list[str]:
    return _MARK.findall(text)


def as_parts(text: str) -> list[dict[str, Any]]:
    """Lays a message out as transformers' chat templates take it, with its images first."""
    images = [{"type": "image"} for _ in images_in(text)]
    return [*images, {"type": "text", "text": without_images(text)}]


def image_tokens(image: str, count: int) -> range:
    return range(first := int(image, 16) * PLACES, first + count)


def image_of(token: int) -> str:
    return f"{token // PLACES:0{DIGITS}x}"
