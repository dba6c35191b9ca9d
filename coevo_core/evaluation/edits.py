"""Edits held-out questions so that their answers stay the same, after VLB (arXiv 2410.08695).

The paper has models make its edits and check them. These are too plain to need either.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from coevo_core.conversations import as_question, turns_in
from coevo_core.hashing import derive_seed
from coevo_core.images import store
from coevo_core.images.marks import image_in, with_image
from coevo_core.records import GAME, HeldOut

if TYPE_CHECKING:
    from PIL.Image import Image

ASIDES = (
    "By the way, the kettle has just boiled.",
    "Incidentally, my cousin is learning the violin.",
    "As an aside, the library closes early today.",
    "On another note, it rained here overnight.",
)
MARGIN = 8  # parts of the longer side


def edited(item: HeldOut, edits: Collection[str]) -> HeldOut:
    """A game's question is only its seed, and stays as it is."""
    question, image = item.question, image_in(item.question)
    if "sentence" in edits and item.kind != GAME:
        *earlier, (role, last) = turns_in(question)
        aside = ASIDES[derive_seed(item.item_id) % len(ASIDES)]
        question = as_question([*earlier, (role, f"{aside} {last}")])
    if image:
        question = with_image(
            store.add_edited(image, bordered) if "border" in edits else image, question
        )
    return replace(item, question=question)


def bordered(image: "Image") -> "Image":
    """The margin takes the colour of a corner, so it adds nothing that could be asked about."""
    from PIL import ImageOps

    return ImageOps.expand(image, -(-max(image.size) // MARGIN), image.getpixel((0, 0)))  # type: ignore[arg-type]
