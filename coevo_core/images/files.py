"""Reads image files as people have them, and gives each as it looks on a white page."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from coevo_core.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PIXELS, MOST_BYTES, MOST_IMAGES = 120_000_000, 200_000_000, 200_000
LONGEST_SIDE = 768  # pixels
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
# The last three are not read, and are named so that nobody's photos are passed over in silence.
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"}
SUFFIXES |= {".heic", ".heif", ".avif"}


def find_images(folder: Path) -> tuple[list[Path], int]:
    """Lists the images at any depth, and counts the other files. Hidden ones are neither."""
    paths = (path for path in sorted(folder.rglob("*")) if not path.is_dir())
    shown = [p for p in paths if not any(n[0] == "." for n in p.relative_to(folder).parts)]
    images = [path for path in shown if path.suffix.lower() in SUFFIXES]
    if not 0 < len(images) <= MOST_IMAGES:
        raise InputError(f"it holds {len(images):,} images, and must hold 1 to {MOST_IMAGES:,}")
    return images, len(shown) - len(images)


@contextmanager
def opened(source: Path | bytes) -> Iterator["Image"]:
    """Reads only the header, so an image that is too large is refused at once."""
    from PIL import Image, UnidentifiedImageError

    name = source if isinstance(source, Path) else "the image"
    too_large = InputError(f"{name} is too large: the limit is {MOST_PIXELS:,} pixels")
    try:
        if isinstance(source, Path) and not source.is_file():
            raise InputError(f"there is no file {name}")
        if (source.stat().st_size if isinstance(source, Path) else len(source)) > MOST_BYTES:
            raise InputError(f"{name} is too large: the limit is {MOST_BYTES:,} bytes")
        with warnings.catch_warnings(action="ignore"):  # of sizes within our limit, and odd tags
            file = source if isinstance(source, Path) else io.BytesIO(source)
            with Image.open(file, formats=FORMATS) as image:
                if image.width * image.height > MOST_PIXELS:
                    raise too_large
                yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise InputError(f"{name} is no image in any of {', '.join(FORMATS)}") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"{name} is broken: {error}") from None


def read_image(source: Path | bytes) -> "Image":
    """Returns its first frame upright, in RGB, within `LONGEST_SIDE` and with none of its tags."""
    from PIL import Image, ImageOps

    with opened(source) as stored:
        stored.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
        image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I;16"):  # or all but the darkest greys would turn white
            image = image.convert("I").point(lambda grey: grey / 256)
        image = image.convert("RGBA")
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        page = Image.new("RGB", image.size, "white")
        page.paste(image, mask=image)
        return page
