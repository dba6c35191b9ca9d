"""R-Zero (arXiv 2508.05004): the challenger is paid for questions that split the solver's vote.

With p the vote's agreement and `share` the question's cluster as a share of the batch:

    form    challenger                      malformed    solver
    paper   max(0, 1 - 2|p - 0.5| - share)  0            match
    code    min(p, 1 - p) - share           -1 - share   0.9 match + 0.1 format

A void vote pays like a malformed question. docs/r-zero.md lists our other departures.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from coevo_core.config.fields import Section, Share, setting
from coevo_core.config.two_models import Challenger, Solve, TwoModelSettings
from coevo_core.config.validation import Values
from coevo_core.grading.questions import text_key
from coevo_core.play.two_models import TwoModels
from coevo_core.presets.r_zero import R_ZERO_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts import maths
from coevo_core.records import Decision, Question, Vote
from coevo_core.rewards.matching import match_reward
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.training.rollouts import Reward, Rollout, group_relative
from coevo_core.voting.vote import void_reason


class Rewards(Section):
    form: Literal["paper", "code"] = setting("paper", "paper, or the released code's", shown=True)
    repetition: float = setting(1.0, "weight of the repetition penalty", ge=0)
    cluster_distance: Share = setting(0.5, "questions nearer than this in 1 - BLEU repeat")
    merge_templates: bool = setting(False, "questions that differ only in numbers repeat")


class Band(Section):
    low: Share = setting(0.25, "least agreement", shown=True)
    high: Share = setting(0.75, "most agreement", shown=True)
    drop_ties: bool = setting(False, "drop a question whose vote is tied")
    drop_duplicates: bool = setting(False, "keep only the first copy of a question")


class RZeroSettings(TwoModelSettings):
    challenger: Challenger = setting(Challenger(), "The role that writes questions.")
    solve: Solve = setting(Solve(), "How many of those replies the round's questions get.")
    reward: Rewards = setting(Rewards(), "What the two roles are paid for.")
    filter: Band = setting(Band(), "The solver trains on questions with agreement in this band.")

    @model_validator(mode="after")
    def _band_can_be_met(self) -> Self:
        low, high, samples = self.filter.low, self.filter.high, self.vote.samples
        if low > high:
            raise ValueError(f"filter.low ({low}) is above filter.high ({high})")
        if not any(low <= votes / samples <= high for votes in range(1, samples + 1)):
            raise ValueError(
                f"no vote of vote.samples ({samples}) has an agreement between "
                f"filter.low ({low}) and filter.high ({high})"
            )
        return self


class RZero(TwoModels[RZeroSettings]):
    summary = "A challenger learns to split the solver's vote; the solver trains on the majority."
    description = (
        "One copy of the model, the challenger, learns to write questions that a second copy, the "
        "solver, is unsure of. The solver tries each several times, and is rewarded for giving its "
        "own commonest answer, which may be wrong."
    )
    source = "arXiv 2508.05004"
    evidence = "raised pass@1 on a CPU with two seeds, which pooled are inconclusive"
    schema: type[RZeroSettings] = RZeroSettings
    presets: ClassVar[Mapping[str, Values]] = R_ZERO_PRESETS

    def challenger_prompt(self) -> Prompt:
        own = self.settings.challenger
        return maths.challenger_prompt(self.settings.prompts.style, own.topic, own.examples)

    def challenger_episodes(self, challenger: Policy, solver: Policy, seed: int) -> list[Rollout]:
        train = self.settings.train_challenger
        prompts = self.challenger_prompts(train.prompts, seed)
        groups = challenger.reply(prompts, train.samples, train.decoding, seed)
        replies = [reply for group in groups for reply in group]
        return group_relative(groups, self.challenger_rewards(challenger, solver, replies, seed))

    def challenger_rewards(
        self, challenger: Policy, solver: Policy, replies: Sequence[Reply], seed: int
    ) -> list[Reward]:
        questions = self.read_questions(challenger, replies)
        votes = self.votes_on(solver, questions, seed)
        shares = self.shares([None if q.problem else q.text for q in questions])
        return [
            self.challenger_reward(question, votes.get(question.question_id), share)
            for question, share in zip(questions, shares, strict=True)
        ]

    def shares(self, texts: Sequence[str | None]) -> list[float]:
        from coevo_core.rewards.repetition import cluster_shares  # SciPy is slow to import

        own = self.settings.reward
        return cluster_shares(texts, own.cluster_distance, merge_templates=own.merge_templates)

    def challenger_reward(self, question: Question, vote: Vote | None, share: float) -> Reward:
        return self.frontier_reward(question, vote, share, bonus=0.0)

    def frontier_reward(
        self, question: Question, vote: Vote | None, share: float, bonus: float
    ) -> Reward:
        paper = self.settings.reward.form == "paper"
        penalty = self.settings.reward.repetition * share
        parts = {"well_formed": float(question.problem is None), "repetition": penalty}
        if vote:
            parts |= {"agreement": vote.agreement, "abstentions": vote.abstentions / vote.samples}
        problem = self._problem(question, vote)
        if problem or vote is None:
            return Reward(0.0 if paper else -1 - penalty, parts, problem=problem)
        uncertainty = min(vote.agreement, 1 - vote.agreement) * (2 if paper else 1)
        value = uncertainty + bonus - penalty
        return Reward(
            max(0.0, value) if paper else value,
            parts | {"uncertainty": uncertainty},
            label=vote.label,
        )

    def solver_episodes(
        self, solver: Policy, tasks: Sequence[Decision], seed: int
    ) -> list[Rollout]:
        train = self.settings.train_solver
        prompts = [self.solver_prompt(task.text) for task in tasks]
        groups = solver.reply(prompts, train.samples, train.decoding, seed)
        rewards = [
            self.solver_reward(self.read_answer(reply), task)
            for task, group in zip(tasks, groups, strict=True)
            for reply in group
        ]
        return group_relative(groups, rewards)

    def solver_reward(self, answer: str | None, task: Decision) -> Reward:
        reward = match_reward(answer, task.label, task.question_id)
        if self.settings.reward.form == "paper":
            return reward
        return replace(reward, value=0.9 * reward.value + 0.1 * reward.parts["format"])

    def select(self, questions: Sequence[Question], votes: Mapping[str, Vote]) -> list[Decision]:
        decisions = []
        kept: set[str] = set()
        for question in questions:
            result = votes.get(question.question_id)
            reason = self._problem(question, result) or self._outside_band(
                votes[question.question_id]
            )
            if (
                not reason
                and self.settings.filter.drop_duplicates
                and text_key(question.text) in kept
            ):
                reason = "duplicate"
            if not reason:
                kept.add(text_key(question.text))
            label, agreement = (result.label, result.agreement) if result else (None, None)
            decisions.append(
                Decision(
                    self.round,
                    question.question_id,
                    not reason,
                    reason or "kept",
                    question.text,
                    label,
                    agreement,
                )
            )
        return decisions

    def _problem(self, question: Question, vote: Vote | None) -> str | None:
        return void_reason(vote, self.settings.vote.max_abstentions) if vote else question.problem

    def _outside_band(self, vote: Vote) -> str | None:
        band = self.settings.filter
        if vote.agreement < band.low:
            return "below_band"
        if vote.agreement > band.high:
            return "above_band"
        return "tied" if band.drop_ties and vote.tied else None
