"""Puts held-out questions to a solver and grades every reply, strictly and leniently."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import fmean
from typing import Any, ClassVar

from coevo_core import scheduler
from coevo_core.config.evaluation import CREDITS
from coevo_core.config.roles import Teacher
from coevo_core.config.training import Decoding
from coevo_core.data.held_out import KEEP, NO_IMAGE, NO_TOOLS, TEST, QuestionSet, question_sets
from coevo_core.data.sources import sample
from coevo_core.evaluation.others import OWN, Other, as_json
from coevo_core.evaluation.prompts import eval_prompt, prompt_as_read, stand_in
from coevo_core.grading import grader
from coevo_core.hashing import derive_seed, digest, digest_files
from coevo_core.images.marks import BLANK, with_image
from coevo_core.progress import log
from coevo_core.prompting import Prompt, Prompter, prompt_tokens
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.lengths import PASSAGE
from coevo_core.recipe.phases import with_decoding
from coevo_core.recipe.run import Run
from coevo_core.recipe.traits import task_of
from coevo_core.records import ANSWER, CODE, IMAGES, RUBRIC, TEXT, Eval, HeldOut, Mark, Protocol
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.base import Grade
from coevo_core.task.named import NamedTask
from coevo_core.voting.vote import tally


def no_judge() -> Policy:
    raise AssertionError("a set with rubrics needs a judge")


@dataclass(frozen=True)
class EvalSet:
    """It holds one set's questions, as the settings ask them. Only rubrics load the `judge`."""

    recipe: Recipe[Any]
    set: QuestionSet
    items: Sequence[HeldOut]
    judge: Callable[[], Policy] = no_judge

    is_divisible: ClassVar[bool] = True  # any part of it can be answered without the rest

    @property
    def protocol(self) -> Protocol:
        settings, kind = self.recipe.settings, self.items[0].kind
        # What a recipe's state adds to a prompt is learned, and so no part of the protocol.
        blank = type(self.recipe)(settings, self.recipe.round)
        blank.needs, blank.task = self.recipe.needs, self.recipe.task
        prompt = prompt_as_read(blank, stand_in(kind), self.set.split != NO_TOOLS)
        searches = bool(prompt.toolbox) and settings.eval.context == "search"
        runs_code = (prompt.toolbox and not searches) or kind == CODE
        asked: list[object] = [(item.item_id, item.question, item.answer) for item in self.items]
        if PASSAGE in prompt.user:
            asked += [item.passage for item in self.items]
        outline = [prompt.outline, settings.prompts.outline, settings.solver.stop]
        if searches:
            outline += [self.recipe.tables.library.digest, settings.retrieval.model_dump()]
        if (way := type(self.recipe).answer) is not Recipe.answer:
            outline.append(way.__qualname__)
        if files := task_of(self.recipe, kind).files:
            outline.append(digest_files(files))
        is_other = self.set.split == KEEP and kind != self.recipe.task.kind
        metric = settings.eval.metric
        metric = "accuracy" if is_other and kind in (ANSWER, CODE) and metric in CREDITS else metric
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
            metric=metric,
            grading=settings.eval.grading,
            seconds=settings.sandbox.seconds if runs_code else None,
            judge=judge if kind == RUBRIC else None,
        )

    @property
    def asked(self) -> list[str]:
        """Lists what the solver reads in place of a question of its own, to size its context."""
        if (
            self.items[0].kind == self.recipe.task.kind
            and self.recipe.settings.eval.context == "none"
        ):
            return [item.question for item in self.items]
        return [str(self.prompt(item).turns()) for item in self.items]

    def evaluate(self, roles: Mapping[str, Policy], decoding: Decoding | None = None) -> list[Eval]:
        """The random numbers come from the questions alone, so every model draws the same ones."""
        self._warn_of_long(roles["solver"].prompter)
        roles = with_decoding(roles, decoding or Decoding(self.recipe.settings.eval.temperature))
        greedy = {role: replace(policy, greedy=True) for role, policy in roles.items()}
        groups = scheduler.run(gather(self._evals(item, greedy, roles) for item in self.items))
        return [row for group in groups for row in group]

    def prompt(self, item: HeldOut) -> Prompt:
        return eval_prompt(self.recipe, item, self.set.split != NO_TOOLS)

    async def answer(self, run: Run, item: HeldOut) -> Reply:
        """A job's own way to answer means nothing on a set of another kind."""
        task, prompt = self.recipe.task, self.prompt(item)
        is_other = isinstance(task, NamedTask) and item.kind != task.kind
        return await (run.solver.reply(prompt) if is_other else self.recipe.answer(run, prompt))

    async def attempt(self, run: Run, item: HeldOut) -> Reply:
        """Gives one whole try at the question, which in a game is many answers."""

        async def ask(question: str) -> Reply:
            return await self.answer(run, replace(item, question=question))

        return await task_of(self.recipe, item.kind).attempt(item, ask)

    def _warn_of_long(self, prompter: Prompter) -> None:
        own = self.recipe.settings.solver.instruction
        lengths = (prompt_tokens(self.prompt(one).instructed(own), prompter) for one in self.items)
        if prompter.context and (too_long := sum(one >= prompter.context for one in lengths)):
            log.warning(
                f"{self.set.name}: {too_long} questions fill the context, and count as wrong"
            )

    async def _evals(
        self, item: HeldOut, greedy: Mapping[str, Policy], roles: Mapping[str, Policy]
    ) -> list[Eval]:
        scheduler.rekey((derive_seed(item.item_id, item.question),))
        recipe, task, chosen = self.recipe, task_of(self.recipe, item.kind), None
        runs = (Run(recipe, own) for own in (greedy, *[roles] * self.set.samples))
        replies = await gather(self.attempt(run, item) for run in runs)
        if samples := replies[1:]:
            shown = replace(item, answer=task.public(item.answer))
            chosen = await recipe.pick(Run(recipe, roles), shown, samples)
        grades = await gather(task.grade(item, reply, self.judge) for reply in replies)
        numbers, weights = (None, *range(self.set.samples)), roles["solver"].weights
        first, *rows = (
            replace(self._row(item, reply, grade, n, weights), chosen=n is not None and n == chosen)
            for n, reply, grade in zip(numbers, replies, grades, strict=True)
        )
        others = await self._others(Run(recipe, greedy), item, replies[0])
        return [replace(first, others=others), *rows]

    async def _others(self, run: Run, item: HeldOut, reply: Reply) -> str | None:
        """Only the recipe's own way of answering, on a test of its own task, has any."""
        recipe, task = self.recipe, self.recipe.task
        if (type(self), self.set.split, item.kind) != (EvalSet, TEST, task.kind):
            return None
        named, ablations = (
            {**await recipe.others(run, self.prompt(item), reply)},
            recipe.ablations(),
        )
        sets = (replace(self, recipe=one) for one in ablations.values())
        replies = await gather(one.attempt(Run(one.recipe, run.roles), item) for one in sets)
        if not (named := named | dict(zip(ablations, replies, strict=True))):
            return None
        named = {OWN: reply, **named}
        grades = await gather(task.grade(item, one, self.judge) for one in named.values())
        pairs = zip(named.items(), grades, strict=True)
        return as_json([Other.of(way, one, grade, task) for (way, one), grade in pairs])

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
            tokens=len(reply.tokens or reply.sampled),  # a chat server shows no tokens
            weights=weights,
            kind=item.kind,
            error=graded.error,
            tool_calls=reply.tool_calls,
            document=item.document,
            credit=dict(graded.strictly.credit),
            lenient_credit=dict(graded.credit),
            verdicts=graded.verdicts,
        )


def judge_of(sets: Sequence[EvalSet]) -> Teacher | None:
    """Returns the settings of the judge, if any of the sets will load it."""
    return next((one.recipe.settings.eval.judge for one in sets if one.protocol.judge), None)


def eval_sets(
    recipe: Recipe[Any], held_out: Sequence[HeldOut], judge: Callable[[], Policy] = no_judge
) -> list[EvalSet]:
    """A set on the corpus is two: on the documents that train, and on the others.

    A solver with tools takes its test sets without them too. A test on images is taken again with
    a blank one, which shows what can be guessed from the words alone.
    """
    settings, sets = recipe.settings.eval, []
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
                sets.append(EvalSet(recipe, part, sample(own, settings.limit), judge))
    return sets + [own for one in sets if one.set.split == TEST for own in _handicapped(one)]


def _handicapped(test: EvalSet) -> Iterator[EvalSet]:
    kinds = {item.kind for item in test.items[:1]}
    if ANSWER in kinds and test.recipe.tools():
        yield replace(test, set=test.set.again_as(NO_TOOLS))
    if IMAGES in kinds:
        blank = [replace(item, question=with_image(BLANK, item.question)) for item in test.items]
        yield replace(test, set=test.set.again_as(NO_IMAGE), items=blank)


def marks(evals: Sequence[Eval]) -> Iterator[Mark]:
    """Each question's replies come together, the greedy one first."""
    for _, group in groupby(evals, key=lambda row: (row.dataset, row.item_id)):
        rows = list(group)
        yield _mark(rows, "strict", [(row.answer, row.correct) for row in rows])
        yield _mark(rows, "lenient", [(row.lenient_answer, row.lenient_correct) for row in rows])


def _mark(rows: list[Eval], grading: str, graded: list[tuple[str | None, bool]]) -> Mark:
    (greedy_answer, greedy_correct), *sampled = graded
    same = grader.same_answer if rows[0].kind in (ANSWER, TEXT) else str.__eq__
    majority = tally((answer for answer, _ in sampled), same)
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
        greedy_readable=greedy_answer is not None,
    )
