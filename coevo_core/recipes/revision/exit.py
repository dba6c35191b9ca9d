"""ExIt (arXiv 2509.04575): it trains on single revisions, which start from a buffer of attempts.

A start is drawn in proportion to the variance of its group's rewards, and the attempts that it
gives become new starts. Every constant is ours, and there is no bonus for distant embeddings.
"""

from dataclasses import dataclass, replace
from itertools import chain
from statistics import pvariance

from coevo_core.config.fields import Count, Section, Share, setting
from coevo_core.config.training import Training
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.on_pool import QUICK_UPDATE, draws, presets
from coevo_core.recipes.revision.loop import REVIEW, Revising, Revision, RevisionSettings
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply

DIVERGE = "Now solve it in a clearly different way, and give your whole answer."


class Buffer(Section):
    size: Count = setting(512, "starts that it keeps, those of most variance", shown=True)
    share: Share = setting(0.5, "of a batch that comes from it", shown=True)
    diverge: Share = setting(0.2, "chance that a different approach is asked for")


class ExItSettings(RevisionSettings):
    revise: Revising = setting(Revising(attempts=4), "How often it tries in the test.")
    buffer: Buffer = setting(Buffer(), "Earlier attempts, from which it starts again.")
    train_solver: Training = setting(
        Training(batches=200, prompts=64, samples=8, prompts_per_update=None), "GRPO on one step."
    )


@dataclass(frozen=True)
class Start(Row):
    """The label is fixed when the question first enters the buffer."""

    question_id: str
    text: str
    label: str | None
    attempt: str
    depth: int
    variance: float


class ExIt(Revision[ExItSettings]):
    summary = "It trains on single revisions of stored attempts, and revises many times in a test."
    description = (
        "The model answers fresh questions, and improves attempts that it made earlier. It goes "
        "back most often to those whose revisions were sometimes right and sometimes wrong."
    )
    source = "arXiv 2509.04575"
    evidence = ON_A_TOY
    schema = ExItSettings
    presets = presets(
        {"revise": {"attempts": 2}, "train_solver": {**QUICK_UPDATE, "batches": 2}}, {"rounds": 1}
    )
    state = {"starts": Start}
    phases = (Update("solver", "play", uses=["buffer"], per="item", replies=draws),)

    async def play(self, run: Run) -> None:
        own, count, starts = self.settings.buffer, self.settings.train_solver.prompts, self._usable
        weights = [one.variance for one in starts]
        old = run.rng.choices(starts, weights, k=int(own.share * count)) if starts else []
        made = await run.each(self.step, [*old, *run.draw("pool", count - len(old))])
        newest = {(one.text, one.attempt): one for one in chain(starts, *made)}
        varied = (one for one in newest.values() if one.variance)
        self.tables.starts[:] = sorted(varied, key=lambda one: -one.variance)[: own.size]

    async def step(self, run: Run, item: Start | PoolEntry) -> list[Start]:
        """Returns the new starts, and an old one with its new variance."""
        count, depth = self.settings.train_solver.samples, getattr(item, "depth", 0) + 1
        if isinstance(item, Start):
            question = PoolEntry(self.round, item.question_id, item.text, item.label)
            message = DIVERGE if run.rng.random() < self.settings.buffer.diverge else REVIEW
            pairs = await self.revised(run, question, Reply((), text=item.attempt), count, message)
        else:
            question, pairs = (drafts := await self.drafts(run, item, count)).question, drafts.pairs
        for reply, check in pairs:
            run.reward(reply, check, depth=depth)
        variance = pvariance([check.value for _, check in pairs if check.weight] or [0])
        said = (question.question_id, question.text, question.label)
        new = [Start(*said, reply.text, depth, variance) for reply, _ in pairs]
        return [*new, replace(item, variance=variance)] if isinstance(item, Start) else new

    @property
    def _usable(self) -> list[Start]:
        """A test set may have grown since a question entered the buffer."""
        known = {entry.question_id for entry in self.tables.pool}
        return [one for one in self.tables.starts if one.question_id in known]
