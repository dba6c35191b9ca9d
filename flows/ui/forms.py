"""Builds the deployments' forms and descriptions, and reads what a filled form asks for.

A field starts empty, and its hint shows the present value. Only what was typed is ever sent, so a
form that is out of date can undo nothing.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from coevo_core.config.changes import shown
from coevo_core.config.schema import MOST_ROUNDS, Control, Settings
from coevo_core.config.validation import leaves
from coevo_core.errors import InputError
from flows.results.markdown import as_text, table

UNCHANGED = "unchanged"  # a menu cannot be emptied again
FIELDS = {"rounds": "rounds", "seed": "seed", "control": "control", "model": "model.name"}
MOST_CHARACTERS = 20_000

# A value ends where the next KEY= starts, unless it is in quotes.
_KEY = r"[A-Za-z_][\w.]*"
_QUOTED = r"""(?:'[^']*'|"(?:[^"\\]|\\.)*")"""
_NEXT = rf"""(?=\s*\Z|\s+['"]?{_KEY}\s*=)"""
_SETTING = re.compile(
    rf"\s*(?:(?P<whole>{_QUOTED})(?=\s|\Z)"
    rf"|(?P<key>{_KEY})\s*=(?:{_NEXT}|\s*(?:(?P<quoted>{_QUOTED})|(?P<plain>\[.*?\]|.+?)){_NEXT}))",
    re.DOTALL,
)


@dataclass(frozen=True)
class Form:
    tag: str
    description: str
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def schema(self) -> dict[str, Any]:
        placed = enumerate(self.fields.items())
        properties = {name: one | {"position": place} for place, (name, one) in placed}
        return {"title": "Parameters", "type": "object", "properties": properties}


def evolve_form(settings: Settings) -> Form:
    def hint(value: object, meaning: str) -> str:
        return f"Now **{as_text(value)}**. {meaning}"

    fields: dict[str, dict[str, Any]] = {
        "rounds": _field("Rounds", hint(settings.rounds, "How many to have in all."))
        | {"type": "integer", "minimum": 0, "maximum": MOST_ROUNDS},
        "seed": _field("Seed", hint(settings.seed, "Another seed trains every round again."))
        | {"type": "integer", "minimum": 0},
        "control": _field(
            "Control",
            hint(settings.control, "Trains again with one ingredient out, to see if it mattered."),
        )
        | {"enum": [UNCHANGED, *get_args(Control)], "default": UNCHANGED},
        "model": _field("Model", hint(settings.model.name, "A Hugging Face name or a folder.")),
        "other_settings": _field(
            "Other settings",
            "Any keys of params.yaml, such as `eval.limit=50 train_solver.batches=4`. A value may "
            "hold spaces. The deployment's Description lists the present values.",
        ),
    }
    present = [
        {"setting": key, "now": shown(value), "meaning": one.description}
        for key, one, value in leaves(settings)
    ]
    description = (
        f"Trains with the recipe {as_text(settings.recipe)}, and does only the work that is not "
        "finished. **Quick run** goes on with the present settings. **Custom run** changes those "
        "that you fill in, and no others. A trained run that a change replaces is kept, and "
        f"`coevo runs` lists it.\n\n{table(present)}"
    )
    return Form("set up and train", description, fields)


def one_more_round_form(settings: Settings) -> Form:
    description = (
        f"Adds one round, so that there are {settings.rounds + 1}, and trains it from the last. "
        "Choose **Quick run**."
    )
    return Form("add a round", description)


def evaluate_form(settings: Settings) -> Form:
    sets = as_text(", ".join(settings.eval.sources))
    fields = {
        "model": _field("Model", "base, best, latest, a round, a Hugging Face name or a folder.")
        | {"default": "latest"},
        "data": _field("Questions", f"A file or a built-in name. Empty means {sets}."),
        "limit": _field(
            "Limit",
            f"Questions per set, and 0 for all. Empty means {settings.eval.limit or 'all'}.",
        )
        | {"type": "integer", "minimum": 0},
    }
    description = "Scores a model on test questions. It trains nothing, and changes no setting."
    return Form("score a model", description, fields)


def assignments_of(chosen: Mapping[str, object], other_settings: str) -> list[str]:
    """Gives KEY=VALUE for each field that was filled in, and for each other setting."""
    typed = {
        FIELDS[name]: str(value).strip() for name, value in chosen.items() if value is not None
    }
    if typed.get("control") == UNCHANGED:
        del typed["control"]
    own = [f"{key}={value}" for key, value in typed.items() if value]
    return own + _split(other_settings)


def _split(text: str) -> list[str]:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"Other settings is longer than {MOST_CHARACTERS:,} characters")
    assignments, place = [], 0
    while rest := text[place:].strip():
        found = _SETTING.match(text, place)
        if not found or (found["whole"] and "=" not in found["whole"]):
            raise InputError(
                f"Other settings takes KEY=VALUE, such as filter.low=0.4, and not: {rest[:80]}"
            )
        if (value := found["plain"] or "").startswith(("'", '"')) and value.count(value[0]) == 1:
            raise InputError(f"Other settings: the quote after {found['key']}= is not closed")
        if quoted := found["whole"] or found["quoted"]:
            (value,) = shlex.split(quoted)
        assignments.append(value if found["whole"] else f"{found['key']}={value}")
        place = found.end()
    return assignments


def _field(title: str, description: str) -> dict[str, Any]:
    return {"title": title, "description": description, "type": "string"}
