"""A recipe holds a method and none of the plumbing: its roles, its state and its phases."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from coevo_core.config.parts import ToolUse
from coevo_core.config.schema import Settings
from coevo_core.config.validation import Values
from coevo_core.grading.questions import MAX_QUESTION_TOKENS
from coevo_core.prompting import Prompt
from coevo_core.recipe.roles import Source, Trained
from coevo_core.recipe.tables import Tables
from coevo_core.records import HeldOut
from coevo_core.sampling.reply import Reply
from coevo_core.task.base import OFFERS, Task
from coevo_core.task.catalog import BY_KIND, TASKS, find_task
from coevo_core.tools import Tool, Toolbox

if TYPE_CHECKING:
    from coevo_core.recipe.phases import Phase
    from coevo_core.recipe.run import Run

ON_A_TOY = "learns on a toy task; no gain was measured on a real one"
UNLABELLED = "no labelled training data"
S = TypeVar("S", bound=Settings)
# What the run supplies when a recipe needs it. The rest of its needs are the task's to offer.
SUPPLIES = {
    "pool": "the given questions, without their answers",
    "labels": "the answers of the given questions",
    "solutions": "a reference function for each given problem",
    "scenes": "the geometry of each given image, if it also needs labels",
    "embeddings": "the model that `embeddings.model` names",
    "sandbox": "the sandbox, whatever the task",
    "gradients": "the solver's gradients, while another role trains",
    "teacher_scores": "a teacher with the solver's tokens, which can score the solver's replies",
    "trial_calls": "an MCP server, with tools that may be called",
    "trials": "a copy of the solver for throwaway updates, while another role trains",
}


class Way(NamedTuple):
    """The untrained model may also be asked with this prompt, and `answer` in this way.

    One `with_source` reads what the trained model does without, and so is no baseline.
    """

    name: str
    prompt: Callable[[str], Prompt]
    answer: Callable[["Run", Prompt], Awaitable[Reply]] | None = None
    with_source: bool = False


class Recipe(Generic[S]):
    """docs/recipe-parts.md explains each member. In a stage it sees only that stage's settings."""

    summary: ClassVar[str] = ""
    description: ClassVar[str]  # for the report's reader, who knows none of the field's terms
    source: ClassVar[str]
    evidence: ClassVar[str] = "has only run"
    schema: type[S] = Settings  # type: ignore[assignment]
    presets: ClassVar[Mapping[str, Values]] = {"paper": {}}
    extra: ClassVar[str | None] = None  # of coevo's, which it needs installed
    question_tokens: ClassVar[int] = MAX_QUESTION_TOKENS

    needs: Sequence[str] = ()
    roles: Mapping[str, Source] = {"solver": Trained()}
    state: Mapping[str, type[Any]] = {}
    phases: Sequence["Phase"] = ()
    answer_uses: Sequence[str] = ()

    def __init__(self, settings: S, round: int = 0, tables: Tables | None = None) -> None:
        self.settings, self.round = settings, round
        self.tables = tables or Tables.outside_a_run(settings)
        if type(self).tools is not Recipe.tools:  # so that any `solver_prompt` offers them
            vars(self)["solver_prompt"] = self._offering_tools(self.solver_prompt)

    @cached_property
    def task(self) -> Task:
        """It is the one in the settings, or that of the given questions, or the first that fits."""
        if self.settings.task:
            return find_task(self.settings.task)(self.settings)
        fitting, kind = unnamed_tasks_for(self.needs), self.tables.kind()
        return next((task for task in fitting if task.kind == kind), fitting[0])(self.settings)

    def solver_prompt(self, question: str) -> Prompt:
        return self.task.prompt(question)

    def tools(self) -> Sequence[Tool]:
        """Lists the tools that `solver_prompt` offers."""
        return ()

    @cached_property
    def offered(self) -> Toolbox:
        """Holds `tools()`, with the limits of the section `tools` if the settings have one."""
        own = getattr(self.settings, "tools", None)
        limits = own if isinstance(own, ToolUse) else ToolUse()
        return Toolbox(tuple(self.tools()), limits.turns, limits.result_tokens)

    def with_tools(self, prompt: Prompt) -> Prompt:
        """Adds `tools()` to any that the prompt offers already."""
        if not self.tools():
            return prompt
        return replace(prompt, toolbox=(prompt.toolbox or self.offered).joined(self.offered))

    def _offering_tools(self, build: Callable[..., Prompt]) -> Callable[..., Prompt]:
        return wraps(build)(lambda *texts, **named: self.with_tools(build(*texts, **named)))

    async def answer(self, run: "Run", prompt: Prompt) -> Reply:
        """Answers a held-out question, in the way that the method is meant to be used."""
        return await run.solver.reply(prompt)

    async def pick(self, run: "Run", item: HeldOut, replies: Sequence[Reply]) -> int | None:
        """Chooses among the samples for a held-out question, if the method has a way to."""
        return None

    async def others(self, run: "Run", prompt: Prompt, reply: Reply) -> Mapping[str, Reply]:
        """Gives other replies to a test question by their names, to grade beside the greedy one."""
        return {}

    def ablations(self) -> Mapping[str, "Recipe[Any]"]:
        """Gives copies of itself that lack a part, by their names, to take the test beside it."""
        return {}

    def ways(self) -> Sequence[Way]:
        """Lists other ways to do the job with no training, which round 0 scores."""
        return ()

    def sizes(self) -> Mapping[str, float]:
        """Gives the counts that the user's data calls for, by their keys, for `coevo init`."""
        return {}

    def training(self, role: str) -> Any:
        """Returns the settings of this round's update of that role."""
        return getattr(self.settings, f"train_{self.section_of(role)}")

    def section_of(self, name: str) -> str:
        """Names the section of a role. Any other name stays as it is."""
        return getattr(self.roles.get(name), "like", None) or name

    def settings_of(self, role: str) -> Any:
        return getattr(self.settings, self.section_of(role))

    @property
    def shortens(self) -> bool:
        """Tells whether it trains for short replies, so that the report plots their length."""
        return bool(getattr(self.training("solver"), "shorten", None))

    @property
    def judge_style(self) -> str:
        """Names the style of the prompts under which its judge gives verdicts."""
        return self.settings.prompts.style

    @property
    def supervision(self) -> str:
        if self.task.needs_no_labels:
            return "scored by a checker"
        if self.settings.labelled.source:
            return "labelled questions are mixed in"
        return "trained on labelled questions" if "labels" in self.needs else UNLABELLED


def tasks_for(needs: Sequence[str]) -> list[type[Task]]:
    """Lists the tasks that offer all that a recipe needs from one."""
    return [task for task in TASKS.values() if OFFERS.keys() & set(needs) <= set(task.offers)]


def unnamed_tasks_for(needs: Sequence[str]) -> list[type[Task]]:
    """Lists those that it may run on when the settings name none."""
    return [task for task in tasks_for(needs) if task.kind in BY_KIND]
