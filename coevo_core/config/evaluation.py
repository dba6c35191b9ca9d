"""The settings of how a run is scored and when it stops."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from coevo_core.config.fields import Count, Section, Temperature, Text, setting
from coevo_core.config.roles import Api, Teacher
from coevo_core.config.sets import BUILT_IN, SUITES
from coevo_core.errors import suggest

AlarmName = Literal[
    "repetition",
    "no_novelty",
    "one_label",
    "wrong_labels",
    "length",
    "entropy",
    "no_signal",
    "unreadable_judge",
    "regression",
    "gaming",
    "weak_anchor",
]
POOLED = ("macro_f1", "field_f1")  # from the counts of a whole set, and no mean over its questions
# Partial credit for the greedy reply. On a set that has none, each is its accuracy.
CREDITS: tuple[str, ...] = (
    "f1",
    "recall",
    "squad_em",
    "squad_f1",
    "constraints",
    "rubric",
    "score",
    "ndcg",
)
# These are scored only on the questions that have them.
SUBSETS = ("with_rows", "no_rows")
CREDITS += ("runs", *SUBSETS, *POOLED)


def samples_needed(metric: str) -> int:
    if metric in ("accuracy", "greedy", *CREDITS):
        return 0
    if metric == "majority":
        return 3
    if found := re.fullmatch(r"pass@([1-9]\d{0,3})", metric):
        return int(found[1])
    names = ", ".join(("accuracy", "greedy", "majority", *CREDITS))
    raise ValueError(f"'{metric}' is not {names}, or pass@ and a number")


class Columns(Section):
    question: list[Text] = setting([], "its name in your files; empty tries the common names")
    answer: list[Text] = setting([], "likewise")
    id: list[Text] = setting([], "likewise; with none, rows are numbered")
    choices: list[Text] = setting([], "likewise, for multiple choice")


class Evaluation(Section):
    datasets: list[Text] = setting(
        ["word_problems"], "test sets: built-in names, files or hub names", shown=True
    )
    validation: list[Text] = setting(
        ["word_problems_validation"], "sets to tune settings and choose `best` on", shown=True
    )
    seen: list[Text] = setting([], "sets whose questions the recipe is given; scored apart")
    keep: list[Text] = setting([], "sets of other skills; a round that loses one is rolled back")
    limit: Count | None = setting(None, "questions per set; null is all", shown=True)
    samples: int = setting(
        4, "sampled replies per question, beside the greedy one", shown=True, ge=0, le=1024
    )
    temperature: Temperature = setting(0.8, "of those samples")
    metric: Text = setting("accuracy", "the headline, such as accuracy, pass@K or f1", shown=True)
    grading: Literal["strict", "lenient"] = setting("lenient", "of the headline: strict or lenient")
    answers: Literal["maths", "text"] = setting("maths", "how your files' plain answers compare")
    context: Literal["none", "passage", "search"] = setting(
        "none", "what the solver sees beside a question on a text: none, passage or search"
    )
    judge_model: Text | None = setting(None, "that grades rubrics; null is the base model")
    judge_server: Text | None = setting(None, "an OpenAI-compatible server of that model")
    judge_api: Api = setting("auto", "the server's: chat or completions; auto asks it once")
    judge_tokens: Count = setting(512, "its longest verdict")
    columns: Columns = setting(Columns(), "Where your files have names of their own.")

    @property
    def names(self) -> dict[str, list[str]]:
        """Returns what a reader needs to know of the user's files."""
        return {**self.columns.model_dump(), "answers": [self.answers]}

    @property
    def judge(self) -> Teacher:
        return Teacher(
            model=self.judge_model,
            server=self.judge_server,
            api=self.judge_api,
            max_tokens=self.judge_tokens,
        )

    @property
    def sources(self) -> list[str]:
        return [*self.of_task, *self.keep]

    @property
    def of_task(self) -> list[str]:
        """Lists the sets that the run's own task reads, which those to keep are not."""
        return [*self.datasets, *self.validation, *self.seen]

    @field_validator("datasets", "validation", "seen", "keep")
    @classmethod
    def _bare_names_are_known(cls, names: list[str]) -> list[str]:
        for name in names:
            if not (name in BUILT_IN or re.search(r"[./]", name) or Path(name).exists()):
                raise ValueError(f"unknown data set '{name}'. {suggest(name, BUILT_IN)}")
        return names

    @model_validator(mode="after")
    def _sets_are_distinct(self) -> Self:
        names = self.sources
        names += [member.name for name in names for member in SUITES.get(name, ())]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(
                    f"'{name}' may appear only once in datasets, validation, seen and keep"
                )
        return self

    @model_validator(mode="after")
    def _headline_can_be_measured(self) -> Self:
        needed = samples_needed(self.metric)
        if needed > self.samples:
            raise ValueError(f"{self.metric} needs {needed} samples, and samples is {self.samples}")
        if needed and (suites := SUITES.keys() & set(self.sources)):
            raise ValueError(
                f"the suite {suites.pop()} answers most sets greedily, so it has no {self.metric}; "
                "set metric to accuracy, or list its sets by name"
            )
        return self


class EarlyStop(Section):
    patience: Count | None = setting(None, "rounds without a new best on validation; null is off")
    alarms: list[AlarmName] = setting([], "names of the alarms that end the run")
    retries: Annotated[int, Field(ge=0)] | None = setting(
        1, "new tries after a round is rolled back; null rolls none back"
    )
