"""TTCS (arXiv 2601.22628): a challenger writes variants of the very questions to be answered.

It earns max(0, (4p(1 - p))^1.2 * originality - share). The solver trains on variants and sources
alike, and each group's own majority is its label.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, cycle, islice
from statistics import fmean

from coevo_core.batching import shuffled_batches
from coevo_core.config.fields import Count, Section, Share, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.training import Training
from coevo_core.config.two_models import Generate, TwoModelSettings
from coevo_core.grading.questions import text_key
from coevo_core.hashing import derive_seed
from coevo_core.play.recipe import QUESTION
from coevo_core.play.two_models import TwoModels
from coevo_core.presets.questions import TTCS_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.variants import variant_prompt
from coevo_core.records import Decision, PoolEntry, Question, Vote
from coevo_core.rewards.copying import originality
from coevo_core.rewards.matching import majority_rewards
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.training.rollouts import Reward, Rollout, group_relative
from coevo_core.voting.vote import void_reason

TASK = (
    "You are shown a problem. Name the key step in solving it, then write a new problem that needs "
    "the same step, but has other objects, another setting or another kind of constraint. It must "
    "have one number as its answer, no parts and no proof."
)
_UPDATE = Training(prompts_per_update=None, clip_high=0.2)


class Rewards(Section):
    sharpness: float = setting(1.2, "the power of 4p(1 - p)", gt=0)
    cluster_distance: Share = setting(0.5, "questions nearer than this in 1 - BLEU repeat")


class Refill(Section):
    low: Share = setting(0.25, "least mean reward of a group", shown=True)
    high: Share = setting(0.75, "most mean reward", shown=True)
    oversample: Count = setting(3, "batches' worth of questions in each try")
    tries: Count = setting(10, "to fill a batch")


class TTCSSettings(TwoModelSettings):
    given: Given = setting(Given(source="math500"), "The questions to adapt to. No answers needed.")
    challenger: Role = setting(Role(max_tokens=1024), "The role that writes variants.")
    solver: Role = setting(Role(max_tokens=3072), "The role that answers them.")
    train_challenger: Training = setting(
        _UPDATE.model_copy(update={"batches": 5, "prompts": 32, "samples": 4}), "GRPO on variants."
    )
    generate: Generate = setting(Generate(questions=4000), "As many sources join the variants.")
    train_solver: Training = setting(
        _UPDATE.model_copy(update={"prompts": 64, "samples": 8}), "GRPO on each group's majority."
    )
    reward: Rewards = setting(Rewards(), "What the challenger is paid for.")
    refill: Refill = setting(Refill(), "The solver trains on groups whose rewards are mixed.")


class TTCS(TwoModels[TTCSSettings]):
    summary = (
        "A challenger writes variants of unlabelled test questions, for the solver to vote on."
    )
    description = (
        "One copy of the model, the challenger, learns to write variants of the given questions. A "
        "second copy, the solver, tries both kinds several times, and is rewarded for giving its "
        "own commonest answer, which may be wrong."
    )
    source = "arXiv 2601.22628"
    schema = TTCSSettings
    presets = TTCS_PRESETS
    stages = ("train_challenger", "generate", "filter", "train_solver", "evaluate", "watch")
    question_tokens = 512

    def challenger_prompt(self, source: str = QUESTION) -> Prompt:
        return variant_prompt(self.settings.prompts.style, TASK, source, with_answer=True)

    def challenger_prompts(self, count: int, seed: int) -> list[Prompt]:
        return [self.challenger_prompt(task.text) for task in self._sources(count, seed)]

    def challenger_episodes(self, challenger: Policy, solver: Policy, seed: int) -> list[Rollout]:
        from coevo_core.rewards.repetition import cluster_shares  # SciPy is slow to import

        train = self.settings.train_challenger
        sources = [
            task for task in self._sources(train.prompts, seed) for _ in range(train.samples)
        ]
        prompts = self.challenger_prompts(train.prompts, seed)
        groups = challenger.reply(prompts, train.samples, train.decoding, seed)
        variants = self.read_questions(challenger, [reply for group in groups for reply in group])
        votes = self.votes_on(solver, variants, seed)
        texts = [None if variant.problem else variant.text for variant in variants]
        shares = cluster_shares(texts, self.settings.reward.cluster_distance)
        rewards = [
            self.challenger_reward(source.text, variant, votes.get(variant.question_id), share)
            for source, variant, share in zip(sources, variants, shares, strict=True)
        ]
        return group_relative(groups, rewards)

    def challenger_reward(
        self, source: str, variant: Question, vote: Vote | None, share: float
    ) -> Reward:
        if vote is None:
            return Reward(0.0, problem=variant.problem)
        if problem := void_reason(vote, self.settings.vote.max_abstentions):
            return Reward(0.0, problem=problem)
        p, own = vote.agreement, originality(source, variant.text)
        uncertainty = (4 * p * (1 - p)) ** self.settings.reward.sharpness
        parts = {
            "agreement": p,
            "uncertainty": uncertainty,
            "originality": own,
            "repetition": share,
        }
        return Reward(max(0.0, uncertainty * own - share), parts, label=vote.label)

    def write_questions(self, challenger: Policy, numbers: range, seed: int) -> list[Question]:
        variants = super().write_questions(challenger, numbers, seed)
        sources = self._sources(len(numbers), seed)
        return [replace(q, parent=s.question_id) for q, s in zip(variants, sources, strict=True)]

    def given_to_solver(self, seed: int) -> list[PoolEntry]:
        return self._sources(self.settings.generate.questions, seed)

    def select(self, questions: Sequence[Question], votes: Mapping[str, Vote]) -> list[Decision]:
        decisions, seen = [], set[str]()
        for one in questions:
            is_copy = one.source != "given" and text_key(one.text) in seen
            reason = one.problem or ("duplicate" if is_copy else "kept")
            seen.update([] if one.problem else [text_key(one.text)])
            decisions.append(
                Decision(self.round, one.question_id, reason == "kept", reason, one.text, None)
            )
        return decisions

    def solver_episodes(
        self, solver: Policy, tasks: Sequence[Decision], seed: int
    ) -> list[Rollout]:
        """Groups outside the band make up any shortfall, with no weight."""
        train, band = self.settings.train_solver, self.settings.refill
        kept = [decision for decision in self.notes.decisions if decision.kept] or list(tasks)
        waiting = chain(tasks, cycle(random.Random(seed).sample(kept, len(kept))))
        inside: list[tuple[list[Reply], list[Reward]]] = []
        outside = inside.copy()
        for turn in range(band.tries):
            asked = list(islice(waiting, band.oversample * len(tasks)))
            prompts = [self.solver_prompt(task.text) for task in asked]
            groups = solver.reply(prompts, train.samples, train.decoding, derive_seed(seed, turn))
            for task, group in zip(asked, groups, strict=True):
                own = majority_rewards([*map(self.read_answer, group)], task.question_id)
                if band.low <= fmean(reward.value for reward in own) <= band.high:
                    inside.append((group, own))
                else:
                    outside.append(
                        (group, [replace(r, weight=0, problem="outside_band") for r in own])
                    )
            if len(inside) >= len(tasks):
                break
        batch = (inside + outside)[: len(tasks)]
        return group_relative([group for group, _ in batch], [r for _, own in batch for r in own])

    def _sources(self, count: int, seed: int) -> list[PoolEntry]:
        return shuffled_batches(self.notes.given, 1, count, seed)[0]
