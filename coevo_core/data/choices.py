"""Finds the choices of a multiple-choice row, and the one that its answer means."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import Any, NamedTuple

from coevo_core.data.cells import Cells, Table
from coevo_core.data.columns import plain
from coevo_core.data.decimals import DECIMAL
from coevo_core.data.values import cell_text, checked_text, parsed
from coevo_core.errors import InputError

LETTERS = ascii_uppercase[:10]
# The ways in which an answer can point at a choice.
LABEL, TEXT, FROM_0, FROM_1 = "its label", "its text", "a count from 0", "a count from 1"
_NAME = re.compile(r"(|choices?|options?|opt?|ans|answer|alternative|ending)([a-j]|\d\d?)")
_NUMBERED = re.compile(r"(.*?)([a-j]|\d\d?)")
_LABELLED = re.compile(r"\(?([A-Ja-j])[).:]\s*(.+)", re.DOTALL)
_WRAPPED = re.compile(r"[$*]*(?:\\text\w*\{(.*)\}|(.*?))[$*]*", re.DOTALL)

Readings = dict[str, int]  # by each way that fits, the place of the choice


class Choices(NamedTuple):
    """Holds a row's choices in the order of their letters, with a skipped one empty."""

    texts: list[str]
    labels: dict[str, int]

    def readings(self, answer: str) -> Readings:
        found = {}
        bare = _WRAPPED.sub(r"\1\2", answer, count=1)
        if (place := self.labels.get(_label(bare))) is not None:
            found[LABEL] = place
        elif both := _LABELLED.fullmatch(bare):
            place = LETTERS.index(both[1].upper())
            if [_folded(both[2])] == [*map(_folded, self.texts[place : place + 1])]:
                found[LABEL] = place
        for same in (str, _folded):
            places = [n for n, text in enumerate(self.texts) if same(text) == same(answer)]
            if len(places) == 1:
                found.setdefault(TEXT, places[0])
        if count := re.fullmatch(r"(\d\d?)(?:\.0)?", answer):
            found |= {FROM_0: int(count[1]), FROM_1: int(count[1]) - 1}
        return {way: n for way, n in found.items() if 0 <= n < len(self.texts) and self.texts[n]}

    def letter(self, answer: str, usual: set[str]) -> str:
        """Returns the answer's letter. Between two readings, the file's `usual` ones decide."""
        found = self.readings(answer)
        ways = found.keys() & usual or found.keys() & {LABEL, TEXT}
        if LABEL in ways:
            ways -= {FROM_0, FROM_1}
        if len(places := {found[way] for way in ways}) == 1:
            return LETTERS[places.pop()]
        if len(set(found.values())) < 2:
            raise InputError(
                f"the answer '{answer}' is not clearly one of the choices; give its letter"
            )
        meanings = ", or ".join(f"{LETTERS[n]} by {way}" for way, n in found.items())
        raise InputError(
            f"the answer '{answer}' could mean choice {meanings}; "
            "give its letter, in a column called answer_letter"
        )


def usual_ways(readings: Iterable[Readings]) -> set[str]:
    """Returns the ways that fit every row of a file."""
    return {LABEL, TEXT, FROM_0, FROM_1}.intersection(*filter(None, readings))


def choice_columns(table: Table) -> list[str]:
    """Finds a run of columns such as `A`, `choice_a`, `Option 1` or `opa`."""
    runs = defaultdict[str, dict[str, str]](dict)
    for column in table.header:
        if (name := _NUMBERED.fullmatch(plain(column))) and not table.has_role(column):
            runs[name[1]][name[2]] = column
    for prefix, own in sorted(runs.items(), reverse=True):
        run = [own[label] for label in sorted(own, key=lambda label: label.zfill(2))]
        if len(run) > 1 and min(own) in ("a", "0", "1"):
            is_named = prefix and _NAME.fullmatch(plain(run[0]))
            if is_named or ("a" in own and _are_choices(table, run)):
                return run
    return []


def choices_in(cells: Cells, run: Sequence[str]) -> Choices | None:
    value, column = cells.by_role("choices")
    if value is None and run:
        texts = [checked_text(cells.get(name), name) for name in run]
        return _arranged(run, texts, f"{run[0]}' to '{run[-1]}")
    labels, values = _labelled(parsed(value), column)
    return _arranged(labels, [cell_text(one, column) for one in values], column)


def _are_choices(table: Table, run: Sequence[str]) -> bool:
    """Columns such as `a` and `b` may as well be the terms of a sum, so the answers must tell."""
    hits = 0
    for cells in table.rows:
        with suppress(InputError):
            if choices := choices_in(cells, run):
                answer = cell_text(cells.answer, "answer")
                is_sum = answer and all(map(DECIMAL.fullmatch, choices.texts))
                ways = choices.readings(answer).keys() & {LABEL, TEXT}
                hits += bool(ways or (run[0] == "A" and not is_sum))
    return 2 * hits >= len(table.rows)


def _labelled(value: Any, column: str) -> tuple[list[str], list[Any]]:
    """Returns the labels, if the cell gives any, and the choices."""
    match value:
        case None:
            return [], []
        case {"text": list(texts), "label": list(labels)} if len(labels) == len(texts):
            return [*map(str, labels)], texts
        case {"text": list(texts)}:
            return [], texts
        case Mapping():
            return [*map(str, value)], [*value.values()]
        case [tuple(), *_]:  # a map in Parquet
            return _labelled(dict(value), column)
        case list() if all(isinstance(one, Mapping) and "text" in one for one in value):
            labels = [one.get("label", one.get("key", one.get("id"))) for one in value]
            return [] if None in labels else [*map(str, labels)], [one["text"] for one in value]
        case list():
            return [], value
    raise InputError(f"'{column}' should be a JSON list of choices, or have a column for each")


def _arranged(names: Sequence[str], texts: list[str], column: str) -> Choices | None:
    if not any(texts):
        return None
    labels = [*map(_label, names)]
    written = [found for text in texts if (found := _LABELLED.fullmatch(text))]
    own = [found[1].lower() for found in written]
    if sorted(own) == [*LETTERS[: len(texts)].lower()] and labels in ([], own):
        labels, texts = own, [found[2] for found in written]
    if len(set(labels)) < len(labels):
        raise InputError(f"two choices in '{column}' have one label")
    places: Sequence[int] = range(len(texts))
    if labels and all(label.upper() in [*LETTERS] for label in labels):
        places = [LETTERS.index(label.upper()) for label in labels]
    elif labels and all(re.fullmatch(r"\d\d?", label) for label in labels):
        places = [sorted(labels, key=int).index(label) for label in labels]
    by_place = {place: text for place, text in zip(places, texts, strict=True) if text}
    if max(by_place) >= len(LETTERS):
        raise InputError(f"'{column}' holds more than {len(LETTERS)} choices")
    letters = {letter.lower(): place for place, letter in enumerate(LETTERS)}
    return Choices(
        [by_place.get(place, "") for place in range(max(by_place) + 1)],
        letters | dict(zip(labels, places, strict=False)),
    )


def _label(text: str) -> str:
    """Reduces `(B)`, `b.` and `Option B` to `b`."""
    bare = re.sub(r"[\s_()]|(?<=[^\W\d])-|[.:]$", "", text).casefold()
    return name[2] if (name := _NAME.fullmatch(bare)) else bare


def _folded(text: str) -> str:
    if "." in text and DECIMAL.fullmatch(text):
        return text.rstrip("0").rstrip(".")
    return " ".join(text.casefold().split())
