"""Turns nested values into typed settings, or into one message that names each wrong key."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from reprlib import repr as brief
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from coevo_core.config.schema import Settings
from coevo_core.errors import InputError, suggest

S = TypeVar("S", bound=Settings)
Values = dict[str, Any]


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Values:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(merged.get(key), Mapping) and isinstance(value, Mapping | None):
            # A section whose lines are all commented out reads as null.
            value = merge(merged[key], value or {})
        merged[key] = value
    return merged


def leaves(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, FieldInfo, Any]]:
    """Yields the dotted key, the field and the value of every single setting."""
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, field, value


def validate(schema: type[S], values: Mapping[str, Any]) -> S:
    defaults = schema()
    try:
        # Merged first, because two sections of one class can have different defaults.
        return schema.model_validate(merge(defaults.model_dump(), values))
    except ValidationError as error:
        raise InputError("\n".join(_explain(fault, defaults) for fault in error.errors())) from None


def unknown_key(key: str, defaults: BaseModel) -> str:
    keys = [known for known, _, _ in leaves(defaults)]
    sections = list(type(defaults).model_fields)
    parent, _, name = key.rpartition(".")
    siblings = [known for known in keys if known.startswith(f"{parent}.")] if parent else sections
    elsewhere = [known for known in keys if known.endswith(f".{name}")]
    near = get_close_matches(name.lower(), [known.split(".")[-1] for known in siblings], n=1)
    if near:
        hint = f"Did you mean '{f'{parent}.{near[0]}'.lstrip('.')}'?"
    elif elsewhere:
        hint = suggest(key, elsewhere)
    else:
        hint = f"Choose from: {', '.join(siblings or sections)}."
    return f"unknown key '{key}'. {hint}"


def _explain(fault: Mapping[str, Any], defaults: Settings) -> str:
    key = ".".join(map(str, fault["loc"]))
    match fault["type"]:
        case "extra_forbidden" | "invalid_key":
            return unknown_key(key, defaults)
        case "value_error":
            return f"{key}: {fault['ctx']['error']}".removeprefix(": ")
        case "model_type":
            return f"{key} should be a section of keys, not {brief(fault['input'])}"
        case _:
            rule = fault["msg"].removeprefix("Input ")
            separator = " " if rule.startswith("should") else ": "
            return f"{key}{separator}{rule} (found {brief(fault['input'])})"
