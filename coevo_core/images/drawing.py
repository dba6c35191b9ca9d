"""Makes up scenes of shapes and bar charts, and draws them from their geometry."""

import random
from itertools import product
from typing import TYPE_CHECKING

from coevo_core.images.geometry import BAR, Scene, Thing

if TYPE_CHECKING:
    from PIL.Image import Image

SIDE, CELLS, FLOOR = 384, 3, 352  # a chart's bars stand on the floor
CHARTS = 0.25  # of all scenes
KINDS = ("circle", "square", "triangle")
COLOURS = {
    "red": "#d62020",
    "green": "#1f9e35",
    "blue": "#1f4fd6",
    "yellow": "#f2d411",
    "purple": "#8a2bc4",
    "black": "#000000",
}


def random_scene(rng: random.Random) -> Scene:
    return _chart(rng) if rng.random() < CHARTS else _shapes(rng)


def draw(scene: Scene) -> "Image":
    from PIL import Image, ImageDraw

    pen = ImageDraw.Draw(image := Image.new("RGB", (SIDE, SIDE), "white"))
    for one in scene:
        half, fill = one.size / 2, COLOURS[one.colour]
        wide = SIDE / (3 * (len(scene) + 1)) if one.kind == BAR else half
        left, top, right, bottom = box = (one.x - wide, one.y - half, one.x + wide, one.y + half)
        if one.kind == "circle":
            pen.ellipse(box, fill)
        elif one.kind == "triangle":
            pen.polygon([(left, bottom), (one.x, top), (right, bottom)], fill)
        else:
            pen.rectangle(box, fill)
    if scene[0].kind == BAR:
        pen.line([(16, 16), (16, FLOOR), (SIDE - 16, FLOOR)], "grey", 2)
    return image


def _shapes(rng: random.Random) -> Scene:
    """Each has a cell of a grid to itself, so that none hides another."""
    cell, things = SIDE // CELLS, []
    for column, row in rng.sample([*product(range(CELLS), repeat=2)], rng.randint(2, 6)):
        size = rng.choice((44, 68, 100))
        room = (cell - size) // 2 - 4
        x, y = (n * cell + cell // 2 + rng.randint(-room, room) for n in (column, row))
        things.append(
            Thing(kind=rng.choice(KINDS), colour=rng.choice([*COLOURS]), x=x, y=y, size=size)
        )
    return things


def _chart(rng: random.Random) -> Scene:
    colours = rng.sample([*COLOURS], rng.randint(2, 6))
    heights, step = rng.sample(range(30, 320, 10), len(colours)), SIDE // (len(colours) + 1)
    return [
        Thing(kind=BAR, colour=colour, x=step * place, y=FLOOR - height / 2, size=height)
        for place, (colour, height) in enumerate(zip(colours, heights, strict=True), 1)
    ]
