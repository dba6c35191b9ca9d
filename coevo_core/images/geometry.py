"""Lists the questions that a scene's geometry answers beyond doubt. This is the oracle."""

import json
import random
from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from coevo_core.english import indefinite, plural
from coevo_core.errors import InputError

MOST_OBJECTS = 30
CLEARLY = 1.25  # times as large
BAR = "bar"


class Thing(BaseModel):
    """`x` and `y` are its centre, with y growing downward. `size` is its longer side."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_to_lower=True)

    kind: str = Field(min_length=1, max_length=40)
    colour: str = Field(min_length=1, max_length=40)
    x: float
    y: float
    size: float = Field(gt=0)

    @property
    def name(self) -> str:
        return f"{self.colour} {self.kind}"


class Asked(NamedTuple):
    category: str
    question: str
    answer: str


Scene = Sequence[Thing]
_SCENE = TypeAdapter(list[Thing])


def as_scene(objects: object) -> Scene:
    try:
        scene = _SCENE.validate_python(objects)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"objects{''.join(f'.{n}' for n in first['loc'])}: {first['msg']}"
        ) from None
    if not 0 < len(scene) <= MOST_OBJECTS:
        raise InputError(f"it has {len(scene):,} objects, and must have 1 to {MOST_OBJECTS}")
    return scene


def as_json(scene: Scene) -> str:
    return json.dumps([one.model_dump() for one in scene])


def questions_on(scene: Scene) -> list[Asked]:
    return [*dict.fromkeys([*_counts(scene), *_looks(scene), *_pairs(scene), *_extremes(scene)])]


def draw_question(asked: Sequence[Asked], category: str, rng: random.Random) -> Asked:
    """Each possible answer is equally likely, so that guessing the commonest earns little."""
    own = [one for one in asked if one.category == category]
    answer = rng.choice(sorted({one.answer for one in own}))
    return rng.choice([one for one in own if one.answer == answer])


def _counts(scene: Scene) -> Iterator[Asked]:
    kinds, colours = sorted({t.kind for t in scene}), sorted({t.colour for t in scene})
    for kind in kinds:
        count = sum(one.kind == kind for one in scene)
        yield Asked("count", f"How many {plural(kind)} are there?", str(count))
    for colour in colours:
        count = sum(one.colour == colour for one in scene)
        yield Asked("count", f"How many {colour} {plural(_noun(scene))} are there?", str(count))
    names = {one.name for one in scene}
    present = {name: name in names for name in map(" ".join, product(colours, kinds))}
    for name in present if not all(present.values()) else ():  # or it would always be yes
        yield Asked("presence", f"Is there {indefinite(name)}?", _yes(present[name]))


def _looks(scene: Scene) -> Iterator[Asked]:
    for one in scene:
        if sum(other.kind == one.kind for other in scene) == 1:
            yield Asked("colour", f"What colour is the {one.kind}?", one.colour)
        if sum(other.colour == one.colour for other in scene) == 1 and one.kind != BAR:
            yield Asked("shape", f"What shape is the {one.colour} object?", one.kind)


def _pairs(scene: Scene) -> Iterator[Asked]:
    alone = [one for one in scene if sum(other.name == one.name for other in scene) == 1]
    for a, b in permutations(alone, 2):
        asking, gap, are_bars = f"Is the {a.name}", (a.size + b.size) / 2, a.kind == b.kind == BAR
        if abs(a.x - b.x) >= gap or are_bars:
            yield Asked("across", f"{asking} to the left of the {b.name}?", _yes(a.x < b.x))
            yield Asked("across", f"{asking} to the right of the {b.name}?", _yes(a.x > b.x))
        if abs(a.y - b.y) >= gap and not are_bars:
            yield Asked("height", f"{asking} above the {b.name}?", _yes(a.y < b.y))
            yield Asked("height", f"{asking} below the {b.name}?", _yes(a.y > b.y))
        if max(a.size / b.size, b.size / a.size) >= CLEARLY and a.kind == b.kind:
            more, less = ("taller", "shorter") if are_bars else ("larger", "smaller")
            yield Asked("size", f"{asking} {more} than the {b.name}?", _yes(a.size > b.size))
            yield Asked("size", f"{asking} {less} than the {b.name}?", _yes(a.size < b.size))


def _extremes(scene: Scene) -> Iterator[Asked]:
    if len(scene) < 2:
        return
    noun = _noun(scene)
    for word, sign in (("leftmost", 1), ("rightmost", -1)):
        a, b, *_ = sorted(scene, key=lambda one: sign * one.x)
        if abs(a.x - b.x) >= (a.size + b.size) / 4 or noun == BAR:
            yield Asked("extreme", f"What colour is the {word} {noun}?", a.colour)
    for word, sign in (("shortest", 1), ("tallest", -1)) if noun == BAR else ():
        a, b, *_ = sorted(scene, key=lambda one: sign * one.size)
        if max(a.size / b.size, b.size / a.size) >= CLEARLY:
            yield Asked("extreme", f"What colour is the {word} bar?", a.colour)


def _noun(scene: Scene) -> str:
    return BAR if all(one.kind == BAR for one in scene) else "object"


def _yes(is_true: bool) -> str:
    return "yes" if is_true else "no"
