"""Methods that write, solve and train batch by batch, with one policy or with two in turns."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

from coevo_core.errors import InputError
from coevo_core.play.recipe import Recipe, S
from coevo_core.play.scene import Scene
from coevo_core.prompting import Prompt
from coevo_core.training.rollouts import Rollout

T = TypeVar("T")
MOST_TRIES = 8


class OnePolicy(Recipe[S]):
    stages: ClassVar[Sequence[str]] = ("train", "evaluate", "watch")

    @abstractmethod
    def play(self, scene: Scene) -> list[Rollout]:
        """One batch, with the episodes of every role that learns from it."""

    @property
    def replies_per_round(self) -> int:
        """Roughly, for plans and forecasts."""
        return self.training("solver").batches * self.training("solver").rollouts_per_batch

    def prompt_of(self, role: str, question: str) -> Prompt:
        return self.solver_prompt(question)


class TakingTurns(OnePolicy[S]):
    """A challenger with weights of its own trains first. `play` then trains the solver."""

    stages: ClassVar[Sequence[str]] = ("challenge", "practise", "evaluate", "watch")
    roles = trained = ("challenger", "solver")
    pools_questions = False

    @abstractmethod
    def challenge(self, scene: Scene) -> list[Rollout]:
        """One batch of the challenger's episodes, against the frozen solver."""

    def gather(self, scene: Scene, find: Callable[[int], Sequence[T]]) -> list[T]:
        """About a batch of tasks. `find` writes that many, and returns those that it keeps."""
        size, found = self.training("solver").prompts, list[T]()
        first = len(scene.notes.decisions)
        for _ in range(MOST_TRIES):
            found += find(size if len(found) < size / 2 else (size + 1) // 2)
            if len(found) >= size:
                break
        if not found:
            reasons = Counter(decision.reason for decision in scene.notes.decisions[first:])
            listed = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
            raise InputError(
                f"the challenger wrote no usable task in {MOST_TRIES} tries ({listed}). Raise "
                "challenger.max_tokens, loosen the filter, or try another prompts.style or model."
            )
        return found
