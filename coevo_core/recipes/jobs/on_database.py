"""What the recipes share that practise on queries which templates write."""

from functools import cached_property
from typing import Any, TypeVar

from coevo_core.config.fields import Count, Section, Text, setting
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Imitation
from coevo_core.recipe.base import Recipe
from coevo_core.task.sql import Sql


class Practice(Section):
    sft_rounds: Count | None = setting(1, "before GRPO takes over; null is all", shown=True)


class DatabaseSettings(Settings):
    task: Text | None = setting("sql", "it runs on no other", shown=True)
    solver: Role = setting(Role(max_tokens=512), "The role that writes queries.")
    practice: Practice = setting(Practice(), "Whether SFT or GRPO trains the solver.")
    train_solver: Imitation = setting(  # type: ignore[assignment]
        Imitation(steps=200, examples=32, learning_rate=1e-5), "SFT on the templates' queries."
    )


S = TypeVar("S", bound=DatabaseSettings)


class OnDatabase(Recipe[S]):
    """Its settings also have `train_solver_grpo`, for the rounds after those of SFT."""

    task: Sql
    question_tokens = 400

    def training(self, role: str) -> Any:
        is_grpo = role == "solver" and not self.imitates
        return self.settings.train_solver_grpo if is_grpo else super().training(role)

    @property
    def imitates(self) -> bool:
        return self.round <= (self.settings.practice.sft_rounds or self.round)

    def is_held_out(self, query: str) -> bool:
        """Equal queries have equal rows however they are spelled, so the rows decide."""
        return bool(self._held_out) and self.task.run([query])[0].bag in self._held_out

    @cached_property
    def _held_out(self) -> set[str]:
        return {result.bag for result in self.task.run(self.tables.held_out_answers)}
