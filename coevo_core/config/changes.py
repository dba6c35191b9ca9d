"""The differences between two sets of settings, as the user is told of them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from coevo_core.config.validation import Values, merge


@dataclass(frozen=True)
class Change:
    key: str
    old: Any
    new: Any

    def __str__(self) -> str:
        return f"{self.key} from {shown(self.old)} to {shown(self.new)}"


def changes_between(old: Values, new: Values) -> list[Change]:
    """Lists each setting of `new` that `old` does not have at that value."""
    before, after = _flattened(old), _flattened(new)
    differing = (key for key in after if key not in before or before[key] != after[key])
    return [Change(key, before.get(key), after[key]) for key in differing]


def new_values(changes: Iterable[Change]) -> Values:
    values: Values = {}
    for change in changes:
        value = change.new
        for name in reversed(change.key.split(".")):
            value = {name: value}
        values = merge(values, value)
    return values


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Values:
    found: Values = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        found |= _flattened(value, f"{key}.") if isinstance(value, Mapping) else {key: value}
    return found


def shown(value: Any) -> str:
    """Prints a value as it could be typed."""
    is_word = isinstance(value, str) and value.isprintable() and value.split() == [value]
    return value if is_word else json.dumps(value, ensure_ascii=False)
