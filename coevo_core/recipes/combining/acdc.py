"""AC/DC (arXiv 2604.14969): merged models and their tasks evolve, with selection for no gradient.

A child is the mean of two parents, with noise on its singular values. The archive keeps the fittest
model, and then the most novel. Tasks that over half of the models pass get harder variants.

The paper starts from three fine-tunes, and a large model writes and scores its tasks. Our experts
train by SFT in each round, the solver writes the variants, and the models vote on those.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.parts import Merging
from coevo_core.grading.questions import text_key
from coevo_core.hashing import derive_seed
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Map, Merge, Phase
from coevo_core.recipe.roles import Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.on_domains import DomainSettings, Experts, OnDomains
from coevo_core.recipes.on_pool import QUICK_FIT, ImitatingSettings, presets
from coevo_core.records import PoolEntry
from coevo_core.sampling.protocol import GREEDY
from coevo_core.scheduler import gather

NEAREST, SPREAD = 3, 0.01
HARDER = "Write a harder question of the same kind."


class Archive(Section):
    size: int = setting(4, "models that it keeps", shown=True, ge=1, le=16)
    children: int = setting(2, "per round", shown=True, ge=1, le=8)
    tasks: Count = setting(250, "that each model is tried on", shown=True)
    new_tasks: int = setting(30, "most variants that join the pool in a round", shown=True, ge=0)


class AcdcSettings(ImitatingSettings, DomainSettings):
    experts: Experts = setting(Experts(count=3), "Fine-tunes, which may be parents.")
    merge: Merging = setting(Merging(noise=0.25), "How a child is made of two parents.")
    archive: Archive = setting(Archive(), "The models that live on. The fittest is the solver.")


@dataclass(frozen=True)
class Trial(Row):
    """The first by `place` make up the archive, and place 0 is the fittest."""

    model: str
    fitness: float
    novelty: float
    place: int


def novelty(own: Sequence[bool], results: Sequence[Sequence[bool]]) -> float:
    """Sets a model against the fitter ones, by the share of the tasks' weight that only it wins."""
    weights = [1 - fmean(task) for task in zip(*results, strict=True)]

    def lead(other: Sequence[bool]) -> float:
        won = (w for w, ours, theirs in zip(weights, own, other, strict=True) if ours > theirs)
        return 100 * sum(won) / (sum(weights) or 1)

    leads = sorted(lead(other) for other in results if sum(other) > sum(own))
    return fmean(leads[:NEAREST] or [100])


class Acdc(OnDomains[AcdcSettings]):
    summary = "Merged models compete on tasks that grow harder, and the fittest is the solver."
    description = (
        "Copies of the model learn different subjects, and new models are made by averaging two "
        "at a time. Those that solve most, or solve what others miss, live on to the next round."
    )
    source = "arXiv 2604.14969"
    evidence = ON_A_TOY
    schema = AcdcSettings
    presets = presets(
        {
            "experts": {"count": 2},
            "archive": {"size": 1, "children": 1, "tasks": 6, "new_tasks": 2},
            "train_solver": QUICK_FIT,
        },
        {"rounds": 10, "tuning": {"method": "lora"}, "vote": {"labels": None}},
    )
    also_needs = ("votes", "embeddings", "variants")

    @property
    def kept(self) -> list[str]:
        return [f"member_{number + 1}" for number in range(self.settings.archive.size)]

    @property
    def children(self) -> list[str]:
        return [f"child_{number + 1}" for number in range(self.settings.archive.children)]

    @property
    def roles(self) -> Mapping[str, Source]:  # type: ignore[override]
        names = (*self.experts, *self.children, *self.kept, "solver")
        return {name: Trained(like="solver") for name in names}

    @property
    def phases(self) -> Sequence[Phase]:  # type: ignore[override]
        parents, young = [*self.experts, *self.kept], [*self.experts, *self.children]
        trial = Map("trial", record=Trial, keeps=["pool"], replies=_tried)
        return [
            *self.expert_updates(),
            *(Merge(name, parents, shares="crossed", by="merge") for name in self.children),
            trial,
            Merge("solver", [*young, *self.kept], shares="fittest", uses=["trial"]),
            *(
                Merge(name, [name, *young], shares="surviving", uses=["trial"])
                for name in self.kept
            ),
        ]

    def crossed(self, child: str) -> list[float]:
        """In round 1 the archive has only the untrained model, so the parents are experts."""
        rng = random.Random(derive_seed(self.settings.seed, self.round, child))
        parents = rng.sample([*self.experts, *self.kept * (self.round > 1)], 2)
        shares = {name: rng.gauss(1, SPREAD) for name in parents}
        return [shares.get(name, 0) / sum(shares.values()) for name in (*self.experts, *self.kept)]

    async def trial(self, run: Run) -> list[Trial]:
        """A tie goes to the newer model."""
        own, models = self.settings.archive, [*self.children, *self.experts, *self.kept]
        tasks = run.draw("pool", min(own.tasks, len(self.tables.pool)))
        outcomes = await run.each(lambda run, task: self._passes(run, task, models), tasks)
        easy = [task for task, passes in zip(tasks, outcomes, strict=True) if fmean(passes) > 0.5]
        await run.each(self._vary, easy[: own.new_tasks])
        results = dict(zip(models, zip(*outcomes, strict=True), strict=True))
        novel = {name: novelty(one, [*results.values()]) for name, one in results.items()}
        best = max(models, key=lambda name: sum(results[name]))
        order = sorted(models, key=lambda name: (name != best, -novel[name]))
        return [Trial(name, fmean(results[name]), novel[name], n) for n, name in enumerate(order)]

    def fittest(self, solver: str) -> list[float]:
        names = [*self.experts, *self.children, *self.kept]
        return [float(name == self.tables.trial[0].model) for name in names]

    def surviving(self, member: str) -> list[float]:
        """A member that survives keeps its place, and the newcomers take those of the others."""
        alive = [one.model for one in self.tables.trial[: len(self.kept)]]
        free, new = (
            [n for n in a if n not in b] for a, b in ((self.kept, alive), (alive, self.kept))
        )
        heir = dict(zip(free, new, strict=True)).get(member, member)
        return [float(name == heir) for name in (member, *self.experts, *self.children)]

    async def _passes(self, run: Run, task: PoolEntry, models: Sequence[str]) -> list[bool]:
        prompt = self.solver_prompt(task.text)
        replies = await gather(run.roles[name].reply(prompt, GREEDY) for name in models)
        task = self.labelled_by(task, replies)
        return [(await self.task.check(task, one)).is_right for one in replies]

    async def _vary(self, run: Run, task: PoolEntry) -> None:
        prompt = self.task.variant_prompt(HARDER, task.text)
        reply = await run.solver.reply(prompt)
        text, _, error = self.task.parse(reply, [said for _, said in prompt.turns()], False)
        is_known = any(text_key(text) == text_key(entry.text) for entry in self.tables.pool)
        is_long = len(run.solver.prompter.encode_text(text)) > self.question_tokens
        if not (error or is_known or is_long or self.tables.leaks([text])[0]):
            run.add_to_pool(PoolEntry(self.round, run.new_id(), text))


def _tried(settings: AcdcSettings) -> int:
    own = settings.archive
    return own.tasks * (own.size + own.children + settings.experts.count) + own.new_tasks
