"""Methods in which a challenger and a solver have weights of their own, and train in turns."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, TypeVar

from coevo_core.config.two_models import Solve, TwoModelSettings
from coevo_core.hashing import derive_seed
from coevo_core.play.recipe import Recipe
from coevo_core.prompting import Prompt
from coevo_core.records import Attempt, Decision, PoolEntry, Question, Vote
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.sampling.protocol import Decoding
from coevo_core.training.rollouts import Rollout
from coevo_core.voting.vote import vote

S = TypeVar("S", bound=TwoModelSettings)


class TwoModels(Recipe[S]):
    stages: ClassVar[Sequence[str]] = (
        *("train_challenger", "generate", "solve", "verify", "filter"),
        *("train_solver", "evaluate", "watch"),
    )
    roles = trained = ("challenger", "solver")

    @abstractmethod
    def challenger_prompt(self) -> Prompt: ...

    @abstractmethod
    def challenger_episodes(self, challenger: Policy, solver: Policy, seed: int) -> list[Rollout]:
        """One batch: `train_challenger.prompts` groups of `train_challenger.samples`."""

    @abstractmethod
    def solver_episodes(
        self, solver: Policy, tasks: Sequence[Decision], seed: int
    ) -> list[Rollout]:
        """One batch: a group of `train_solver.samples` for each task."""

    @abstractmethod
    def select(self, questions: Sequence[Question], votes: Mapping[str, Vote]) -> list[Decision]:
        """A decision on every question. Malformed ones have no vote."""

    def prompt_of(self, role: str, question: str) -> Prompt:
        return self.solver_prompt(question) if role == "solver" else self.challenger_prompt()

    def challenger_prompts(self, count: int, seed: int) -> list[Prompt]:
        return [self.challenger_prompt()] * count

    def challenger_starts_from(self) -> str:
        """The role whose weights of the round before it trains."""
        return "challenger"

    def given_to_solver(self, seed: int) -> list[PoolEntry]:
        """Given questions that join the challenger's in this round."""
        return []

    def remember(self, kept: Sequence[Decision], seed: int) -> list[Decision]:
        """May add to the pool. Returns earlier questions to train on again."""
        return []

    def write_questions(self, challenger: Policy, numbers: range, seed: int) -> list[Question]:
        decoding = Decoding(self.settings.generate.temperature, self.settings.generate.top_p)
        groups = challenger.reply(self.challenger_prompts(len(numbers), seed), 1, decoding, seed)
        return self.read_questions(challenger, [reply for (reply,) in groups], numbers.start)

    def read_questions(
        self, challenger: Policy, replies: Sequence[Reply], first: int = 0
    ) -> list[Question]:
        fixed = [text for _, text in self.challenger_prompt().turns()]
        shown = {one: challenger.prompter.decode(one) for one in {r.prompt for r in replies}}
        return [
            self.read_question(challenger, reply, number, [*fixed, shown[reply.prompt]])
            for number, reply in enumerate(replies, first)
        ]

    @property
    def vote_decoding(self) -> Decoding:
        return Decoding(self.settings.vote.temperature, top_k=self.settings.vote.top_k)

    def attempt(
        self, solver: Policy, questions: Sequence[Question], seed: int
    ) -> list[list[Attempt]]:
        """The solver's samples for a full vote on each well-formed question."""
        usable = [question for question in questions if question.problem is None]
        prompts = [self.solver_prompt(question.text) for question in usable]
        groups = solver.reply(prompts, self.settings.vote.samples, self.vote_decoding, seed)
        return [
            [self.read_attempt(solver, question, *numbered) for numbered in enumerate(group)]
            for question, group in zip(usable, groups, strict=True)
        ]

    @property
    def stopping(self) -> str:
        return getattr(self.settings, "solve", Solve()).stopping

    def verify(self, question: Question, attempts: Sequence[Attempt]) -> Vote:
        truth = question.claimed_answer if question.source == "given" else None
        return vote(attempts, self.settings.vote.samples, truth)

    def votes_on(self, solver: Policy, questions: Sequence[Question], seed: int) -> dict[str, Vote]:
        attempts = self.attempt(solver, questions, derive_seed(seed, "vote"))
        return {result.question_id: result for result in map(vote, attempts)}
