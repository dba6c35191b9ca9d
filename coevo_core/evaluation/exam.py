"""Puts held-out questions to a solver and grades every reply, strictly and leniently."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, groupby
from statistics import fmean
from typing import Any

from coevo_core.config.roles import Teacher
from coevo_core.data.held_out import NO_TOOLS, TEST, QuestionSet, question_sets
from coevo_core.data.sources import sample
from coevo_core.evaluation.grading import Grade, grade
from coevo_core.grading import grader
from coevo_core.hashing import derive_seed, digest
from coevo_core.play.recipe import PASSAGE, Recipe, stand_in
from coevo_core.progress import log
from coevo_core.prompting import Prompt, prompt_tokens
from coevo_core.records import ANSWER, CODE, RUBRIC, TEXT, Eval, HeldOut, Mark, Protocol
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.sampling.protocol import Decoding
from coevo_core.voting.vote import tally


@dataclass(frozen=True)
class Exam:
    """One set's questions, as the settings ask them. Only rubrics load the `judge`."""

    recipe: Recipe[Any]
    set: QuestionSet
    items: Sequence[HeldOut]
    judge: Callable[[], Policy] | None = None

    @property
    def protocol(self) -> Protocol:
        settings, kind = self.recipe.settings, self.items[0].kind
        prompt = self._prompt(stand_in(kind))
        searches = bool(prompt.toolbox) and settings.eval.context == "search"
        runs_code = (prompt.toolbox and not searches) or kind == CODE
        asked: list[object] = [(item.item_id, item.question, item.answer) for item in self.items]
        if PASSAGE in prompt.user:
            asked += [item.passage for item in self.items]
        outline = [prompt.outline, settings.prompts.model_dump(), settings.solver.stop]
        if searches:
            outline += [self.recipe.library.digest, settings.retrieval.model_dump()]
        judge = settings.eval.judge_model or "the base model"
        return Protocol(
            round=self.recipe.round,
            split=self.set.split,
            dataset=self.set.name,
            averaged_in=self.set.group,
            by_samples=self.set.by_samples,
            questions=digest(asked),
            prompt=digest(*outline),
            max_tokens=settings.solver.max_tokens,
            samples=self.set.samples,
            temperature=settings.eval.temperature,
            grader=grader.VERSION,
            metric=settings.eval.metric,
            grading=settings.eval.grading,
            seconds=settings.sandbox.seconds if runs_code else None,
            judge=judge if kind == RUBRIC else None,
        )

    @property
    def asked(self) -> list[str]:
        """What the solver reads in place of a question of its own, to size its context by."""
        if (
            self.items[0].kind == self.recipe.answers_in
            and self.recipe.settings.eval.context == "none"
        ):
            return [item.question for item in self.items]
        return [str(self._prompt(item).turns()) for item in self.items]

    def sit(self, solver: Policy, decoding: Decoding | None = None) -> list[Eval]:
        """The random numbers come from the questions alone, so every model draws the same ones."""
        prompts = {item: self._prompt(item) for item in self.items}
        context = solver.prompter.context
        asked = {
            item: prompt
            for item, prompt in prompts.items()
            if not context or prompt_tokens(prompt, solver.prompter) < context
        }
        if too_long := len(prompts) - len(asked):
            log.warning(
                f"{self.set.name}: {too_long} questions fill the context, and count as wrong"
            )
        seed = derive_seed(self.protocol.questions)
        decoding = decoding or Decoding(self.recipe.settings.eval.temperature)
        groups = solver.reply([*asked.values()], self.set.samples, decoding, seed, greedy=True)
        replies = dict(zip(asked, groups, strict=True))
        samples = {item: group[1:] for item, group in replies.items() if group[1:]}
        chosen = self.recipe.choose(solver, samples, decoding, derive_seed(seed, "choose"))
        unanswered = [Reply((), truncated=True)] * (1 + self.set.samples)
        work = [(item, reply) for item in self.items for reply in replies.get(item, unanswered)]
        numbers = cycle([None, *range(self.set.samples)])
        return [
            replace(
                self._row(item, reply, graded, number, solver.weights),
                chosen=bool(chosen) and number == chosen.get(item, 0),
            )
            for (item, reply), graded, number in zip(
                work, grade(self.recipe, work, self.judge), numbers, strict=False
            )
        ]

    def _prompt(self, item: HeldOut) -> Prompt:
        return self.recipe.exam_prompt(item, self.set.split != NO_TOOLS)

    def _row(
        self, item: HeldOut, reply: Reply, graded: Grade, sample: int | None, weights: str
    ) -> Eval:
        return Eval(
            round=self.recipe.round,
            split=self.set.split,
            dataset=self.set.name,
            item_id=item.item_id,
            greedy=sample is None,
            sample=sample,
            question=item.question,
            reference="" if item.kind == CODE else item.answer,  # tests can be very long
            text=reply.text,
            answer=graded.answer,
            correct=bool(graded.strictly.is_right),
            lenient_answer=graded.lenient,
            lenient_correct=bool(graded.is_right),
            truncated=reply.truncated,
            timed_out=graded.is_right is None,
            tokens=len(reply.tokens),
            weights=weights,
            kind=item.kind,
            error=graded.error,
            tool_calls=reply.tool_calls,
            document=item.document,
            credit=dict(graded.strictly.credit),
            lenient_credit=dict(graded.credit),
            verdicts=graded.verdicts,
        )


def judge_of(papers: Sequence[Exam]) -> Teacher | None:
    """Returns the settings of the judge, if any of the exams will load it."""
    return next((one.recipe.settings.eval.judge for one in papers if one.protocol.judge), None)


def exams(
    recipe: Recipe[Any], held_out: Sequence[HeldOut], judge: Callable[[], Policy] | None = None
) -> list[Exam]:
    """A set on the corpus is two: on the documents that train, and on the others.

    A solver with tools sits its test sets without them too.
    """
    settings, papers = recipe.settings.eval, []
    for one in question_sets(settings):
        rows = [row for row in held_out if row.dataset == one.name]
        for trained, part in (
            (None, one),
            (True, one.part("trained")),
            (False, one.part("held_out")),
        ):
            if (own := [row for row in rows if row.trained is trained]) or (
                not rows and part is one
            ):
                papers.append(Exam(recipe, part, sample(own, settings.limit), judge))
    return papers + [
        replace(exam, set=exam.set.without_tools())
        for exam in papers
        if recipe.tools() and (exam.set.split, exam.items[0].kind) == (TEST, ANSWER)
    ]


def marks(evals: Sequence[Eval]) -> Iterator[Mark]:
    """Each question's replies come together, the greedy one first."""
    for _, group in groupby(evals, key=lambda row: (row.dataset, row.item_id)):
        rows = list(group)
        yield _mark(rows, "strict", [(row.answer, row.correct) for row in rows])
        yield _mark(rows, "lenient", [(row.lenient_answer, row.lenient_correct) for row in rows])


def _mark(rows: list[Eval], grading: str, graded: list[tuple[str | None, bool]]) -> Mark:
    (_, greedy_correct), *sampled = graded
    majority = tally((answer for answer, _ in sampled), by_meaning=rows[0].kind in (ANSWER, TEXT))
    chosen = (correct for row, (_, correct) in zip(rows, graded, strict=True) if row.chosen)
    return Mark(
        round=rows[0].round,
        split=rows[0].split,
        dataset=rows[0].dataset,
        item_id=rows[0].item_id,
        grading=grading,
        greedy_correct=greedy_correct,
        samples=len(sampled),
        samples_correct=sum(correct for _, correct in sampled),
        majority_correct=dict(sampled).get(majority.label, False),
        agreement=majority.votes / len(sampled) if sampled else None,
        no_answer=fmean(answer is None for answer, _ in graded),
        truncated=fmean(row.truncated for row in rows),
        chosen_correct=next(chosen, None),
        document=rows[0].document,
        credit=rows[0].credit if grading == "strict" else rows[0].lenient_credit,
    )
