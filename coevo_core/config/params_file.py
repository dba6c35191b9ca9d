"""Reads, edits and writes the text of params.yaml, as YAML 1.2 like DVC."""

import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from ruamel.yaml import YAML, events
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from coevo_core.config.schema import Settings
from coevo_core.config.validation import Values, leaves, unknown_key
from coevo_core.errors import InputError, blaming
from coevo_core.text import decode

MAX_BYTES = 100_000
MAX_DEPTH = 8
MAX_ALIASES = 16
COMMENT_COLUMN = 32
LONGEST_LIST = 80  # characters; a longer one has an item to a line
ORDER = (
    *("format", "recipe", "task", "rounds", "inherited_rounds", "seed", "control"),
    *("classify", "extract", "sql", "toolset", "environment", "checker", "model", "tuning"),
    *("prompts", "given", "challenger", "planner", "solver", "judge", "teacher"),
    *("train_challenger", "generate", "vote", "solve", "train_solver", "labelled", "..."),
    *("eval", "early_stop", "spending", "compute"),
)

_BARE = re.compile(r"[A-Za-z][\w/.-]*", re.ASCII)


def read_text(path: Path) -> str:
    """Reads the file in any encoding that a common editor saves."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_BYTES:,} bytes")
    return decode(path.read_bytes()).text


def parse(text: str) -> Values:
    values = _load(text)
    if not isinstance(values, dict):
        raise InputError("expected lines of the form 'key: value'")
    return values


def parse_assignment(assignment: str, defaults: BaseModel) -> Values:
    """`filter.low=0.4` as nested values. The value is YAML, unless the key takes text."""
    key, equals, text = assignment.partition("=")
    key = key.strip()
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, not '{assignment}'")
    known = {name: (field, value) for name, field, value in leaves(defaults)}
    if key not in known:
        if inner := [name for name in known if name.startswith(f"{key}.")]:
            raise InputError(f"'{key}' is a section. Set one of: {', '.join(inner)}.")
        raise InputError(unknown_key(key, defaults))
    with blaming(key):
        value = _typed(text, *known[key])
    for name in reversed(key.split(".")):
        value = {name: value}
    return value


def edit(text: str, changes: Mapping[str, Any], only: bool = False) -> str:
    """Makes the changes, and keeps comments and order. With `only`, no other key stays."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = MAX_BYTES
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    document = yaml.load(text)
    _assign(document, _escaped(changes), only)
    edited = io.StringIO()
    yaml.dump(document, edited)
    return edited.getvalue()


def render(settings: Settings) -> str:
    """Writes a commented file of the main settings, and of all that differ from their defaults."""
    return "\n".join(_lines(settings, type(settings)(), indent="")) + "\n"


def _typed(text: str, field: FieldInfo, default: Any) -> Any:
    takes_text = isinstance(default, str) or re.search("str|Literal", str(field.annotation))
    if isinstance(default, list):
        return _load(text) if text.startswith("[") else [text if takes_text else _load(text)]
    return text if takes_text and text != "null" else _load(text)


def _load(text: str) -> Any:
    try:
        _check_shape(text)
        return json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{line}{str(error.problem).partition(' with value')[0]}") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}") from None


def _check_shape(text: str) -> None:
    depth = aliases = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        depth += isinstance(event, events.CollectionStartEvent)
        depth -= isinstance(event, events.CollectionEndEvent)
        aliases += isinstance(event, events.AliasEvent)
        if depth > MAX_DEPTH or aliases > MAX_ALIASES:
            raise InputError(
                f"line {event.start_mark.line + 1}: past the limit of "
                f"{MAX_DEPTH} levels of nesting and {MAX_ALIASES} aliases"
            )


def _escaped(value: Any) -> Any:
    """Outside double quotes, YAML would fold a rare line break, such as U+0085, into a space."""
    if isinstance(value, Mapping):
        return {key: _escaped(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(_escaped, value)]
    is_plain = not isinstance(value, str) or value.isprintable()
    return value if is_plain else DoubleQuotedScalarString(value)


def _assign(document: Any, changes: Mapping[str, Any], only: bool) -> None:
    for key in [key for key in document if only and key not in changes]:
        del document[key]
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(document.get(key), Mapping):
            if document[key].anchor.value:
                # Another section is an alias of this one, and must keep its values.
                document[key] = CommentedMap(document[key].items())
            _assign(document[key], value, only)
        elif key in document:
            document[key] = value
        else:
            # At the end it would land under the comment that introduces the next section.
            document.insert(0, key, value)


def _lines(section: BaseModel, defaults: BaseModel, indent: str) -> list[str]:
    lines = []
    fields = type(section).model_fields
    for name in sorted(fields, key=_place if isinstance(section, Settings) else lambda _: 0):
        field = fields[name]
        value, default = getattr(section, name), getattr(defaults, name)
        if isinstance(value, BaseModel):
            if inner := _lines(value, default, f"{indent}  "):
                lines += [_commented(f"{indent}{name}:", field.description), *inner]
        elif value != default or field.json_schema_extra != {"shown": False}:
            line, items = f"{indent}{name}: {_scalar(value)}", []
            if isinstance(value, list) and len(line) > LONGEST_LIST:
                line, items = f"{indent}{name}:", value
            lines.append(_commented(line, field.description))
            lines += [f"{indent}- {_scalar(item)}" for item in items]
    return lines


def _place(name: str) -> int:
    """Sorts sections in the order of a round, wherever each is declared."""
    return ORDER.index(name if name in ORDER else "...")


def _commented(line: str, comment: str | None) -> str:
    return f"{line.ljust(COMMENT_COLUMN - 2)}  # {comment}" if comment else line


def _scalar(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_scalar, value))}]"
    if isinstance(value, str) and _BARE.fullmatch(value) and _load(value) == value:
        return value
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)
