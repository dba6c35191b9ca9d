"""Reads the JSON Schema of an extraction, and checks values against it. Nothing is ever fetched."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from coevo_core.data.files import read_bytes
from coevo_core.errors import InputError, blaming
from coevo_core.grading.calls import MOST_LEVELS, is_shallow
from coevo_core.grading.fields import Fields, filled
from coevo_core.text import decode

MOST_BYTES, MOST_FIELDS = 2**20, 100
_NOT_COPIED = ("enum", "const", "format")


class Schema:
    """Its `fields` are the properties at its top, each with its references followed."""

    def __init__(self, document: Any) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        if not (isinstance(document, dict) and isinstance(document.get("properties"), dict)):
            raise InputError('a schema is a JSON object that lists its fields under "properties"')
        if not 0 < len(document["properties"]) <= MOST_FIELDS:
            raise InputError(f"a schema has 1 to {MOST_FIELDS} fields")
        is_named = isinstance(document.get("$schema"), str)
        kind = validators.validator_for(document if is_named else {}, Draft202012Validator)
        try:
            kind.check_schema(document)
        except SchemaError as error:
            raise InputError(f"{error.json_path} is not valid: {error.message[:200]}") from None
        # An empty registry has no way to retrieve anything.
        self.document, self._validator = document, kind(document, registry=Registry())
        for reference in _references(document):
            self._target(reference)
        self.fields = {name: self._plain(own) for name, own in document["properties"].items()}
        self.required = [name for name in document.get("required", ()) if name in self.fields]
        self.error_in(dict.fromkeys(self.fields, ""))  # it finds references that go in a circle

    @classmethod
    def read(cls, path: Path) -> "Schema":
        with blaming(path):
            if len(raw := read_bytes(path)) > MOST_BYTES:
                raise InputError(f"it is larger than the limit of {MOST_BYTES // 2**20} MB")
            try:
                if not is_shallow(document := json.loads(decode(raw).text)):
                    raise RecursionError
            except ValueError as error:
                raise InputError(f"not JSON: {error}") from None
            except RecursionError:
                raise InputError(f"nested past the limit of {MOST_LEVELS} levels") from None
            return cls(document)

    def own(self, found: Fields) -> Fields:
        """Keeps its own filled fields, and gives null to a required one that allows it."""
        nulls = {name: None for name in self.required if self.fits(name, None)}
        values = nulls | filled(found)
        return {name: values[name] for name in self.fields if name in values}

    def fits(self, name: str, value: Any) -> bool:
        own = self.document["properties"][name]
        return not _first_error(self._validator.evolve(schema=own), value)

    def error_in(self, found: Fields) -> str | None:
        return _first_error(self._validator, found)

    def is_copied(self, name: str) -> bool:
        """Says whether the field's strings are the text's own words, and not a choice or a date."""
        own = self.fields[name]
        inner = self._plain(own.get("items"))
        return not any(key in one for key in _NOT_COPIED for one in (own, inner))

    def _plain(self, own: Any, depth: int = 0) -> dict[str, Any]:
        """Follows a reference, or the one choice beside null that an optional field has."""
        if not isinstance(own, dict) or depth > MOST_LEVELS:
            return {}
        choices = [
            *(one for key in ("anyOf", "oneOf", "allOf") for one in own.get(key, ())),
            *([self._target(own["$ref"])] if "$ref" in own else []),
        ]
        choices = [one for one in choices if one != {"type": "null"}]
        return (self._plain(choices[0], depth + 1) if len(choices) == 1 else {}) | own

    def _target(self, reference: str) -> Any:
        from referencing import Registry
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        if not reference.startswith("#"):
            raise InputError(
                f"the reference {reference[:100]!r} leads out of the file, and none is fetched. "
                'Copy its target under "$defs".'
            )
        root = Registry().with_resource("", DRAFT202012.create_resource(self.document))
        try:
            return root.resolver().lookup(reference).contents
        except (Unresolvable, ValueError, TypeError):
            raise InputError(f"the reference {reference[:100]!r} leads nowhere") from None


def _first_error(validator: Any, value: Any) -> str | None:
    from referencing.exceptions import Unresolvable

    try:
        errors = [*validator.iter_errors(value)]
    except (RecursionError, Unresolvable):
        raise InputError("the schema's references go in a circle, or lead nowhere") from None
    return next((f"{one.json_path}: {one.message[:200]}" for one in errors), None)


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        own = (value.get(key) for key in ("$ref", "$dynamicRef"))
        yield from (one for one in own if isinstance(one, str))
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _references(inner)
