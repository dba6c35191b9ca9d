"""Makes one object of the values that several replies gave, field by field."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from coevo_core.data.schemas import Schema
from coevo_core.grading.calls import read_json
from coevo_core.grading.fields import Fields, as_json, filled


class Candidate(NamedTuple):
    """This many `replies` quoted these words, and each field has a chance to be theirs."""

    words: str
    replies: int
    chances: Mapping[str, float]


class Choice(NamedTuple):
    value: Any
    chance: float


def place_of(words: str, text: str) -> re.Match[str] | None:
    """Finds them as whole words, in any letter case. Scripts with no spaces match anywhere."""
    if not any(map(str.isalnum, words)):
        return None
    return re.search(rf"(?<![a-z\d]){re.escape(words.strip())}(?![a-z\d])", text, re.IGNORECASE)


def quoted(replies: Iterable[Fields], text: str) -> Counter[str]:
    """Counts the replies that quote each part of the text, under whatever key."""
    counts: Counter[str] = Counter()
    for reply in replies:
        values = (str(one) for one in reply.values() if type(one) in (str, int, float))
        counts.update(sorted({place[0] for one in values if (place := place_of(one, text))}))
    return counts


def assigned(schema: Schema, text: str, candidates: Iterable[Candidate]) -> dict[str, Choice]:
    """Gives each quotation its likeliest field that it fits, in the order of the text.

    Where two want one field or the same words, the one with more replies times chance wins.
    """
    claims = []
    for words, replies, chances in candidates:
        name = max(chances, key=chances.__getitem__)
        if (value := _fitted(schema, name, words)) is not None and (at := place_of(words, text)):
            claims.append((replies * chances[name], at.span(), name, Choice(value, chances[name])))
    won: dict[str, tuple[tuple[int, int], Choice]] = {}
    for _, (start, end), name, choice in sorted(claims, key=lambda claim: claim[:3], reverse=True):
        if name not in won and all(end <= a or b <= start for (a, b), _ in won.values()):
            won[name] = (start, end), choice
    return {name: won[name][1] for name in sorted(won, key=lambda name: won[name][0])}


def agreed(schema: Schema, text: str, replies: Sequence[Fields]) -> dict[str, Choice]:
    """Votes on the fields that are no single quotation, such as lists, choices and booleans.

    A value needs two replies, and more than half of those that give its field.
    """
    choices = {}
    for name in schema.fields:
        given = [own[name] for own in map(filled, replies) if name in own]
        sound = (one for one in given if schema.fits(name, one))
        if schema.is_copied(name):
            sound = (one for one in sound if type(one) is not str and _stands_in(one, text))
        for value, votes in Counter(map(as_json, sound)).most_common(1):
            if votes > max(len(given) / 2, 1):
                choices[name] = Choice(read_json(value), votes / len(given))
    return choices


def _fitted(schema: Schema, name: str, words: str) -> Any:
    """Returns the words as a text or as a number, whichever the field takes."""
    values: list[Any] = [words]
    with suppress(ValueError):
        values += [float(words) if "." in words else int(words)]
    return next((value for value in values if schema.fits(name, value)), None)


def _stands_in(value: Any, text: str) -> bool:
    if isinstance(value, dict | list):
        inner = filled(value).values() if isinstance(value, dict) else value
        return all(_stands_in(one, text) for one in inner)
    return isinstance(value, bool) or bool(place_of(str(value), text))
