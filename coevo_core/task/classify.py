"""Texts that are each sorted into one of the user's labels."""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Self

from pydantic import model_validator

from coevo_core.config import fields
from coevo_core.config.fields import Section, setting
from coevo_core.data.cells import Cells
from coevo_core.data.files import SUFFIXES
from coevo_core.data.labels import Label, checked_labels, label_key, read_labels
from coevo_core.data.overlap import overlapping
from coevo_core.data.values import checked_text
from coevo_core.errors import InputError, blaming, suggest
from coevo_core.grading.fields import outcomes
from coevo_core.grading.thinking import after_thinking
from coevo_core.progress import log
from coevo_core.prompting import Prompt
from coevo_core.sampling.policy import Policy
from coevo_core.scheduler import gather
from coevo_core.task.base import Text
from coevo_core.task.texts import TEXT_COLUMNS, TextTask

# They show the layout with labels of their own, so they favour none of the user's.
EXAMPLES = (
    ("my card was charged twice", "double_charge"),
    ("who scored in last night's match", "sports_results"),
    ("put on some jazz", "play_music"),
)


class Labels(Section):
    labels: list[fields.Text] = setting([], "that a text may get", shown=True)
    path: fields.Text | None = setting(None, "or a file of them, with descriptions or examples")
    question: fields.Text = setting("What is its topic?", "asked of each text", shown=True)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.labels and self.path:
            raise ValueError("set labels or path, and not both")
        return self


class Classify(TextTask):
    name = kind = section = "classify"
    offers = ("votes", "checker", "replies", "classes")
    schema = Labels
    recipe = "calibrated_labels"
    right_if = "it gives the text's true label"
    flags = {"data": "given.source", "labels": "classify.labels"}
    columns = {
        "question": TEXT_COLUMNS,
        "answer": (
            "label",
            "category",
            "class",
            "intent",
            "topic",
            "sentiment",
            "answer",
            "target",
        ),
    }

    def assignments(self, flags: Mapping[str, str]) -> list[str]:
        changes = super().assignments({k: v for k, v in flags.items() if k != "labels"})
        typed = flags.get("labels", "")
        if typed and ("," not in typed or typed.lower().endswith(SUFFIXES)):
            return [*changes, f"classify.path={typed}"]
        names = [name.strip() for name in typed.split(",") if name.strip()]
        return changes + [f"classify.labels={json.dumps(names, ensure_ascii=False)}"] * bool(names)

    @cached_property
    def labels(self) -> list[Label]:
        own = self.settings.classify
        if own.path:
            return read_labels(Path(own.path), self._warnings.append)
        if not own.labels:
            raise InputError("the task classify needs its labels: --labels A,B,C or --labels FILE")
        with blaming("classify.labels"):
            return checked_labels(map(Label, own.labels))

    @cached_property
    def shown(self) -> tuple[tuple[str, str], ...]:
        """Lists the user's texts with their labels, which take turns."""
        turns = zip_longest(*([(text, one.name) for text in one.examples] for one in self.labels))
        return tuple(pair for turn in turns for pair in turn if pair)

    def validate(self) -> None:
        texts, settings = [text for text, _ in self.shown], self.settings.eval
        for warning in self._warnings:
            log.warning(f"{self.settings.classify.path}: {warning}")
        for source in [*settings.datasets, *settings.validation] if texts else ():
            held_out = (item.question for item in self.load(source, settings.names, quiet=True))
            if copies := overlapping(texts, held_out):
                raise InputError(
                    f"{self.settings.classify.path}: the example {min(copies)[:80]!r} copies a row "
                    f"of {source}. Take it out of one of the two files."
                )

    def prompt(self, question: str) -> Prompt:
        def asked(text: str) -> str:
            return f"Text: {text}\n{self.settings.classify.question}"

        listed = " " + ", ".join(label.name for label in self.labels)
        if any(label.description or "," in label.name for label in self.labels):
            listed = "".join(f"\n- {': '.join(filter(None, label[:2]))}" for label in self.labels)
        is_plain = self.style == "paper"
        system = f"Reply with the label of each text{', and nothing else' * is_plain}. Labels:"
        shown = self.shown or (() if is_plain else EXAMPLES)
        return Prompt(system + listed, asked(question), tuple((asked(t), a) for t, a in shown))

    async def weigh(self, solver: Policy, prompt: Prompt) -> dict[str, float]:
        """Returns the log-probability of each label as the reply."""
        replies = [solver.force(prompt, n) if ends else n for n, ends in self._must_end.items()]
        scores = await gather([solver.score(prompt, reply) for reply in replies])
        return dict(zip(self._must_end, map(sum, scores), strict=True))

    def answer_in(self, cells: Cells) -> str:
        value, column = cells.by_role("answer")
        if not (label := checked_text(value, column)):
            raise InputError(f"'{column}' is empty")
        if label_key(label) not in self._names:
            hint = suggest(label, self._names.values())
            raise InputError(f"{label[:80]!r} is not one of the labels. {hint}")
        return self._names[label_key(label)]

    def read(self, reply: Text) -> str | None:
        return self._names.get(label_key(after_thinking(reply.text)))

    def find(self, reply: Text) -> str | None:
        """A reply that names several labels gives none."""
        named = set(self._mention.findall(label_key(after_thinking(reply.text))))
        return self._names[named.pop()] if len(named) == 1 else None

    def same(self, one: str, other: str) -> bool:
        return one == other

    def credit(self, answer: str | None, truth: str) -> Mapping[str, float]:
        counts = outcomes({answer: True} if answer else {}, {truth: True})
        return {"macro_f1": float(answer == truth), **counts}

    @cached_property
    def _must_end(self) -> dict[str, bool]:
        """A label that starts another is weighed with the reply's end, or it would always win.

        For any other label, an untrained model's doubt about where to stop would only add noise.
        """
        names = [label.name for label in self.labels]
        return {name: sum(other.startswith(name) for other in names) > 1 for name in names}

    @cached_property
    def _warnings(self) -> list[str]:
        return []

    @cached_property
    def _names(self) -> dict[str, str]:
        return {label_key(label.name): label.name for label in self.labels}

    @cached_property
    def _mention(self) -> re.Pattern[str]:
        longest_first = map(re.escape, sorted(self._names, key=len, reverse=True))
        return re.compile(rf"(?<!\w)(?:{'|'.join(longest_first)})(?!\w)")
