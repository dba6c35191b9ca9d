"""What the closed-book recipes share: SFT with the source removed, and a guard against forgetting.

The solver also rehearses its own replies to some built-in prompts, and by default a round is rolled
back if it clearly loses its arithmetic.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from coevo_core.config.evaluation import Evaluation
from coevo_core.config.fields import Section, setting
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Imitation
from coevo_core.data.catalog import WRITTEN
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.run import Run
from coevo_core.records import Decision, Item
from coevo_core.training.rollouts import Reward

REHEARSED = ("starter_problems", "starter_code", "starter_prompts")
GUARDED = Evaluation(datasets=[], validation=[], keep=["word_problems_validation"], samples=0)


class Reading(NamedTuple):
    """The solver learns this text as it stands, under its title."""

    title: str
    text: str
    passage_id: str


Lesson = Decision | Reading | Item


class Rehearsal(Section):
    prompts: int = setting(48, "built-in ones, on maths, code and prose", shown=True, ge=0)


class ClosedBookSettings(Settings):
    solver: Role = setting(Role(max_tokens=512), "The role that answers without the source.")
    train_solver: Imitation = setting(  # type: ignore[assignment]
        Imitation(steps=500, examples=32, learning_rate=1e-5), "SFT with the source removed."
    )
    rehearsal: Rehearsal = setting(Rehearsal(), "It also learns its own replies, to forget less.")
    eval: Evaluation = setting(GUARDED, "Held-out questions, scored after every round.")


S = TypeVar("S", bound=ClosedBookSettings)


class ClosedBook(Recipe[S]):
    """Its update plays `study` over `lessons`."""

    def lessons(self, run: Run, count: int) -> list[Lesson]:
        """Lists each lesson once, or a random `count` of them if the steps can take no more."""
        prompts = [item for name in REHEARSED for item in WRITTEN[name]()]
        rehearsed = run.rng.sample(prompts, min(self.settings.rehearsal.prompts, len(prompts)))
        lessons = [*self.from_source(), *rehearsed]
        return lessons if len(lessons) <= count else run.rng.sample(lessons, count)

    def sizes_for(self, key: str, count: float, examples: float) -> dict[str, float]:
        """Asks for `count` of what it writes, and for steps that take `examples` for each."""
        steps = count * examples / self.settings.train_solver.examples
        return {key: count, "train_solver.steps": steps}

    def from_source(self) -> Sequence[Lesson]:
        return self.tables.usable("curriculum")

    async def study(self, run: Run, lesson: Lesson) -> None:
        if isinstance(lesson, Reading):
            run.reward(run.solver.document(lesson.title, lesson.text), 1.0)
        elif isinstance(lesson, Decision):
            text = self.task.ideal_reply(lesson.label or "")
            reply = run.solver.force(self.solver_prompt(lesson.text), text)
            run.reward(reply, Reward(1.0, label=lesson.label))
        else:
            reply = await run.solver.reply(Prompt("", lesson.question))
            run.reward(replace(reply, logprobs=()), 1.0, rehearsed=1)  # a given reply, to a control
