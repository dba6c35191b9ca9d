"""Grades replies to held-out questions of each kind, strictly and leniently."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice, starmap
from statistics import fmean
from typing import Any, NamedTuple

from coevo_core.evaluation.squad import squad_scores
from coevo_core.grading import calls, programs
from coevo_core.grading.answers import final_answer, last_box
from coevo_core.grading.code_blocks import find_program, read_program
from coevo_core.grading.grader import same_answer
from coevo_core.grading.instructions import Rule, follows
from coevo_core.grading.short_answers import find_short, overlap, read_short
from coevo_core.judging.ratings import MIDDLE
from coevo_core.judging.rulings import read_ruling, rubric_claims, ruling_of
from coevo_core.play.recipe import Recipe
from coevo_core.play.ruling import claim_prompt, hear
from coevo_core.prompts.prose import read_prose
from coevo_core.records import ANSWER, CALLS, CODE, INSTRUCTIONS, RUBRIC, TEXT, HeldOut
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.sampling.protocol import Decoding

JUDGE_TEMPERATURE = 0.01  # next to greedy


class Grade(NamedTuple):
    """`lenient` is the strict `answer` wherever there is one. `is_right` is None at a time-out.

    With no `strict` grade of its own, an answer earns the lenient one, and no answer nothing.
    """

    answer: str | None
    lenient: str | None
    is_right: bool | None
    error: str | None = None
    credit: Mapping[str, float] = {}
    strict: "Grade | None" = None
    verdicts: str | None = None

    @property
    def strictly(self) -> "Grade":
        nothing = Grade(None, None, False, credit=dict.fromkeys(self.credit, 0.0))
        return self.strict or (nothing if self.answer is None else self)


def grade(
    recipe: Recipe[Any],
    work: Sequence[tuple[HeldOut, Reply]],
    judge: Callable[[], Policy] | None = None,
) -> list[Grade]:
    """The questions are of one kind."""
    kind = work[0][0].kind
    if kind == CODE:
        return _programs(recipe, work)
    if kind == RUBRIC:
        assert judge
        return _by_rubric(recipe.settings.prompts.style, judge(), work)
    graders: dict[str, Callable[..., Grade]] = {
        ANSWER: partial(_answer, recipe),
        CALLS: _calls,
        TEXT: _text,
        INSTRUCTIONS: _obeyed,
    }
    return [*starmap(graders[kind], work)]


def _answer(recipe: Recipe[Any], item: HeldOut, reply: Reply) -> Grade:
    answer = recipe.read_answer(reply) if recipe.answers_in == ANSWER else last_box(reply.text)
    lenient = final_answer(reply.text) if answer is None else answer
    return Grade(answer, lenient, lenient is not None and same_answer(lenient, item.answer))


def _text(item: HeldOut, reply: Reply) -> Grade:
    found = find_short(reply.text)
    is_right = found is not None and same_answer(found, item.answer)
    credit = overlap(found, item.answer)
    if item.passage and item.document:  # as SQuAD is laid out
        credit |= squad_scores(found, item.answer)
    return Grade(read_short(reply.text), found, is_right, credit=credit)


def _obeyed(item: HeldOut, reply: Reply) -> Grade:
    """Lenient is IFEval's loose reading."""
    text, rules = read_prose(reply.text), [Rule(*rule) for rule in json.loads(item.answer)]

    def graded(loosely: bool) -> Grade:
        met = [follows(text or "", rule, loosely) for rule in rules]
        return Grade(text, text, all(met), credit={"constraints": fmean(met)})

    return graded(loosely=True)._replace(strict=graded(loosely=False))


def _by_rubric(style: str, judge: Policy, work: Sequence[tuple[HeldOut, Reply]]) -> list[Grade]:
    """A reply is right if it more likely than not meets every criterion."""
    texts = [read_prose(reply.text) for _, reply in work]
    claims = [
        rubric_claims(item.item_id, item.question, text, item.answer)
        for (item, _), text in zip(work, texts, strict=True)
    ]
    prompts = [claim_prompt(style, claim) for own in claims for claim in own]
    heard, grades = iter(hear(judge, prompts, 1, Decoding(JUDGE_TEMPERATURE), seed=0)), []
    for text, own in zip(texts, claims, strict=True):
        replies = [*islice(heard, len(own))]
        rulings = [*map(ruling_of, replies)]
        met = [ruling.value for ruling in rulings] or [0.0]  # an unreadable one counts as no
        problem = next((ruling.problem for ruling in rulings if ruling.problem), None)
        verdicts = [
            {"criterion": claim.criterion, "reply": reply.text, "score": read_ruling(reply)}
            for claim, (reply,) in zip(own, replies, strict=True)
        ]
        is_right, credit = min(met) > MIDDLE, {"rubric": fmean(met)}
        grades.append(Grade(text, text, is_right, problem, credit, None, json.dumps(verdicts)))
    return grades


def _calls(item: HeldOut, reply: Reply) -> Grade:
    made = calls.read_calls(reply.text)
    found = made or calls.find_calls(reply.text)
    is_right = calls.are_accepted(found, json.loads(item.answer))
    return Grade(calls.spelled(made), calls.spelled(found), is_right)


def _programs(recipe: Recipe[Any], work: Sequence[tuple[HeldOut, Reply]]) -> list[Grade]:
    found = [find_program(reply.text) for _, reply in work]
    trials = (
        (programs.completed(item.question, program), programs.checks_in(item.answer))
        for (item, _), program in zip(work, found, strict=True)
    )
    faults = map(programs.first_fault, programs.run_checks(recipe.settings.sandbox, trials))
    return [
        Grade(
            read_program(reply.text),
            program,
            None if fault and fault.ending == "timed_out" else not fault,
            f"{fault.ending}: {fault.error}" if fault else None,
        )
        for (_, reply), program, fault in zip(work, found, faults, strict=True)
    ]
