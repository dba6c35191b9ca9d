"""B-STaR (arXiv 2412.17256): SFT on its best samples, with the sampling tuned anew in each round.

balance = the mean, over questions with anything kept, of min(n / 8, 1) n / k

Here k samples are kept, and n of those are right. A sample's score is the mean probability of its
tokens, where the paper has a reward model. A true label adds 1 to that of a right one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import exp
from statistics import fmean
from typing import NamedTuple

from coevo_core.config.fields import Count, Section, Temperature, setting
from coevo_core.config.training import Decoding, Imitation
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.on_pool import QUICK_FIT, ImitatingSettings, OnPool, as_lesson, presets
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import Reward

ENOUGH, THRESHOLDS = 8, [number / 100 for number in range(200)]


class Probing(Section):
    temperatures: list[Temperature] = setting([0.5, 0.85, 1.2], "to try", shown=True, min_length=1)
    questions: Count = setting(100, "that each is tried on", shown=True)


class BStarSettings(ImitatingSettings):
    probe: Probing = setting(Probing(), "How each round chooses its temperature.")
    train_solver: Imitation = setting(
        Imitation(steps=500, examples=128, learning_rate=4.12e-6), "SFT on the kept samples."
    )


@dataclass(frozen=True)
class Balance(Row):
    """It has the `best` balance at a temperature. The one that `trained` is of its own samples."""

    of_round: int
    temperature: float
    threshold: float
    best: float
    trained: bool


class Sample(NamedTuple):
    reply: Reply
    check: Reward
    score: float


def balance(groups: Sequence[Sequence[Sample]], threshold: float) -> float:
    kept = ([one.check.is_right for one in own if one.score > threshold] for own in groups)
    return fmean([min(sum(own) / ENOUGH, 1) * fmean(own) for own in kept if own] or [0])


def best_threshold(groups: Sequence[Sequence[Sample]], wanted: float) -> float:
    """It must keep the `wanted` count, or as many as are right. Else one easy question wins."""
    samples = [*chain(*groups)]
    least = min(wanted, sum(one.check.is_right for one in samples))
    full = (level for level in THRESHOLDS if sum(one.score > level for one in samples) >= least)
    return max(full, key=partial(balance, groups), default=0.0)


class BStar(OnPool[BStarSettings]):
    summary = "SFT on its best samples, with the temperature and the cut-off tuned in each round."
    description = (
        "The model answers each question many times, and imitates its best answers. Each round "
        "first finds the way of sampling that gives many right answers and few wrong ones."
    )
    source = "arXiv 2412.17256"
    evidence = ON_A_TOY
    schema = BStarSettings
    presets = presets(
        {"probe": {"temperatures": [0.7, 1.0], "questions": 2}, "train_solver": QUICK_FIT},
        {
            "rounds": 9,
            "model": {"name": "mistralai/Mistral-7B-v0.1"},
            "vote": {"samples": 64},
            "probe": {"temperatures": [number / 20 for number in range(10, 25)]},
        },
        gpu={"vote": {"samples": 16}, "probe": {"temperatures": [0.5, 0.85, 1.2]}},
    )
    state = {"balances": Balance}
    phases = (Update("solver", "play", uses=["probe"], replies=lambda _: 2),)

    async def play(self, run: Run) -> None:
        own, probes = self.settings, run.draw("pool", self.settings.probe.questions)
        tried = [(await self._sampled(run, probes, one))[0] for one in own.probe.temperatures]
        count = -(-2 * own.train_solver.steps * own.train_solver.examples // own.vote.samples)
        temperature = max(tried, key=lambda one: one.best).temperature
        found, groups = await self._sampled(run, run.draw("pool", count), temperature, True)
        self.tables.balances.extend([*tried, found])
        for number, group in enumerate(groups):
            for one in (one for one in group if one.score > found.threshold):
                lesson = Reward(1.0, one.check.parts, one.check.question_id, one.check.label)
                run.reward(as_lesson(one.reply), lesson, number, confidence=one.score)

    async def _sampled(
        self, run: Run, questions: Sequence[PoolEntry], temperature: float, trains: bool = False
    ) -> tuple[Balance, list[list[Sample]]]:
        groups = await run.each(partial(self._samples, decoding=Decoding(temperature)), questions)
        threshold = best_threshold(groups, len(questions) * self.settings.vote.samples / 2)
        found = Balance(self.round, temperature, threshold, balance(groups, threshold), trains)
        return found, groups

    async def _samples(self, run: Run, question: PoolEntry, decoding: Decoding) -> list[Sample]:
        """Returns the distinct ones that have an answer."""
        drafts = await self.drafts(run, question, self.settings.vote.samples, decoding=decoding)
        found = {}
        for reply, check in drafts.pairs:
            if check.weight and self.task.read(reply):
                score = exp(fmean(reply.logprobs or [0])) + (check.is_right and not self.votes)
                check = Reward(check.value, check.parts, question.question_id, check.label)
                found[reply.text] = Sample(reply, check, score)
        return [*found.values()]
