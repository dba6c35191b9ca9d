"""Finds an image by its id, which is the hash of the file that it came from.

A process knows those that it has added, and those that a stage has saved in a folder it looks in.
"""

import base64
import hashlib
import io
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from coevo_core.errors import InputError
from coevo_core.hashing import digest, digest_files
from coevo_core.images.files import opened, read_image
from coevo_core.images.marks import BLANK, DIGITS, images_in

if TYPE_CHECKING:
    from PIL.Image import Image

_added: dict[str, Callable[[], "Image"]] = {}
_folders: dict[Path, None] = {}


def add(source: Path | bytes) -> str:
    """Returns the id of a file's image. It refuses one that is too large, or no image."""
    with opened(source):
        if isinstance(source, Path):
            source, facts = source.absolute(), source.stat()
            image = _hash_of(source, facts.st_size, facts.st_mtime_ns)
        else:
            image = digest(hashlib.sha256(source).hexdigest())[:DIGITS]
    _added[image] = partial(read_image, source)
    return image


def add_edited(image: str, edit: Callable[["Image"], "Image"]) -> str:
    _added[new := digest(image, edit.__name__)[:DIGITS]] = lambda: edit(open_image(image))
    return new


def look_in(*folders: Path) -> None:
    _folders.update(dict.fromkeys(map(Path.resolve, folders)))


def open_image(image: str) -> "Image":
    from PIL import Image

    if image == BLANK:
        return Image.new("RGB", (64, 64), "white")
    if saved := next((path for one in _folders if (path := one / f"{image}.png").exists()), None):
        return read_image(saved)
    if image not in _added:
        raise InputError(f"the image {image} is not among the run's; `dvc checkout` restores them")
    return _added[image]()


def save(texts: Iterable[str], folder: Path) -> None:
    """Saves each image that the texts name, once."""
    folder.mkdir()
    for image in dict.fromkeys(one for text in texts for one in images_in(text)):
        open_image(image).save(folder / f"{image}.png")


def data_url(image: str, longest_side: int | None = None) -> str:
    """With a `longest_side` it gives a small JPEG, for a page."""
    picture, kind = open_image(image), "jpeg" if longest_side else "png"
    if longest_side:
        picture.thumbnail((longest_side, longest_side))
    return f"data:image/{kind};base64,{base64.b64encode(encoded(picture, kind)).decode()}"


def encoded(picture: "Image", kind: str) -> bytes:
    picture.save(file := io.BytesIO(), kind)
    return file.getvalue()


@cache
def _hash_of(path: Path, size: int, changed: int) -> str:
    return digest_files([path])[:DIGITS]
