"""What the recipes share that train a player by GRPO while a writer draws skills from its games."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from coevo_core.config.fields import setting
from coevo_core.config.roles import Role, Teacher
from coevo_core.config.validation import Values, merge
from coevo_core.judging.rulings import read_list
from coevo_core.prompting import Prompt
from coevo_core.recipe.phases import Phase, Update
from coevo_core.recipe.presets import Presets
from coevo_core.recipe.roles import Frozen, Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import SKILL, Entry
from coevo_core.recipes.agents.loop import (
    LONGEST_ENTRY,
    LONGEST_EPISODE,
    Episode,
    Item,
    StoreSettings,
    WithStore,
    filler,
)
from coevo_core.recipes.jobs.play import Play, PlaySettings
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.prose import list_form, listed
from coevo_core.training.rollouts import Reward

EXAMPLE = (
    "Task: Open the chest. You see a key.\nPlayer: open chest\nGame: It is locked.\nIt failed.",
    (
        "When a thing is locked, take its key first.",
        "When an action fails, do not repeat it.",
        "When a game starts, note what you can see.",
    ),
)
GUIDING = "Each says what to do, so that a player can use it in other games of this kind."
WARNING = "Each names a mistake, and says what to do in its place."


class SkillSettings(PlaySettings, StoreSettings):
    writer: Role = setting(Role(max_tokens=512), "The solver's weights, which write the skills.")


class TaughtSettings(SkillSettings):
    writer: Teacher = setting(Teacher(samples=1, max_tokens=1024), "It writes the skills.")


S = TypeVar("S", bound=SkillSettings)


def presets(smoke: Values, paper: Values) -> Presets:
    """They are those of plain play, with a method's own changes."""
    return {
        name: merge(Play.presets[name], own) for name, own in (("smoke", smoke), ("paper", paper))
    }


def small(**more: Values) -> Values:
    return merge({"writer": {"max_tokens": 48}, "store": {"shown": 2, "episodes": 1}}, more)


def by_batches(**options: Any) -> tuple[Phase, ...]:
    return (Update("solver", "batch", replies=lambda own: own.environment.turns, **options),)


def skills_prompt(style: str, episodes: Sequence[str], count: int, aim: str = GUIDING) -> Prompt:
    """Asks for that many skills, which a small model writes into a form."""
    system = (
        f"Read how these attempts went, and write up to {count} short skills. {aim} Start each "
        "with 'When', and put them one to a line between <skills> and </skills>."
    )
    if style == "paper":
        return Prompt(system, "\n\n".join(episodes))
    shown = ((EXAMPLE[0], listed("skills", EXAMPLE[1][:count])),)
    return Prompt(system, "\n\n".join(episodes), shown, list_form("skills", count))


def skills_in(reply: Reply, count: int) -> list[str]:
    """Leaves out any that is too long, or copied from the example."""
    lines = read_list(reply.text, "skills")
    return [one for one in lines if len(one) <= LONGEST_ENTRY and one not in EXAMPLE[1]][:count]


def trial_of(text: str) -> Entry:
    """Makes an entry to try, which is in no store."""
    return Entry("", SKILL, text, "", 0, 0)


def pay(run: Run, episode: Episode, reward: Reward | None = None, group: Hashable = None) -> None:
    """Every move gets the game's reward."""
    if episode.replies:
        run.reward(episode.replies, reward or episode.reward, group)


class WithSkills(WithStore[S]):
    """A relative replaces `group`, which plays one seed, or `reflect`, which follows a batch."""

    needs = ("games",)
    phases = by_batches()
    writer_role: Source = Frozen()

    @cached_property
    def roles(self) -> Mapping[str, Source]:  # type: ignore[override]
        return {"solver": Trained(turns=self.turns), "writer": self.writer_role}

    def writer_prompt(self) -> Prompt:
        episodes = [filler(LONGEST_EPISODE)] * self.settings.store.episodes
        return skills_prompt(self.task.style, episodes, len(EXAMPLE[1]))

    def step(self, run: Run) -> int:
        """Counts the batches of the whole run, from 1."""
        return (self.round - 1) * self.settings.train_solver.batches + run.batch + 1

    async def batch(self, run: Run) -> None:
        groups = await run.each(self.group, self.items(run, self.settings.train_solver.prompts))
        self.credit([episode for group in groups for episode in group])
        await self.reflect(run, groups)
        self.store.trim(self.settings.store.size)

    async def group(self, run: Run, item: Item) -> Sequence[Episode]:
        count = self.settings.train_solver.samples
        for episode in (episodes := await gather(self.play(run, item) for _ in range(count))):
            pay(run, episode)
        return episodes

    async def reflect(self, run: Run, groups: Sequence[Sequence[Episode]]) -> None:
        """Changes the store, once all the batch's games have ended."""
        for episode in (one for group in groups for one in group):
            for text in episode.proposed:
                self.store.add(SKILL, text, **episode.origin)

    def reading(self, episodes: Sequence[Episode], count: int, aim: str = GUIDING) -> Prompt:
        told = [one.told for one in episodes[: self.settings.store.episodes]]
        return skills_prompt(self.task.style, told, count, aim)

    async def written(
        self, writer: Policy, episodes: Sequence[Episode], count: int, aim: str = GUIDING
    ) -> list[str]:
        if not episodes:
            return []
        return skills_in(await writer.reply(self.reading(episodes, count, aim)), count)
