"""Reads the fields of a JSON reply, compares them with the true ones, and counts the outcomes."""

import json
import re
from collections.abc import Mapping
from typing import Any
from unicodedata import normalize

from coevo_core.grading.calls import is_shallow

# A reply's credit counts these for each field or label, under keys such as `hit:city`.
HIT, MISSED, EXTRA = OUTCOMES = ("hit", "missed", "extra")
MOST_KEYS = 500  # that a lenient search tries
_KEY = re.compile(r'("(?:[^"\\\n]|\\.){1,200}+")\s*:\s*')

Fields = Mapping[str, Any]


def filled(fields: Fields) -> dict[str, Any]:
    """Null, an empty text and an empty list all say that the text does not give the field."""
    return {name: one for name, one in fields.items() if compared(one) not in (None, "", [], {})}


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()


def find_fields(text: str) -> dict[str, Any]:
    """Returns every whole pair of a key and a value, even from JSON that is cut off or in prose."""
    found, position = dict[str, Any](), 0
    for _ in range(MOST_KEYS):
        if not (key := _KEY.search(text, position)):
            break
        try:
            value, position = json.JSONDecoder().raw_decode(text, key.end())
            if is_shallow(value):
                found.setdefault(json.loads(key[1]), value)
        except (ValueError, RecursionError):
            position = key.end()
    return found


def compared(value: Any) -> Any:
    """Returns a value without the letter case and the spacing of its texts, or its lists' order."""
    if isinstance(value, str):
        return " ".join(normalize("NFC", value).casefold().split())
    if isinstance(value, list):
        return sorted(map(compared, value), key=repr)
    if isinstance(value, Mapping):
        inner = ((key, compared(value[key])) for key in sorted(value))
        return {key: one for key, one in inner if one not in (None, "", [], {})}
    if isinstance(value, bool):
        return (value,)  # which does not equal 1
    return int(value) if isinstance(value, float) and value.is_integer() else value


def outcomes(given: Fields, truth: Fields) -> dict[str, float]:
    """Counts each field. A wrong value is both an extra one and a miss of the true one."""
    given, truth = compared(given), compared(truth)
    hits = [name for name in truth if name in given and given[name] == truth[name]]
    missed, extra = ([name for name in own if name not in hits] for own in (truth, given))
    pairs = zip(OUTCOMES, (hits, missed, extra), strict=True)
    return {f"{outcome}:{name}": 1.0 for outcome, names in pairs for name in names}


def f1(counts: Mapping[str, float]) -> float:
    """Scores the outcomes of one reply. With nothing to find and nothing given, it is right."""
    hits = sum(count for key, count in counts.items() if key.startswith(f"{HIT}:"))
    return 2 * hits / (hits + sum(counts.values())) if counts else 1.0
