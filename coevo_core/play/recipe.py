"""What the stages ask of a method. A recipe holds the method and none of the plumbing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.parts import Given, OptionalGiven
from coevo_core.config.roles import FrozenJudge
from coevo_core.config.schema import Settings
from coevo_core.config.training import Imitation, Preference
from coevo_core.config.validation import Values
from coevo_core.corpus.library import Library, open_library
from coevo_core.data.given import Needs
from coevo_core.grading.answers import last_box
from coevo_core.grading.calls import read_calls, spelled
from coevo_core.grading.code_blocks import read_program
from coevo_core.grading.questions import MAX_QUESTION_TOKENS, Parsed, parse_question
from coevo_core.grading.short_answers import read_short
from coevo_core.play.notes import Notes
from coevo_core.prompting import Prompt
from coevo_core.prompts import maths
from coevo_core.prompts.calling import caller_prompt
from coevo_core.prompts.coding import coder_prompt
from coevo_core.prompts.prose import plain_prompt, read_prose
from coevo_core.prompts.reading import answer_prompt
from coevo_core.records import (
    ANSWER,
    CALLS,
    CODE,
    INSTRUCTIONS,
    RUBRIC,
    TEXT,
    Attempt,
    HeldOut,
    Question,
)
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.sampling.protocol import Decoding
from coevo_core.tools import Tool
from coevo_core.training.rollouts import Rule, advantages, as_weights

S = TypeVar("S", bound=Settings)
QUESTION, REPLY = "<the question>", "<the solver's reply>"  # stand-ins, to show and measure prompts
PASSAGE, FOUND = "<the passage>", "<what searches found>"
PROMPTS: dict[str, Callable[[str, str], Prompt]] = {
    ANSWER: maths.solver_prompt,
    CODE: coder_prompt,
    CALLS: caller_prompt,
    TEXT: answer_prompt,
    INSTRUCTIONS: plain_prompt,
    RUBRIC: plain_prompt,
}
READERS: dict[str, Callable[[str], str | None]] = {
    ANSWER: last_box,
    CODE: read_program,
    CALLS: lambda text: spelled(read_calls(text)),
    TEXT: read_short,
    INSTRUCTIONS: read_prose,
    RUBRIC: read_prose,
}


def stand_in(kind: str, question: str = QUESTION) -> HeldOut:
    return HeldOut(0, "", "", "", question, "", kind, PASSAGE)


class Recipe(ABC, Generic[S]):
    """Subclass `TwoModels`, `OnePolicy` or `TakingTurns`.

    Each of `roles` has a section of the settings. Those not `trained` use the solver's weights.
    """

    summary: ClassVar[str]
    description: ClassVar[str]  # for the report's reader, who knows none of the field's terms
    source: ClassVar[str]
    evidence: ClassVar[str] = "has only run"
    schema: type[S]
    presets: ClassVar[Mapping[str, Values]]
    stages: ClassVar[Sequence[str]]
    roles: ClassVar[Sequence[str]] = ("solver",)
    trained: ClassVar[Sequence[str]] = ("solver",)
    question_tokens: ClassVar[int] = MAX_QUESTION_TOKENS
    runs_code: ClassVar[bool] = False  # whatever its data
    pools_questions: ClassVar[bool] = True  # those that it keeps, for later batches
    reads_gradients: ClassVar[bool] = False  # the solver's, while its challenger trains

    def __init__(
        self,
        settings: S,
        round: int = 0,
        notes: Callable[[], Notes] = Notes,
        library: Callable[[Any], Library] = open_library,
    ) -> None:
        self.settings, self.round = settings, round
        self._read_notes, self._open_library = notes, library

    @cached_property
    def library(self) -> Library:
        return self._open_library(self.settings)

    @property
    def has_corpus(self) -> bool:
        return isinstance(self.settings, CorpusSettings)

    @property
    def frozen_judge(self) -> FrozenJudge | None:
        judge = getattr(self.settings, "judge", None)
        return judge if isinstance(judge, FrozenJudge) else None

    @cached_property
    def notes(self) -> Notes:
        return self._read_notes()

    @property
    def keeps_pool(self) -> bool:
        """Whether it starts from the `given` questions, and carries notes between rounds."""
        return "given" in type(self.settings).model_fields

    @property
    def given(self) -> Given:
        return getattr(self.settings, "given", OptionalGiven())

    @property
    def needs(self) -> Needs:
        return Needs()

    @property
    def answers_in(self) -> str:
        """The kind of question that `solver_prompt` asks, and `read_answer` reads."""
        return ANSWER

    @property
    def other_models(self) -> dict[str, str]:
        """The frozen models that it loads, by the key that names each."""
        named = {
            "judge.model": self.frozen_judge and self.frozen_judge.model,
            "eval.judge_model": self.settings.eval.judge_model,
        }
        if isinstance(own := self.settings, CorpusSettings) and own.retrieval.method == "dense":
            named["embeddings.model"] = own.embeddings.model
        return {key: name for key, name in named.items() if name}

    @property
    def supervision(self) -> str:
        return (
            "trained on labelled questions" if self.needs.answers else "no labelled training data"
        )

    @abstractmethod
    def prompt_of(self, role: str, question: str) -> Prompt:
        """The longest kind that the role gets. `REPLY` stands for another role's work."""

    def role_prompts(self, question: str) -> dict[str, Prompt]:
        roles = [*self.roles, *["judge"] * bool(self.frozen_judge)]
        return {role: self.prompt_of(role, question) for role in roles}

    def solver_prompt(self, question: str) -> Prompt:
        return PROMPTS[self.answers_in](self.settings.prompts.style, question)

    def exam_prompt(self, item: HeldOut, with_tools: bool = True) -> Prompt:
        """Any recipe can be scored on any kind of question."""
        style, shows_passage = self.settings.prompts.style, self.settings.eval.context == "passage"
        if item.kind == TEXT:
            return answer_prompt(style, item.question, item.passage if shows_passage else None)
        if item.kind == self.answers_in and with_tools:
            return self.solver_prompt(item.question)
        return PROMPTS[item.kind](style, item.question)

    def tools(self) -> Sequence[Tool]:
        """Those that `solver_prompt` offers."""
        return ()

    def choose(
        self,
        solver: Policy,
        samples: Mapping[HeldOut, Sequence[Reply]],
        decoding: Decoding,
        seed: int,
    ) -> dict[HeldOut, int]:
        """The best sample for each held-out question, if the method has a way to tell."""
        return {}

    def training(self, role: str) -> Any:
        """The settings of this round's update of that role's weights."""
        return getattr(self.settings, f"train_{role}")

    def rule(self, role: str) -> Rule:
        settings = self.training(role)
        is_sft = isinstance(settings, Imitation) and not isinstance(settings, Preference)
        return as_weights if is_sft else advantages

    def read_answer(self, reply: Reply) -> str | None:
        return READERS[self.answers_in](reply.text)

    def read_question(
        self,
        writer: Policy,
        reply: Reply,
        number: int,
        shown: Sequence[str],
        needs_answer: bool = True,
    ) -> Question:
        """A copy of anything that its writer was `shown` is no question."""
        parsed = parse_question(reply.text, reply.truncated, shown, needs_answer)
        return self.as_question(writer, reply, number, parsed)

    def as_question(self, writer: Policy, reply: Reply, number: int, parsed: Parsed) -> Question:
        text, answer, problem = parsed
        if not problem and len(writer.prompter.encode_text(text)) > self.question_tokens:
            problem = "too_long"
        id_, tokens = f"r{self.round}-q{number:06}", sum(reply.sampled)
        return Question(
            self.round, id_, text, answer, problem, reply.text, writer.weights, tokens=tokens
        )

    def read_attempt(
        self, solver: Policy, question: Question, sample: int, reply: Reply
    ) -> Attempt:
        return Attempt(
            round=self.round,
            question_id=question.question_id,
            sample=sample,
            text=reply.text,
            answer=self.read_answer(reply),
            truncated=reply.truncated,
            tokens=sum(reply.sampled),
            weights=solver.weights,
            tool_calls=reply.tool_calls,
        )
