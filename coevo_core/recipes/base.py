"""What the stages ask of a method. A recipe holds the method and none of the plumbing."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Generic, TypeVar

from coevo_core.checking.answers import last_box
from coevo_core.checking.questions import MAX_QUESTION_TOKENS, parse_question
from coevo_core.config.schema import Settings
from coevo_core.config.validation import Values
from coevo_core.prompting import Prompt
from coevo_core.records import Attempt, Decision, Question, Vote
from coevo_core.sampling.player import Player, Reply
from coevo_core.sampling.protocol import Decoding
from coevo_core.training.episodes import Episode

S = TypeVar("S", bound=Settings)


class Recipe(ABC, Generic[S]):
    summary: ClassVar[str]
    source: ClassVar[str]
    schema: type[S]
    presets: ClassVar[Mapping[str, Values]]
    stages: ClassVar[Sequence[str]] = (
        "train_challenger",
        "generate",
        "solve",
        "verify",
        "filter",
        "train_solver",
        "evaluate",
        "watch",
    )

    def __init__(self, settings: S, round: int = 0) -> None:
        self.settings, self.round = settings, round

    @abstractmethod
    def challenger_prompt(self) -> Prompt: ...

    @abstractmethod
    def solver_prompt(self, question: str) -> Prompt: ...

    @abstractmethod
    def challenger_episodes(self, challenger: Player, solver: Player, seed: int) -> list[Episode]:
        """One batch: `train_challenger.prompts` groups of `train_challenger.samples`."""

    @abstractmethod
    def solver_episodes(
        self, solver: Player, tasks: Sequence[Decision], seed: int
    ) -> list[Episode]:
        """One batch: a group of `train_solver.samples` for each task."""

    @abstractmethod
    def select(self, questions: Sequence[Question], votes: Mapping[str, Vote]) -> list[Decision]:
        """A decision on every question. Malformed ones have no vote."""

    def role_prompts(self, question: str) -> dict[str, Prompt]:
        return {"challenger": self.challenger_prompt(), "solver": self.solver_prompt(question)}

    def write_questions(self, challenger: Player, numbers: range, seed: int) -> list[Question]:
        decoding = Decoding(self.settings.generate.temperature, self.settings.generate.top_p)
        groups = challenger.reply([self.challenger_prompt()] * len(numbers), 1, decoding, seed)
        return self.read_questions(challenger, [reply for (reply,) in groups], numbers.start)

    def read_questions(
        self, challenger: Player, replies: Sequence[Reply], first: int = 0
    ) -> list[Question]:
        shown = [text for _, text in self.challenger_prompt().turns()]
        questions = []
        for number, reply in enumerate(replies, first):
            text, answer, problem = parse_question(reply.text, reply.truncated, shown)
            if not problem and len(challenger.prompter.encode_text(text)) > MAX_QUESTION_TOKENS:
                problem = "too_long"
            id_ = f"r{self.round}-q{number:06}"
            questions.append(
                Question(self.round, id_, text, answer, problem, reply.text, challenger.weights)
            )
        return questions

    def read_answer(self, reply: Reply) -> str | None:
        return last_box(reply.text)

    @property
    def vote_decoding(self) -> Decoding:
        return Decoding(self.settings.vote.temperature, top_k=self.settings.vote.top_k)

    def attempt(
        self, solver: Player, questions: Sequence[Question], seed: int
    ) -> list[list[Attempt]]:
        """The solver's samples for a full vote on each well-formed question."""
        usable = [question for question in questions if question.problem is None]
        prompts = [self.solver_prompt(question.text) for question in usable]
        groups = solver.reply(prompts, self.settings.vote.samples, self.vote_decoding, seed)
        return [
            [self.read_attempt(solver, question, *numbered) for numbered in enumerate(group)]
            for question, group in zip(usable, groups, strict=True)
        ]

    def read_attempt(
        self, solver: Player, question: Question, sample: int, reply: Reply
    ) -> Attempt:
        return Attempt(
            round=self.round,
            question_id=question.question_id,
            sample=sample,
            text=reply.text,
            answer=self.read_answer(reply),
            truncated=reply.truncated,
            tokens=len(reply.tokens),
            weights=solver.weights,
        )
