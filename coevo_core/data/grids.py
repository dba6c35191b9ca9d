"""Finds the header among the lines of a spreadsheet, then holds every row to it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from coevo_core.data.columns import TIERS, Names, candidates, is_header, missing_column, plain
from coevo_core.data.rows import Row, Warn
from coevo_core.errors import InputError

HEADER_WITHIN = 30  # rows that are not empty

Line = tuple[str, list[str]]  # a place and its cells


def top(lines: Iterable[Line]) -> list[list[str]]:
    return [[*map(str.strip, cells)] for _, cells in islice(lines, HEADER_WITHIN)]


def with_header(tops: dict[str, list[list[str]]], names: Names) -> list[str]:
    """Picks, of a workbook's sheets or a text's separators, those that show a header."""
    if found := [key for key, own in tops.items() if any(is_header(one, names) for one in own)]:
        return found
    if not (lines := [cells for own in tops.values() for cells in own[:5]]):
        raise InputError("it has no rows")

    def likeness(cells: list[str]) -> tuple[int, int]:
        roles = sum(bool(candidates(role, cells, names)) for role in TIERS)
        return roles, sum(cell.replace(" ", "").isalpha() for cell in cells)

    raise missing_column(max(lines, key=likeness), names)


def under_header(
    lines: Iterable[Line], names: Names, warn: Warn, separator: str | None = None
) -> Iterator[Row]:
    """Yields the rows below the header.

    With a `separator`, a row of another width is an error, as its cells may have slipped.
    """
    header: list[str] = []
    for place, cells in lines:
        labels = [*map(str.strip, cells)]
        while not labels[-1]:
            labels.pop()
        if not header and not is_header(labels, names):
            warn(f"{place} is above the header, and is taken for a title")
        elif not header:
            header, counts = labels, Counter(map(plain, labels))
            if twice := [label for label in header if plain(label) and counts[plain(label)] > 1]:
                raise InputError(f"{place}: two columns are called '{twice[0]}'")
        elif labels == header:
            warn(f"{place} repeats the header")
        elif separator and not len(labels) <= len(header) <= len(cells):
            raise InputError(
                f"{place}: {len(cells)} cells, but the header has {len(header)}. "
                "A cell that holds the separator needs quotation marks."
            )
        else:
            named = header + [""] * (len(labels) - len(header))
            pairs = enumerate(zip(named, cells + [""] * len(header), strict=False), 1)
            values = {name or f"column {number}": cell for number, (name, cell) in pairs}
            yield Row(place, values, separator or ",")
