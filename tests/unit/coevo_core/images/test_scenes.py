"""The oracle's answers are true of the pixels that are drawn."""

import json
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageColor
from scipy import ndimage

from coevo_core.errors import InputError
from coevo_core.images.drawing import COLOURS, draw, random_scene
from coevo_core.images.geometry import Thing, as_scene, draw_question, questions_on

FILLED = {"triangle": 0.5, "circle": 0.785, "square": 1}


def seen_in(image, is_chart):
    """Finds each patch of one colour, with its box."""
    for colour, code in COLOURS.items():
        patches, _ = ndimage.label((np.array(image) == ImageColor.getrgb(code)).all(axis=2))
        for number, (rows, columns) in enumerate(ndimage.find_objects(patches), 1):
            share = (patches[rows, columns] == number).mean()
            kind = "bar" if is_chart else min(FILLED, key=lambda k: abs(FILLED[k] - share))
            yield {
                "names": {kind, colour, f"{colour} {kind}", "object", f"{colour} object"},
                "colour": colour,
                "kind": kind,
                "left": -columns.start - columns.stop,
                "above": -rows.start - rows.stop,
                "larger": rows.stop - rows.start,
            }


def answer_from(things, question):
    def named(name):
        return [one for one in things if name in one["names"]]

    ways = {
        "left": ("left", 1),
        "right": ("left", -1),
        "above": ("above", 1),
        "below": ("above", -1),
    }
    ways |= dict.fromkeys(("larger", "taller", "tallest"), ("larger", 1))
    ways |= dict.fromkeys(("smaller", "shorter", "shortest"), ("larger", -1))
    if found := re.fullmatch(r"How many (.*)s are there\?", question):
        return str(len(named(found[1])))
    if found := re.fullmatch(r"Is there a (.*)\?", question):
        return "yes" if named(found[1]) else "no"
    if found := re.fullmatch(r"Is the (\w+ \w+) (?:to the )?(\w+) .*the (\w+ \w+)\?", question):
        (a,), (b,), (key, sign) = named(found[1]), named(found[3]), ways[found[2]]
        return "yes" if sign * a[key] > sign * b[key] else "no"
    if found := re.search(r"(left|right)most|(\w+est) bar", question):
        key, sign = ways[found[1] or found[2]]
        return max(things, key=lambda one: sign * one[key])["colour"]
    asked, name = re.fullmatch(r"What (\w+) is the (.*)\?", question).groups()
    (one,) = named(name)
    return one["kind" if asked == "shape" else "colour"]


def test_every_answer_can_be_read_off_the_pixels():
    categories = set()
    for scene in (random_scene(random.Random(seed)) for seed in range(40)):
        things = [*seen_in(draw(scene), scene[0].kind == "bar")]
        for category, question, answer in questions_on(scene):
            assert answer_from(things, question) == answer, question
            categories.add(category)
    assert len(categories) == 8


def test_a_rare_answer_is_drawn_as_often_as_a_common_one():
    pairs = zip(("red", "blue", "green"), ("circle", "square", "triangle"), strict=True)
    oracle = questions_on([Thing(kind=k, colour=c, x=0, y=0, size=1) for c, k in pairs])
    rng = random.Random(0)
    answers = Counter(draw_question(oracle, "presence", rng).answer for _ in range(400))
    assert 170 < answers["yes"] < 230


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        (None, "objects: Input should be a valid list"),
        ([], "0 objects"),
        ([{"kind": "a"}], "objects.0.colour"),
    ],
)
def test_bad_geometry_is_named(objects, cause):
    with pytest.raises(InputError, match=cause):
        as_scene(objects)


def test_the_command_draws_a_test_on_other_images(cli):
    assert cli("scenes", "made", "--images", 5, "--tested", 4).stdout == "made/train\n"
    rows = [*map(json.loads, Path("made/test.jsonl").read_text().splitlines())]
    tested = {Path("made", row["image"]).read_bytes() for row in rows}
    assert len(tested) == 4 and len(rows) == 12
    assert tested.isdisjoint(path.read_bytes() for path in Path("made/train").glob("*.png"))
