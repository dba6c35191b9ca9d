"""What the recipes share that train no weights, so that their solver may be on any chat server."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from coevo_core.config.fields import Section, Text, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Teacher
from coevo_core.config.training import Decoding
from coevo_core.config.validation import Values, merge
from coevo_core.grading.thinking import after_thinking
from coevo_core.progress import log
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.phases import Map, Phase
from coevo_core.recipe.presets import Presets
from coevo_core.recipe.roles import Frozen, Source
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import STORE
from coevo_core.recipe.tables import Row
from coevo_core.recipes.agents.loop import Episode, StoreSettings, WithStore
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply

SOLVING = Teacher(samples=1, max_tokens=2048)
SMALL: Values = {"solver": {"max_tokens": 96}, "writer": {"max_tokens": 96}}


class FrozenSettings(StoreSettings):
    solver: Teacher = setting(SOLVING, "It answers, and never trains.")
    writer: Teacher = setting(SOLVING, "It writes the entries. With no model, it is the solver.")
    train_solver: Section = setting(Section(), "It does not train.")  # type: ignore[assignment]


class GivenFrozenSettings(FrozenSettings):
    task: Text | None = setting("maths", "see `coevo recipes`", shown=True)
    given: Given = setting(Given(source="starter_problems"), "The questions to practise on.")


@dataclass(frozen=True)
class Trial(Row):
    """Records one episode, with the ids of the entries in its prompt."""

    question_id: str
    entries: list[str]
    text: str
    success: float

    @classmethod
    def of(cls, episode: Episode) -> "Trial":
        ids, text = [one.entry_id for one in episode.used], "\n".join(episode.turns)
        return cls(episode.reward.question_id or "", ids, text, episode.success)


S = TypeVar("S", bound=FrozenSettings)


def presets(smoke: Values, learn: Values) -> Presets:
    """Their size does not depend on this machine, so none is for a GPU."""
    return {"smoke": merge(SMALL, smoke), "learn": learn}


def evolving(count: Callable[[Any], int]) -> tuple[Phase, ...]:
    return (
        Map(
            "evolve",
            name="trials",
            record=Trial,
            uses=["store", "writer"],
            keeps=[STORE],
            count=count,
        ),
    )


class WithoutWeights(WithStore[S]):
    """A relative's `evolve` changes the store, and returns the round's episodes."""

    @cached_property
    def roles(self) -> Mapping[str, Source]:  # type: ignore[override]
        own = self.settings.writer
        writer = {"writer": Frozen()} if own.model or own.server else {}
        return {"solver": Frozen(turns=self.turns), **writer}

    async def act(self, run: Run, prompt: Prompt) -> Reply:
        """It is greedy, as in the test, so that two entries are compared with little noise."""
        return await replace(run.solver, greedy=True).reply(prompt)

    def writer(self, run: Run) -> Policy:
        own = self.settings.writer
        as_writer = replace(run.solver, settings=own, decoding=Decoding(own.temperature))
        return run.roles.get("writer", as_writer)

    async def tagged(self, run: Run, system: str, user: str, tag: str) -> str:
        """Has the writer write one text between those tags, or gives nothing."""
        form = Blank(f"<{tag}>\n", ("\n", "</")) if self.task.style == "examples" else Blank()
        system = f"{system} Put it between <{tag}> and </{tag}>."
        reply = await self.writer(run).reply(Prompt(system, user, form=(form,)))
        _, opened, rest = after_thinking(reply.text).rpartition(f"<{tag}>")
        if reply.truncated or not opened:
            remedy = "Raise writer.max_tokens, or name a larger writer.model."
            log.warning(f"the writer's {tag} was cut off or had no tags. {remedy}")
            return ""
        return rest.partition(f"</{tag}")[0].removesuffix("</").strip()
