"""What the recipes that read a corpus share: search, and questions that come from a passage."""

import random
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple, TypeVar

from coevo_core.config.corpus import CorpusSettings
from coevo_core.data.choices import LETTERS
from coevo_core.data.items import with_choices
from coevo_core.grading.grader import same_answer
from coevo_core.grading.questions import CLOSE, Parsed, parse_question, text_key
from coevo_core.grading.short_answers import read_short
from coevo_core.judging.rulings import read_list
from coevo_core.play.recipe import Recipe
from coevo_core.play.scene import Scene
from coevo_core.prompting import Prompt
from coevo_core.prompts.prose import writer_prompt
from coevo_core.prompts.reading import answer_prompt
from coevo_core.records import RUBRIC, TEXT, HeldOut, Question
from coevo_core.rewards.matching import paid
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.tools import Toolbox
from coevo_core.training.rollouts import Rollout, group_relative

S = TypeVar("S", bound=CorpusSettings)
FEWEST_CHOICES, MOST_CHOICES = 4, 8


class Tried(NamedTuple):
    """The solver's replies to a question, and whether each gave its writer's answer."""

    question: Question
    replies: list[Reply]
    right: list[bool]

    @property
    def success(self) -> float:
        return fmean(self.right)


class FromDocuments(Recipe[S]):
    answers_in = TEXT
    pools_questions = False
    question_tokens = 512

    def toolbox(self, held_out: bool = False) -> Toolbox:
        def search(query: str) -> str:
            """Finds the passages that best match a few words."""
            found = self.library.search(query, self.settings.retrieval.results, held_out)
            return "\n\n".join(passage.text for passage in found) or "Nothing was found."

        return Toolbox((search,), self.settings.tools.turns, self.settings.tools.result_tokens)

    def exam_prompt(self, item: HeldOut, with_tools: bool = True) -> Prompt:
        style, searches = self.settings.prompts.style, self.settings.eval.context == "search"
        toolbox = self.toolbox(held_out=True) if searches else None
        if item.kind == RUBRIC:
            return writer_prompt(style, item.question, toolbox)
        if item.kind == TEXT and toolbox:
            return answer_prompt(style, item.question, toolbox=toolbox)
        return super().exam_prompt(item, with_tools)

    def read_question(
        self,
        writer: Policy,
        reply: Reply,
        number: int,
        shown: Sequence[str],
        needs_answer: bool = True,
    ) -> Question:
        parsed = parse_question(reply.text, reply.truncated, shown, needs_answer)
        if needs_answer and not parsed.problem:
            parsed = _with_answer(parsed.text, reply.text.rpartition(CLOSE)[2])
        question = self.as_question(writer, reply, number, parsed)
        return replace(question, problem=question.problem or self.flaw(question))

    def flaw(self, question: Question) -> str | None:
        """What the method holds against a question that is well formed."""
        return None

    def is_right(self, reply: Reply, label: str) -> bool:
        answer = self.read_answer(reply)
        return answer is not None and bool(same_answer(answer, label))

    def attempt(
        self, scene: Scene, questions: Sequence[Question], samples: int
    ) -> dict[str, Tried]:
        """Those that are well formed, by their id."""
        usable, tried = [question for question in questions if not question.problem], {}
        groups = scene.pose(usable, samples)
        for question, replies in zip(usable, groups, strict=True):
            right = [self.is_right(reply, question.claimed_answer or "") for reply in replies]
            scene.note_success(question, replies, fmean(right))
            tried[question.question_id] = Tried(question, replies, right)
        return tried

    def paid_if_right(self, tried: Sequence[Tried], role: str = "") -> list[Rollout]:
        rewards = [paid(one.question, float(right)) for one in tried for right in one.right]
        return group_relative([one.replies for one in tried], rewards, role, self.rule("solver"))


def _with_answer(text: str, rest: str) -> Parsed:
    """With wrong answers it is multiple choice. We shuffle them, so no place gives it away."""
    answer = " ".join((read_short(rest) or "").split())
    wrong = [one for one in read_list(rest, "wrong") if text_key(one) != text_key(answer)]
    if not (answer and wrong):
        return Parsed(text, answer or None, None if answer else "no_boxed_answer")
    choices = [answer, *wrong][:MOST_CHOICES]
    random.Random(text).shuffle(choices)
    problem = "too_few_choices" if len(choices) < FEWEST_CHOICES else None
    return Parsed(with_choices(text, choices), LETTERS[choices.index(answer)], problem)
