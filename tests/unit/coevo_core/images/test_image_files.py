"""Image files as people save them read as they look, or are refused by name."""

import io
import random
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coevo_core.data.image_items import folder_items
from coevo_core.errors import InputError
from coevo_core.images import store
from coevo_core.images.files import LONGEST_SIDE, read_image


def halves(size=(40, 20)):
    """The left half is grey and the right half white."""
    image = Image.new("RGB", size, "white")
    image.paste((100, 100, 100), (0, 0, size[0] // 2, size[1]))
    return image


def turned(path):
    (tags := Image.Exif())[0x0112] = 6
    halves().rotate(90, expand=True).save(path, exif=tags)


def see_through(path):
    image = Image.new("RGBA", (40, 20), (255, 0, 0, 0))
    image.paste((0, 0, 0, 155), (0, 0, 20, 20))
    image.save(path)


SAVED = {
    "turned.jpg": turned,
    "clear.png": see_through,
    "clear.webp": see_through,
    "print.jpg": lambda path: halves().convert("CMYK").save(path),
    "grey.jpeg": lambda path: halves().convert("L").save(path),
    "deep.png": lambda path: Image.fromarray(np.array(halves().convert("L"), np.uint16) * 257).save(
        path
    ),
    "palette.gif": lambda path: halves().save(path),
    "named wrongly.JPG": lambda path: halves().save(path, "PNG"),
    "large.jpg": lambda path: halves((6000, 3000)).save(path),
}


@pytest.mark.parametrize("name", SAVED)
def test_an_image_reads_as_it_looks(name):
    SAVED[name](Path(name))
    image = read_image(Path(name))
    assert image.size == ((LONGEST_SIDE, LONGEST_SIDE // 2) if "large" in name else (40, 20))
    left, right = (image.getpixel((x, 2)) for x in (2, image.width - 3))
    assert (left, right) == (pytest.approx((100,) * 3, abs=6), pytest.approx((255,) * 3, abs=6))
    assert not image.info and not image.getexif()


def test_a_folder_gives_each_image_once_at_any_depth():
    for name in ("a.png", "deep/er/b.webp", "deep/copy.png", ".hidden/c.bmp"):
        (path := Path("photos", name)).parent.mkdir(parents=True, exist_ok=True)
        halves().save(path)
    for name in ("notes.txt", "._a.png", ".DS_Store"):
        Path("photos", name).write_text("stray")
    items = folder_items(Path("photos"), quiet=True)
    store.save([item.question for item in items * 2], Path("kept"))
    assert sorted(path.stem for path in Path("kept").iterdir()) == sorted(i.id for i in items)
    assert len(items) == 2 and store.add(Path("photos/a.png").read_bytes()) == items[0].id


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    Path("vast.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(InputError, match=r"vast.png is too large: the limit is 120,000,000 pixels"):
        store.add(Path("vast.png"))


def test_a_file_that_was_cut_short_is_named():
    Image.effect_noise((64, 64), 50).save(path := Path("half.jpg"))
    path.write_bytes(path.read_bytes()[:1200])
    with pytest.raises(InputError, match=r"half.jpg is broken"):
        read_image(path)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"])
def test_damaged_bytes_give_an_image_or_an_input_error(kind):
    halves().save(file := io.BytesIO(), kind)
    for rng in map(random.Random, range(40)):
        raw = bytearray(file.getvalue())
        for _ in range(3):
            raw[rng.randrange(len(raw))] = rng.randrange(256)
        with suppress(InputError):
            assert read_image(bytes(raw)).mode == "RGB"
