"""DARC (arXiv 2601.13761): a challenger aims at a difficulty, and the solver learns from itself.

A question's label is the solver's vote with the passage. Its success s is without the passage.

challenger  1 - |s - aim|; -0.1 if s is 0; -1 if it is malformed, copied or unrelated; and less
            where a passage's harder question is not clearly harder than its easier one
solver      0.95 match + 0.05 format, from the easy questions to the hard
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.fields import GroupSize, Section, Share, setting
from coevo_core.config.roles import FrozenJudge
from coevo_core.config.training import Training
from coevo_core.grading.questions import text_key
from coevo_core.judging.prompts import claim_prompt
from coevo_core.judging.rulings import Claim
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.curriculum import Filter, Verify
from coevo_core.recipe.judges import gate
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SMALL_UPDATE
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run, Sampled, Written
from coevo_core.recipes.documents import ahead
from coevo_core.recipes.documents.reading import READING, FromDocuments
from coevo_core.records import Decision, Passage, Question, Vote
from coevo_core.scheduler import gather
from coevo_core.task.documents import answer_prompt, setter_prompt
from coevo_core.training.rollouts import Reward, centred

AIMS = {"easy": 0.8, "of middling difficulty": 0.5, "hard": 0.2}  # in the solver's success
UNSOLVED, REFUSED, MARGIN = -0.1, -1.0, 0.2
RELATED = "The question is about the subject of the passage."
UPDATE = Training(
    batches=100, prompts=16, samples=8, prompts_per_update=None, kl=0.0, clip_high=0.2
)


class Rewards(Section):
    attempts: GroupSize = setting(10, "solver replies behind a question's success", shown=True)
    copied: Share = setting(0.8, "most of a question's runs of 6 letters in its passage")
    gate: Share = setting(0.5, "least ruling that a question is on its passage")


class Voting(Section):
    samples: GroupSize = setting(8, "solver replies with the passage", shown=True)
    least: Share = setting(0.3, "agreement below which a label trains nothing")


class DarcSettings(ahead.AheadSettings, CorpusSettings):
    judge: FrozenJudge = setting(FrozenJudge(samples=1, max_tokens=512), "Is it on its passage?")
    reward: Rewards = setting(Rewards(), "What the challenger is rewarded for.")
    vote: Voting = setting(Voting(), "The labels.")
    train_challenger: Training = setting(UPDATE, "GRPO; each prompt is a passage, at three aims.")
    train_solver: Training = setting(UPDATE.model_copy(update={"prompts": 128}), "Dr. GRPO.")


def aim_reward(success: float, aim: float) -> float:
    return 1 - abs(success - aim) if success else UNSOLVED


def in_order(rewards: Sequence[Reward]) -> list[Reward]:
    """Takes the rewards of one passage's questions, from the easy one to the hard."""
    fines = [0.0] * len(rewards)
    for place, (easy, hard) in enumerate(pairwise(rewards)):
        if min(easy.value, hard.value) >= 0:
            fine = max(0, hard.parts["success"] + MARGIN - easy.parts["success"]) / 2
            fines[place : place + 2] = fines[place] + fine, fine
    return [
        replace(r, value=max(r.value - fine, 0)) if fine else r
        for r, fine in zip(rewards, fines, strict=True)
    ]


def copied_share(question: str, passage: str) -> float:
    ours, theirs = text_key(question), text_key(passage)
    runs = {ours[start : start + 6] for start in range(max(len(ours) - 5, 1))}
    return sum(run in theirs for run in runs) / len(runs)


class Darc(FromDocuments[DarcSettings]):
    summary = "Questions aim at a difficulty; the solver with the passage teaches itself without."
    description = (
        "One copy of the model, the challenger, writes easy to hard questions on passages of the "
        "documents. A second copy, the solver, answers them with the passage in view, and is then "
        "rewarded for giving its commonest answer without it."
    )
    source = "arXiv 2601.13761"
    evidence = ON_A_TOY
    schema = DarcSettings
    presets = {
        "smoke": {
            **READING,
            "judge": {"max_tokens": 2},
            "reward": {"attempts": 4, "gate": 0.2},
            "vote": {"samples": 3},
            "generate": {"questions": 12},
            "train_challenger": {**SMALL_UPDATE, "prompts": 2, "samples": 3},
            "train_solver": {**SMALL_UPDATE, "prompts": 6, "samples": 4},
        },
        "paper": {"rounds": 1},
    }
    needs = ("passages", "checker", "votes")
    roles = {"challenger": Trained(), "solver": Trained(), "judge": Frozen()}
    phases = (
        Update(
            "challenger",
            "challenge",
            "passages",
            replies=lambda s: len(AIMS) * (2 + s.vote.samples + s.reward.attempts),
        ),
        ahead.generate("write", over="briefs"),
        ahead.solve("solve", uses=["challenger.passage_tokens"]),
        Verify(),
        Filter("select"),
        Update("solver", "practise", "easy_to_hard", uses=["solver", "curriculum"], rule=centred),
    )

    def challenger_prompt(self, passage: str, aim: str = "of middling difficulty") -> Prompt:
        return setter_prompt(self.task.style, passage, aim)

    def longest_solver_prompt(self, question: str, passage: str) -> Prompt:
        return answer_prompt(self.task.style, question, passage)

    def judge_prompt(self, question: str, passage: str) -> Prompt:
        return claim_prompt(self.task.style, _claim("", question, passage))

    async def challenge(self, run: Run, passage: Passage) -> None:
        rated = await gather(self._rated(run, passage, aim) for aim in AIMS)
        for (question, _), reward in zip(rated, in_order([r for _, r in rated]), strict=True):
            run.reward(question, reward, group=(run.group, question.topic))

    def briefs(self, run: Run, count: int) -> list[tuple[Passage, str]]:
        """Each aim gets as large a share of the passages as it has of the solver's batches."""
        batches, passages = self.settings.train_solver.batches, run.draw("passages", count)
        return [(one, self._aim(n * batches // count)) for n, one in enumerate(passages)]

    async def write(self, run: Run, brief: tuple[Passage, str]) -> Written:
        passage, aim = brief
        prompt = self.challenger_prompt(self.passage(run, passage), aim)
        return await run.ask("challenger", prompt, passage, topic=aim)

    async def solve(self, run: Run, question: Question) -> list[Sampled]:
        prompt = self.longest_solver_prompt(question.text, self.passage(run, question))
        return await run.attempt(question, self.settings.vote.samples, prompt=prompt)

    def select(self, run: Run, questions: Sequence[Question], votes: Mapping[str, Vote]) -> None:
        for question in questions:
            vote = votes.get(question.question_id)
            label = vote.label if vote and vote.agreement >= self.settings.vote.least else None
            run.decide(question, None if label else "below_band", label, vote)

    def easy_to_hard(self, run: Run, count: int) -> list[Decision]:
        kept, aim = self.tables.usable("curriculum"), self._aim(run.batch)
        own = [one for one in kept if one.on_topic == aim] or kept
        return self.tables.draw(aim, own, min(count, len(own)), run.rng)

    def solver_reward(self, attempt: Sampled, question: Decision) -> Reward:
        match = self.mark(attempt, question.label)
        parts = {"match": match.value, "format": float(bool(attempt.answer))}
        return replace(match, value=0.95 * match.value + 0.05 * parts["format"], parts=parts)

    async def _rated(self, run: Run, passage: Passage, aim: str) -> tuple[Written, Reward]:
        question, own = await self.write(run, (passage, aim)), self.settings.reward
        if copied_share(question.text, text := self.passage(run, passage)) > own.copied:
            question = replace(question, problem=question.problem or "copied")
        claim, success = _claim(question.question_id, question.text, text), 0.0
        question = await gate(run, question, [claim], own.gate)
        if not question.problem and (label := run.vote(await self.solve(run, question)).label):
            question = replace(question, claimed_answer=label)
            _, success = await self.tried(run, question, own.attempts)
        value = REFUSED if question.problem else aim_reward(success, AIMS[aim])
        return question, Reward.of(question, value, success=success, aim=AIMS[aim])

    def _aim(self, batch: int) -> str:
        return [*AIMS][batch * len(AIMS) // self.settings.train_solver.batches]


def _claim(question_id: str, question: str, passage: str) -> Claim:
    return Claim("relevance", question_id, RELATED, {"Passage": passage, "Question": question})
