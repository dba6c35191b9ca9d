"""Texts from which the fields of a JSON Schema are taken."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from coevo_core.config import fields
from coevo_core.config.fields import Section, setting
from coevo_core.data.cells import Cells, structured
from coevo_core.data.schemas import Schema
from coevo_core.errors import InputError, suggest
from coevo_core.grading.calls import read_json
from coevo_core.grading.fields import as_json, compared, f1, filled, find_fields, outcomes
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Prompt
from coevo_core.task.base import Labelled, Text
from coevo_core.task.texts import TEXT_COLUMNS, TextTask
from coevo_core.training.rollouts import Reward

# They show the layout with fields of their own, so they favour none of the user's.
EXAMPLES = (
    ("Play Blue Train by John Coltrane", {"album": "Blue Train", "artist": "John Coltrane"}),
    (
        "Do you have a dark green jacket for under 40 euros?",
        {"colour": "dark green", "product": "jacket", "price": "under 40 euros"},
    ),
    ("Please call Maria Costa back", {"person": "Maria Costa"}),
)


class Extraction(Section):
    path: fields.Text | None = setting(None, "a file with the JSON Schema of a reply", shown=True)


class Extract(TextTask):
    name = kind = section = "extract"
    offers = ("votes", "checker", "replies", "fields")
    schema = Extraction
    recipe, metric = "field_votes", "field_f1"
    right_if = "it gives every true field and no other, whatever their letter case"
    flags = {"data": "given.source", "schema": "extract.path"}
    columns = {
        "question": TEXT_COLUMNS,
        "answer": ("answer", "fields", "label", "json", "output", "target", "expected"),
    }

    @cached_property
    def form(self) -> Schema:
        if not (path := self.settings.extract.path):
            raise InputError("the task extract needs a JSON Schema: --schema FILE")
        return Schema.read(Path(path))

    @cached_property
    def listed_fields(self) -> str:
        """Lists the fields in a line, with what the schema says of any that is not just a text."""

        def described(name: str) -> str:
            own = self.form.fields[name]
            keys = ("format", "enum", "items", "properties")
            shape = [as_json(own[key]) for key in keys if key in own]
            kind = [str(own["type"])] if own.get("type", "string") != "string" else []
            notes = "; ".join(filter(None, [*kind, *shape, own.get("description")]))
            return f"{name} ({notes})" if notes else name

        return ", ".join(map(described, self.form.fields))

    def validate(self) -> None:
        self.prompt("")

    def prompt(self, question: str) -> Prompt:
        if self.style == "paper":
            return Prompt(
                "Copy the details of each text into one JSON object, and write nothing else. Leave "
                "out any field that the text does not give. The object must fit this JSON Schema:\n"
                + as_json(self.form.document),
                question,
            )
        system = f"Copy the details of each text into JSON. Fields: {self.listed_fields}"
        return Prompt(system, question, tuple((text, as_json(own)) for text, own in EXAMPLES))

    def answer_in(self, cells: Cells) -> str:
        value, column = cells.by_role("answer")
        # An empty object counts as a blank cell, and here it is an answer.
        value = structured(cells.row.values.get(column) if value is None else value)
        if not isinstance(value, dict):
            raise InputError(f"'{column}' should be a JSON object; write {{}} for no fields")
        if odd := next((name for name in filled(value) if name not in self.form.fields), None):
            hint = suggest(odd, self.form.fields)
            raise InputError(f"{odd[:80]!r} is not a field of the schema. {hint}")
        try:
            answer = as_json(own := self.form.own(value))
        except TypeError as fault:
            raise InputError(f"'{column}' should hold only what JSON can: {fault}") from None
        if error := self.form.error_in(own):
            raise InputError(f"'{column}' does not fit the schema at {error}")
        return answer

    def read(self, reply: Text) -> str | None:
        """The whole reply must be an object that fits the schema."""
        found = read_json(after_thinking(reply.text))
        is_valid = isinstance(found, dict) and not self.form.error_in(found)
        return as_json(self.form.own(found)) if is_valid else None

    def find(self, reply: Text) -> str | None:
        found = find_fields(text := after_thinking(reply.text))
        return as_json(self.form.own(found)) if found or "{}" in text else None

    def same(self, one: str, other: str) -> bool:
        return bool(compared(json.loads(one)) == compared(json.loads(other)))

    def credit(self, answer: str | None, truth: str) -> Mapping[str, float]:
        counts = outcomes(json.loads(answer or "{}"), json.loads(truth))
        return {"field_f1": f1(counts) if answer else 0.0, **counts}

    async def check(self, question: Labelled, reply: Text) -> Reward:
        """A reply that fits the schema earns the F1 of its fields."""
        reward = self.match(answer := self.read(reply), question.label)
        earned = self.credit(answer, question.label)["field_f1"] if question.label else 0.0
        return replace(reward, value=earned, parts=reward.parts | {"match": earned})
