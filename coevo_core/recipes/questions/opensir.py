"""OpenSIR: one policy writes questions and solves them, and its pool grows from 1 + 1.

A question earns solvability + length + novelty + 0.1 for explaining itself. Only the groups whose
solvability + novelty varies most train the challenger, and only the best questions the solver.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from heapq import nlargest
from statistics import fmean, pvariance
from typing import NamedTuple, TypeVar

import numpy as np

from coevo_core.batching import in_groups
from coevo_core.config.fields import Count, GroupSize, Section, Share, setting
from coevo_core.config.parts import Embeddings, OptionalGiven
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Training
from coevo_core.grading.questions import CLOSE, OPEN
from coevo_core.grading.tags import last_tagged
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SHORT, SMALL_UPDATE
from coevo_core.recipe.roles import Shared, Trained
from coevo_core.recipe.run import Run, Sampled, Written
from coevo_core.records import PoolEntry, Vote
from coevo_core.rewards.embeddings import Vectors, embedder_of
from coevo_core.task.variants import EXAMPLES, TAGGED, by_examples, variant_request
from coevo_core.training.rollouts import Reward

T = TypeVar("T")
FIRST = PoolEntry(0, "given-first", "What is 1 + 1?")
FORMAT_BONUS, NEIGHBOURS = 0.1, 5


class Rewards(Section):
    attempts: GroupSize = setting(8, "solver replies per question", shown=True)
    low: Share = setting(0.5, "least agreement that pays", shown=True)
    high: Share = setting(0.9, "most agreement that pays", shown=True)
    full_length: Count = setting(1000, "tokens of a solution that earn all of the length term")


class Selection(Section):
    groups: Share = setting(1 / 4, "share of the challenger's groups that train", shown=True)
    questions: Share = setting(1 / 32, "share of the questions that train the solver", shown=True)
    first_pool: int = setting(512, "questions in the band to find before training", ge=0)
    first_tries: Count = setting(16, "batches to find them in")


class OpenSIRSettings(Settings):
    given: OptionalGiven = setting(OptionalGiven(), "With none, the pool starts from 1 + 1.")
    challenger: Role = setting(Role(max_tokens=2048), "The policy as the writer of questions.")
    solver: Role = setting(Role(max_tokens=2048), "The policy as their solver.")
    train_solver: Training = setting(
        Training(
            batches=200,
            prompts=64,
            samples=8,
            prompts_per_update=None,
            learning_rate=3e-7,
            warmup_steps=25,
            kl=1e-4,
            max_grad_norm=0.5,
        ),
        "One GRPO update for both roles. Its prompts and samples are the challenger's.",
    )
    embeddings: Embeddings = setting(Embeddings(), "The measure of novelty.")
    reward: Rewards = setting(Rewards(), "What a question is rewarded for.")
    filter: Selection = setting(Selection(), "What is trained on.")


class Proposal(NamedTuple):
    question: Written
    attempts: Sequence[Sampled] = ()
    vote: Vote | None = None


def explained_variant_prompt(style: str, old: str) -> Prompt:
    """The reply says how its question differs, and ends with the concepts that it needs."""
    if style == "paper":
        task = (
            "You are shown a maths problem. Write a new one that rests on different concepts, "
            "and has one number or expression as its answer. Reply like this:\n\n"
            f"<idea>how your problem differs in concept</idea>\n{TAGGED}\n"
            "<concepts>up to three concepts that it needs</concepts>"
        )
        return Prompt(task, variant_request(old))
    replies = [
        f"<idea>\n{idea}\n</idea>\n{OPEN}\n{new}\n{CLOSE}\n<concepts>{concept}</concepts>"
        for _, idea, new, _, concept in EXAMPLES
    ]
    form = (
        Blank("<idea>\n", ("\n",)),
        Blank(f"</idea>\n{OPEN}\n", ("\n",)),
        Blank(f"{CLOSE}\n<concepts>", ("</concepts>", "\n")),
    )
    return by_examples(old, replies, form)


def novelty(cosines: Vectors) -> float:
    """Gives half the cosine distance to the nearest few."""
    return (1 - fmean(np.sort(cosines)[-NEIGHBOURS:].tolist() or [0.0])) / 2


class OpenSIR(Recipe[OpenSIRSettings]):
    summary = (
        "One policy writes and solves questions, and is rewarded for novel ones of middling ease."
    )
    description = (
        "One model plays two roles. As the challenger it is rewarded for new questions of middling "
        "difficulty, and as the solver for giving its own commonest answer to them, which may be "
        "wrong."
    )
    source = "github.com/EdinburghNLP/OpenSIR"
    evidence = ON_A_TOY
    schema = OpenSIRSettings
    presets = {
        "smoke": {
            "challenger": {"max_tokens": 72},
            "solver": SHORT,
            "train_solver": {**SMALL_UPDATE, "prompts": 2, "samples": 4},
            "reward": {"attempts": 4, "full_length": 56},
            "filter": {"groups": 0.5, "questions": 0.25, "first_pool": 1, "first_tries": 1},
        },
        "paper": {
            "rounds": 1,
            "model": {"name": "meta-llama/Llama-3.2-3B-Instruct"},
            "embeddings": {"model": "Linq-AI-Research/Linq-Embed-Mistral"},
        },
    }
    needs = ("votes", "variants", "pool", "embeddings")
    roles = {"challenger": Shared(), "solver": Trained()}
    phases = (Update("solver", "play", replies=lambda s: 1 + s.reward.attempts),)

    def challenger_prompt(self, question: str) -> Prompt:
        return explained_variant_prompt(self.task.style, question)

    async def play(self, run: Run) -> None:
        share = self.settings.filter
        if not (pool := self.tables.pool):
            pool.append(FIRST)
            for _ in range(share.first_tries):
                if len(pool) <= share.first_pool:
                    await self._proposals(run, in_band=True)
        old, proposals = [entry.text for entry in pool], await self._proposals(run, in_band=False)
        rated = [*zip(proposals, self._rewards(proposals, old), strict=True)]

        groups = in_groups(rated, self.settings.train_solver.samples)
        varied = _best(share.groups, groups, lambda own: pvariance([_merit(r) for _, r in own]))
        for number, group in enumerate(varied):
            for (question, _, _), reward in group:
                end = len(question.reply.rpartition("<concepts>")[0] or question.reply)
                trained = replace(question, raw=run.challenger.span(question.raw, 0, end))
                run.reward(trained, reward, group=number)

        best = _best(share.questions, rated, lambda pair: _merit(pair[1]) if pair[1].label else -1)
        for (question, attempts, _), reward in best:
            for attempt in attempts if reward.label else ():
                match = self.task.match(attempt.answer, reward.label)
                value = match.value + FORMAT_BONUS * match.parts["format"]
                run.reward(attempt, replace(match, value=value), group=question.question_id)

    def question_reward(
        self, agreement: float, tokens: float, new: float, explained: bool
    ) -> Reward:
        parts = {
            "solvability": self._solvability(agreement),
            "length": min(tokens / self.settings.reward.full_length, 1.0),
            "novelty": new,
            "format": FORMAT_BONUS * explained,
        }
        return Reward(sum(parts.values()), parts)

    async def _proposals(self, run: Run, in_band: bool) -> list[Proposal]:
        async def propose(run: Run, old: PoolEntry) -> Proposal:
            question = await run.ask("challenger", self.challenger_prompt(old.text), old)
            if question.problem or not last_tagged(question.reply, "concepts"):
                run.decide(question, "no_concepts")
                return Proposal(question)
            vote = run.vote(attempts := await run.attempt(question, self.settings.reward.attempts))
            is_outside = in_band and not self._solvability(vote.agreement)
            if run.decide(question, "outside_band" if is_outside else None, vote.label):
                run.add_to_pool(question, vote.label)
            return Proposal(question, attempts, vote)

        train = self.settings.train_solver
        return await run.each(propose, run.draw("pool", train.prompts), train.samples)

    def _rewards(self, proposals: Sequence[Proposal], pool: list[str]) -> Iterator[Reward]:
        texts = [one.question.text for one in proposals if one.vote]
        cosines = enumerate(embedder_of(self.settings).cosines(texts, [*texts, *pool]))
        for question, attempts, vote in proposals:
            if not vote:
                yield Reward(0.0, problem=question.problem or "no_concepts")
                continue
            place, row = next(cosines)
            tokens = fmean(len(attempt.raw.tokens) for attempt in attempts)
            new, explained = novelty(np.delete(row, place)), last_tagged(question.reply, "idea")
            reward = self.question_reward(vote.agreement, tokens, new, explained is not None)
            yield replace(reward, label=vote.label)

    def _solvability(self, agreement: float) -> float:
        """It is a triangle over the band, whose edges earn one over its number of levels."""
        own = self.settings.reward
        levels = sum(own.low <= n / own.attempts <= own.high for n in range(own.attempts + 1))
        if not own.low <= agreement <= own.high:
            return 0.0
        distance = abs(2 * agreement - own.low - own.high) / ((own.high - own.low) or 1)
        return 1 - (1 - 1 / levels) * distance


def _merit(reward: Reward) -> float:
    return reward.parts.get("solvability", 0) + reward.parts.get("novelty", 0)


def _best(share: float, items: Sequence[T], key: Callable[[T], float]) -> list[T]:
    return nlargest(max(math.ceil(share * len(items)), 1), items, key)
