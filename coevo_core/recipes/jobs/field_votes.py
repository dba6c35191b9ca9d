"""Self-training for `extract`: SFT on objects that are voted together field by field.

A small model finds a text's values far better than it names their fields. So its replies only
propose values, and those that stand in the text get their field by calibrated choice. Values that
are no quotation, such as lists and booleans, need a majority under their own field.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import fmean

from coevo_core.config.fields import GroupSize, Section, Temperature, Text, setting
from coevo_core.config.roles import Role
from coevo_core.grading.fields import Fields, as_json, filled, find_fields
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.curriculum import Solve
from coevo_core.recipe.phases import Map
from coevo_core.recipe.presets import DECAYING
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.jobs.self_labelling import (
    DRAW,
    INSTRUCTED,
    LEARN,
    LEARNING,
    NO_SETS,
    SelfLabelling,
    SelfLabellingSettings,
    Tally,
    texts_drawn,
)
from coevo_core.records import Attempt, Question, Vote
from coevo_core.scheduler import gather
from coevo_core.task.extract import Extract
from coevo_core.voting.fields import Candidate, agreed, assigned, quoted

KINDS = (("John Coltrane", "artist"), ("dark green", "colour"), ("Maria Costa", "person_name"))
ENDS = {"string": ('"',), "array": ("]",), "object": ("}",)}  # of a value, by its type
SCORED = {**NO_SETS, "metric": "field_f1"}


@dataclass(frozen=True)
class FieldOdds(Row):
    """This many `replies` quoted these `words` of a text. Each field has its log-probability."""

    question_id: str
    words: str
    replies: int
    logprobs: dict[str, float]


class Proposing(Section):
    samples: GroupSize = setting(5, "whole replies to each text", shown=True)
    per_field: int = setting(2, "more replies that start with each field", shown=True, ge=0, le=64)
    temperature: Temperature = setting(0.7, "of the solver")


class FieldVotesSettings(SelfLabellingSettings):
    task: Text | None = setting("extract", "the only one that it runs on", shown=True)
    solver: Role = setting(Role(max_tokens=512), "The only role.")
    vote: Proposing = setting(Proposing(), "The replies whose values are voted on.")


class FieldVotes(SelfLabelling[FieldVotesSettings]):
    summary = "For extract: SFT on its own values, checked against the text and the schema."
    description = (
        "The model fills in the fields for each text many times. Values that stand in the text are "
        "kept, each under the field that the model finds likeliest. It then learns to give those "
        "answers that it was surest of, which may be wrong."
    )
    source = "ours, with the calibration of arXiv 2309.17249"
    evidence = "raised field F1 by over 30 points on two schemas, with three seeds each"
    schema = FieldVotesSettings
    presets = {
        "smoke": {
            "solver": {"max_tokens": 40},
            "draw": {"texts": 12},
            "vote": {"samples": 2, "per_field": 1},
            "train_solver": {"steps": 2, "examples": 4, "learning_rate": 3e-4, "warmup_steps": 0},
            "eval": SCORED,
        },
        "learn": {
            **LEARN,
            "solver": {"max_tokens": 96},
            "draw": {"texts": 300},
            "filter": {"share": 0.9},
            "vote": {"samples": 4},
            "train_solver": {**DECAYING, "steps": 80, "examples": 8},
            "eval": SCORED,
        },
        "paper": {**INSTRUCTED, "rounds": 2, "vote": {"per_field": 0}, "eval": SCORED},
    }
    needs = ("pool", "fields")
    task: Extract
    phases = (
        DRAW,
        Solve(
            "propose",
            uses=["draw"],
            count=texts_drawn,
            replies=lambda settings: settings.vote.samples + 2 * settings.vote.per_field,
        ),
        Map(
            "weigh",
            over="proposed",
            record=FieldOdds,
            uses=["draw", "questions", "attempts"],
            count=texts_drawn,
            replies=lambda _: 4,
        ),
        Tally("verify", uses=["attempts"]),
        *LEARNING,
    )

    def kind_prompt(self, words: str) -> Prompt:
        asked = 'What kind of thing is "{}"?'.format
        system = f"Say what kind of detail each is. Kinds: {self.task.listed_fields}"
        return Prompt(system, asked(words), tuple((asked(one), kind) for one, kind in KINDS))

    def longest_solver_prompt(self, question: str) -> Prompt:
        prompts = (self.solver_prompt(question), self.kind_prompt(question))
        return max(prompts, key=lambda prompt: sum(len(text) for _, text in prompt.turns()))

    async def propose(self, run: Run, text: Question) -> None:
        if self.is_too_long(run, text):
            return
        own = self.settings.vote
        started = [self._started(text.text, name) for name in self.task.form.fields]
        led = [run.attempt(text, own.per_field, prompt=prompt) for prompt in started]
        await gather([run.attempt(text, own.samples), *led])

    def proposed(self, run: Run, count: int | None = None) -> list[tuple[Question, list[Attempt]]]:
        """Pairs each text with the replies to it, of which the whole ones come first."""
        pairs = ((text, self.attempts[text.question_id]) for text in self.tables.questions)
        return [(text, own) for text, own in pairs if own]

    async def weigh(self, run: Run, proposed: tuple[Question, list[Attempt]]) -> list[FieldOdds]:
        """Adds how likely the field is as the words' kind, and the words as the field's value."""
        (text, attempts), score = proposed, run.solver.score
        started = {name: self._started(text.text, name) for name in self.task.form.fields}

        async def odds(words: str, count: int) -> FieldOdds:
            kind = self.kind_prompt(words)
            named = [score(kind, name) for name in started]
            given = [score(prompt, _as_value(words, prompt)) for prompt in started.values()]
            totals = [*map(sum, await gather([*named, *given]))]
            logprobs = {name: sum(totals[n :: len(started)]) for n, name in enumerate(started)}
            return FieldOdds(text.question_id, words, count, logprobs)

        counts = quoted(map(_fields, attempts), text.text)
        return await gather([odds(*pair) for pair in counts.items()])

    def verify(self, run: Run) -> list[Vote]:
        from coevo_core.voting.propagation import propagated

        rows, candidates = self.tables.weigh, defaultdict(list)
        settled = propagated([row.words for row in rows], [row.logprobs for row in rows])
        for row, chances in zip(rows, settled, strict=True):
            candidates[row.question_id].append(Candidate(row.words, row.replies, chances))
        return [self._vote(q, own, candidates[q.question_id]) for q, own in self.proposed(run)]

    def _vote(self, text: Question, attempts: list[Attempt], candidates: list[Candidate]) -> Vote:
        """With no value at all, the answer is empty only if most whole replies say so."""
        form, samples = self.task.form, self.settings.vote.samples
        replies = [*map(_fields, attempts)]
        # A reply that was made to start with a boolean or a choice cannot leave it out.
        replies[samples:] = (
            {k: v for k, v in one.items() if k in form.required or isinstance(v, list | dict)}
            for one in replies[samples:]
        )
        choices = assigned(form, text.text, candidates) | agreed(form, text.text, replies)
        values = {name: choice.value for name, choice in choices.items()}
        values |= form.own(values)
        empty = [bool(one.answer) and not filled(_fields(one)) for one in attempts[:samples]]
        sure = fmean([one.chance for one in choices.values()] or empty)
        is_sound = (choices or sure > 0.5) and not form.error_in(values)
        label = as_json(values) if is_sound else None
        return Vote(self.round, text.question_id, label, sure, 0, 0, False, 0)

    def _started(self, text: str, name: str) -> Prompt:
        """Asks for one field alone. It leaves a last space to the value's first token."""
        types = self.task.form.fields[name].get("type", "string")
        kind = types if isinstance(types, str) else min(types, key=lambda one: one == "null")
        lead = f"{{{as_json(name)}:" + ' "' * (kind == "string")
        return replace(self.solver_prompt(text), form=(Blank(lead, ENDS.get(kind, (",", "}"))),))


def _as_value(words: str, prompt: Prompt) -> str:
    return words if prompt.form[0].lead.endswith('"') else f" {words}"


def _fields(attempt: Attempt) -> Fields:
    return find_fields(after_thinking(attempt.text))
