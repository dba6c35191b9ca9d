"""Reads dates and times of day, which are never arithmetic."""

import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from dateutil.parser import parse

_MONTH = r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
DATE = re.compile(
    rf"(?:[a-z]{{3,6}}day,? )?(?:(?:{_MONTH} {_DAY}|{_DAY}(?: of)?[ -]{_MONTH})(?:,?[ -]\d{{4}})?"
    rf"|{_MONTH},? \d{{4}})|\d{{4}}(?:-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?"
    r"|\d\d?/\d\d?/\d{4}|\d\d?-\d\d?-\d{4}|\d\d?\.\d\d?\.\d{4}",
    re.IGNORECASE,
)
_TIME = re.compile(r"(\d\d?)(?::([0-5]\d)(?::([0-5]\d))?)? ?(?:([ap])\.? ?m\.?)?", re.IGNORECASE)
# A field that the text leaves out differs between the two, and both are leap years.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)


class Date(NamedTuple):
    """Holds a date.

    `05/06/2019` has two `readings`, so it equals only a date with the same `numbers`.
    """

    readings: frozenset[tuple[datetime, ...]]
    numbers: tuple[int, ...]

    def matches(self, other: "Date | None") -> bool:
        if other is None:
            return False
        is_clear = len(self.readings) == 1
        return self.readings == other.readings and (is_clear or self.numbers == other.numbers)


class Time(NamedTuple):
    """Holds a time of day. `half` is `a` or `p` on a twelve-hour clock, and otherwise empty."""

    hour: int
    seconds: int
    half: str

    def matches(self, other: "Time | None") -> bool:
        if other is None:
            return False
        if self.hour == other.hour and not (self.half and other.half):
            return self.seconds == other.seconds
        return (self._of_day, self.seconds) == (other._of_day, other.seconds)

    @property
    def _of_day(self) -> int:
        return self.hour % 12 + 12 * (self.half == "p") if self.half else self.hour


def read_date(text: str) -> Date | None:
    if DATE.fullmatch(text):
        orders = (False,) if re.match(r"\d{4}", text) else (False, True)
        with suppress(ValueError):
            readings = frozenset(
                tuple(parse(text, default=default, dayfirst=order) for default in _DEFAULTS)
                for order in orders
            )
            return Date(readings, tuple(map(int, re.findall(r"\d+", text))))
    return None


def read_time(text: str) -> Time | None:
    if not (found := _TIME.fullmatch(text)):
        return None
    hour, minutes, seconds, half = found.groups("")
    if not (minutes or half) or (half and int(hour) > 12):
        return None
    return Time(int(hour), 60 * int(minutes or 0) + int(seconds or 0), half.lower())
