"""AgentEvolver (arXiv 2511.10395): a teacher explores a game, and sets tasks that replay checks.

A task is to make the game say again what it said while exploring, so the game's own score never
trains. Half of a group reads tips, which are taken out before training. A step's advantage is
o + 0.1 · the sum of z from there on, for the standardised outcome o and the teacher's labels z.

The paper's judge scores the outcome, where we replay, and its tasks have a confidence.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from coevo_core.config.fields import Count, Section, setting
from coevo_core.errors import InputError
from coevo_core.grading.thinking import after_thinking
from coevo_core.judging.ratings import MIDDLE
from coevo_core.judging.rulings import Claim
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.judges import rule
from coevo_core.recipe.phases import Map
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import (
    Entry,
    jaccard,
    words_in,
)
from coevo_core.recipe.tables import Row
from coevo_core.recipes.agents.loop import (
    LONGEST_ENTRY,
    LONGEST_EPISODE,
    Episode,
)
from coevo_core.recipes.agents.skills import (
    TaughtSettings,
    WithSkills,
    by_batches,
    presets,
    small,
)
from coevo_core.recipes.on_pool import as_lesson
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.environment import FAILED, Environment
from coevo_core.task.environment.game import mentioned
from coevo_core.training.rollouts import Reward, population_advantages

ALIKE, STEP_WEIGHT, TIPPED_CLIP, TIPS = 0.8, 0.1, 0.32, 3
EXPLORE = "Explore this game, and try moves that show something new."
SET = "Write, in one line, the task that these moves carry out. Do not name the moves."
HELPS = "The last move helps with the goal."


class Exploring(Section):
    games: Count = setting(200, "that the teacher explores in each round", shown=True)


class ExplorerSettings(TaughtSettings):
    explore: Exploring = setting(Exploring(), "Where the tasks come from.")


@dataclass(frozen=True)
class Quest(Row):
    """From that seed, the `moves` make the game say the `target`."""

    seed: int
    text: str
    target: str
    moves: list[str]
    problem: str | None = None

    @property
    def goal(self) -> str:
        return f"Your task: {self.text} It is done when the game says: {self.target}"


def step_advantages(
    outcomes: Sequence[float], labels: Sequence[Sequence[float]]
) -> list[list[float]]:
    """Standardises the labels with each game weighing the same, whatever its length."""
    mean = fmean(map(fmean, labels))
    spread = fmean(fmean((z - mean) ** 2 for z in own) for own in labels) ** 0.5 or 1
    return [
        [outcome + STEP_WEIGHT * sum(z - mean for z in own[t:]) / spread for t in range(len(own))]
        for outcome, own in zip(population_advantages(outcomes), labels, strict=True)
    ]


class AgentEvolver(WithSkills[ExplorerSettings]):
    summary = "A teacher explores your environment and sets tasks there, with no use of its scores."
    description = (
        "A teacher model explores the game, and turns what happened into tasks that a replay bears "
        "out. The player practises those, half of the time with tips, and each move is also judged."
    )
    source = "arXiv 2511.10395"
    evidence = ON_A_TOY
    schema = ExplorerSettings
    task: Environment
    presets = presets(
        small(explore={"games": 4}),
        {
            "model": {"name": "Qwen/Qwen2.5-7B-Instruct"},
            "writer": {"temperature": 1.0},
            "store": {"shown": TIPS},
            "train_solver": {"clip_high": 0.28},
        },
    )
    phases = (
        Map("quests", record=Quest, uses=["writer", "explore"], count=lambda s: s.explore.games),
        *by_batches(uses=["quests"]),
    )

    def items(self, run: Run, count: int) -> Sequence[Any]:
        if not (usable := [one for one in self.tables.quests if not one.problem]):
            raise InputError("no explored game gave a task that a replay bears out; see `quests`")
        return run.rng.choices(usable, k=count)

    async def quests(self, run: Run) -> list[Quest]:
        found: list[Quest] = []
        for one in await run.each(self._explore, super().items(run, self.settings.explore.games)):
            kept = (old for old in found if not old.problem and old.target == one.target)
            is_copy = any(jaccard(self._words(one), self._words(old)) >= ALIKE for old in kept)
            found.append(replace(one, problem=one.problem or ("duplicate" if is_copy else None)))
        return found

    async def group(self, run: Run, item: Any) -> Sequence[Episode]:
        count, tips = self.settings.train_solver.samples, self.recall(self.opening(item.seed))
        tried = await gather(self._attempt(run, item, tips if n % 2 else ()) for n in range(count))
        if episodes := [one for one in tried if one.replies and one.reward.weight]:
            labels = await gather(self._labels(run, item, one) for one in episodes)
            advantages = step_advantages([one.success for one in episodes], labels)
            for one, own in zip(episodes, advantages, strict=True):
                for reply, advantage in zip(one.replies, own, strict=True):
                    run.reward(reply, replace(one.reward, by_token=[advantage] * len(reply.tokens)))
        return episodes

    async def reflect(self, run: Run, groups: Sequence[Sequence[Episode]]) -> None:
        """The first batch of each round gives a tip for each task."""
        read = [] if run.batch else [group for group in groups if group]
        tips = await gather(self.written(run.writer, group, 1) for group in read)
        await super().reflect(
            run, [[g[0]._replace(proposed=t)] for g, t in zip(read, tips, strict=True)]
        )

    async def _explore(self, run: Run, seed: int) -> Quest:
        played = await self.task.play(
            seed, lambda game: run.writer.reply(self.task.prompt(game).instructed(EXPLORE))
        )
        said = [text for _, text in played.game.turns]
        if played.game.error or len(said) < 3:
            return Quest(seed, "", "", [], FAILED)
        end = 2 * run.rng.randint(1, len(said) // 2)
        log = "\n".join(played.lines[: end + 1])[-LONGEST_EPISODE:]
        text = after_thinking((await run.writer.reply(Prompt(SET, log))).text).strip()
        quest = Quest(seed, text.partition("\n")[0][:LONGEST_ENTRY], said[end], said[1:end:2])
        if (
            not quest.target.strip()
            or quest.target == said[0]
            or len(quest.target) > LONGEST_EPISODE
        ):
            return replace(quest, problem="no_effect")
        game = self.task.start(seed)
        for move in quest.moves:
            game.step(move, mentioned(move, game.actions) or move)
        game.close()
        return (
            quest if game.turns[-1][1] == quest.target else replace(quest, problem="not_replayed")
        )

    async def _attempt(self, run: Run, quest: Quest, tips: Sequence[Entry]) -> Episode:
        async def ask(game: str) -> Reply:
            plain = self.task.prompt(game).instructed(quest.goal)
            reply = await run.solver.reply(self.advised(plain, tips))
            return as_lesson(reply, run.solver.force(plain, "")) if tips else reply

        played = await self.task.play(quest.seed, ask, until=quest.target)
        is_done = played.game.turns[-1:] == [("user", quest.target)]
        reward = Reward(
            float(is_done), question_id=f"seed-{quest.seed}", extra_clip=TIPPED_CLIP * bool(tips)
        )
        opening = f"{quest.goal}\n{self.opening(quest.seed)}"
        return Episode(
            opening, played.lines[1:], played.replies, reward.unless(played.reward.problem), tips
        )

    async def _labels(self, run: Run, quest: Quest, episode: Episode) -> list[float]:
        logs = ("\n".join(episode.turns[: 2 * n + 2]) for n in range(len(episode.replies)))
        shown = ({"Goal": quest.goal, "Game": log[-LONGEST_EPISODE:]} for log in logs)
        claims = (Claim("step", f"seed-{quest.seed}", HELPS, one) for one in shown)
        rulings = await gather(rule(run, claim, "writer") for claim in claims)
        return [1.0 if one.value > MIDDLE else -1.0 for one in rulings]

    def _words(self, quest: Quest) -> Counter[str]:
        return words_in(f"{quest.text} {self.opening(quest.seed)}")
