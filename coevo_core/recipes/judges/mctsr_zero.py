"""MCTSr-Zero (arXiv 2505.23229): a tree search rewrites replies, and SFT imitates the best.

The root is the system prompt, and every other node a whole reply. A node's value is the mean of its
lowest and its mean score, from 0 to 100. The scores only steer the search, and every reply that it
chooses trains with the weight 1. Our critique is the criterion that a reply meets least.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.training import Imitation
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Map, Update
from coevo_core.recipe.roles import Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.judges.loop import BEFORE, Judged, JudgedSettings, between_checks, presets
from coevo_core.recipes.on_pool import QUICK_FIT
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.prose import criteria_in

EXPLORATION, MOST_CHILDREN = 2.8, 6
REWRITE, AIM = "Write your whole reply again, so that this is true of it:", "Of a good reply:"


class Searching(Section):
    prompts: Count = setting(1000, "searched in a round", shown=True)
    steps: Count = setting(8, "replies after the first, in each search", shown=True)


class MctsrSettings(JudgedSettings):
    search: Searching = setting(Searching(), "The search for a better reply.")
    train_solver: Imitation = setting(  # type: ignore[assignment]
        Imitation(steps=100, examples=32, learning_rate=1e-5), "SFT on each search's best reply."
    )


@dataclass(frozen=True)
class Searched(Row):
    """Holds the best and the worst reply to a prompt, which also make a pair for DPO."""

    question_id: str
    question: str
    best: str
    worst: str
    first_value: float
    best_value: float


@dataclass
class Node:
    text: str = ""
    scores: list[float] = field(default_factory=list)
    critique: str = ""
    children: list["Node"] = field(default_factory=list)

    @property
    def value(self) -> float:
        return (min(self.scores) + fmean(self.scores)) / 2 if self.scores else 0.0

    def bound(self, parents: int) -> float:
        """Gives its upper confidence bound, where its parent has that many scores."""
        value = fmean([self.value, max((one.value for one in self.children), default=self.value)])
        return value + EXPLORATION * math.sqrt(math.log(parents + 1) / (len(self.scores) + 1e-5))

    def walk(self, parents: int) -> Iterator[tuple["Node", float]]:
        yield self, self.bound(parents)
        for child in self.children:
            yield from child.walk(len(self.scores))


class MctsrZero(Judged[MctsrSettings]):
    summary = "A tree search rewrites replies to meet your criteria, and SFT imitates the best."
    description = (
        "The model answers a prompt, hears from a judge model which criterion it met least, and "
        "tries again, many times over. It then learns to give the best of those replies at once."
    )
    source = "arXiv 2505.23229"
    evidence = ON_A_TOY
    schema = MctsrSettings
    presets = presets({"search": {"prompts": 4, "steps": 2}, "train_solver": QUICK_FIT}, {})
    roles = {**Judged.roles, "solver": Trained(turns=2)}
    phases = between_checks(
        Map(
            "search",
            "pool",
            record=Searched,
            uses=["solver", "judge", BEFORE],
            count=lambda s: s.search.prompts,
            replies=lambda s: 3 + 5 * s.search.steps,
        ),
        Update("solver", "imitate", "search", uses=["solver"], replies=lambda s: 0),
    )

    async def scores(
        self, run: Run, question: PoolEntry, replies: Sequence[Reply]
    ) -> list[float | None]:
        nodes = await gather(self._scored(run, question, Node(one.text)) for one in replies)
        return [one.value if one.scores else None for one in nodes]

    async def search(self, run: Run, question: PoolEntry) -> Searched | None:
        plain, root, aims = self.solver_prompt(question.text), Node(), list[str]()

        async def child(parent: Node, aims: list[str]) -> Node:
            prompt = plain.instructed(" ".join([AIM, *aims]) if aims else None)
            if parent is not root:
                prompt = plain.followed(parent.text, f"{REWRITE} {parent.critique}")
            reply = await run.solver.reply(prompt)
            parent.children.append(node := Node(reply.text * (not reply.truncated)))
            root.critique = (await self._scored(run, question, node)).critique
            return node

        first, parent = await child(root, aims), root
        for step in range(1, self.settings.search.steps + 1):
            if parent is root:
                root.scores.append(fmean(one.value for one in root.children))
            free = (pair for pair in root.walk(step) if len(pair[0].children) < MOST_CHILDREN)
            parent = max(free, key=lambda pair: pair[1])[0]
            if parent is not root:
                await child(await self._scored(run, question, parent), aims)
                continue
            more = [*dict.fromkeys([*aims, root.critique])]
            aims = more if (await child(root, more)).value >= root.scores[-1] else aims
        found = [node for node, _ in root.walk(0) if node.text and node.scores]
        if not found:
            return None
        best, worst = (pick(found, key=lambda one: one.value) for pick in (max, min))
        texts = question.question_id, question.text, best.text, worst.text
        return Searched(*texts, first.value, best.value)

    def imitate(self, run: Run, found: Searched) -> None:
        run.reward(run.solver.force(self.solver_prompt(found.question), found.best), 1.0)

    async def _scored(self, run: Run, question: PoolEntry, node: Node) -> Node:
        """Adds one more score, unless no verdict can be read. An empty reply scores 0."""
        criteria, text = criteria_in(question.label), self.task.read(Reply((), text=node.text))
        marks: list[float | None] = [0.0] * len(criteria)
        if text:
            marks = await gather(self.meets(run, question, text, one) for one in criteria)
        read = {one: mark for one, mark in zip(criteria, marks, strict=True) if mark is not None}
        node.critique = min(read, key=read.__getitem__, default=criteria[0])
        node.scores += [100 * fmean(read.values())] if read else []
        return node
