"""DARC (arXiv 2601.13761): a challenger aims at a difficulty, and the solver learns from itself.

A question's label is the solver's vote with the passage. Its success s is without the passage.

challenger  1 - |s - aim|; -0.1 if s is 0; -1 if it is malformed, copied or unrelated; and less
            where a passage's harder question is not clearly harder than its easier one
solver      0.95 match + 0.05 format, from the easy questions to the hard
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, pairwise

from coevo_core.batching import in_groups
from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.fields import GroupSize, Section, Share, setting
from coevo_core.config.roles import FrozenJudge
from coevo_core.config.training import Training
from coevo_core.grading.questions import text_key
from coevo_core.judging.rulings import Claim
from coevo_core.play.from_documents import FromDocuments
from coevo_core.play.one_policy import TakingTurns
from coevo_core.play.recipe import PASSAGE
from coevo_core.play.ruling import claim_prompt
from coevo_core.play.scene import Scene, Written
from coevo_core.presets.documents import DARC_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.reading import answer_prompt, setter_prompt
from coevo_core.records import Question
from coevo_core.rewards.matching import paid
from coevo_core.training.rollouts import Reward, Rollout, Rule, centred, group_relative
from coevo_core.voting.vote import tally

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


class DarcSettings(CorpusSettings):
    judge: FrozenJudge = setting(FrozenJudge(samples=1, max_tokens=512), "Is it on its passage?")
    reward: Rewards = setting(Rewards(), "What the challenger is paid for.")
    vote: Voting = setting(Voting(), "The labels.")
    train_challenger: Training = setting(UPDATE, "GRPO; each prompt is a passage, at three aims.")
    train_solver: Training = setting(UPDATE.model_copy(update={"prompts": 128}), "Dr. GRPO.")


def aim_reward(success: float, aim: float) -> float:
    return 1 - abs(success - aim) if success else UNSOLVED


def in_order(rewards: Sequence[Reward]) -> list[Reward]:
    """Of one passage's questions, from the easy one to the hard."""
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


class Darc(FromDocuments[DarcSettings], TakingTurns[DarcSettings]):
    summary = "Questions aim at a difficulty; the solver with the passage teaches itself without."
    description = (
        "One copy of the model, the challenger, writes easy to hard questions on passages of the "
        "documents. A second copy, the solver, answers them with the passage in view, and is then "
        "rewarded for giving its commonest answer without it."
    )
    source = "arXiv 2601.13761"
    schema = DarcSettings
    presets = DARC_PRESETS

    def prompt_of(self, role: str, question: str) -> Prompt:
        style = self.settings.prompts.style
        return {
            "challenger": setter_prompt(style, PASSAGE, max(AIMS, key=len)),
            "solver": answer_prompt(style, question, PASSAGE),
            "judge": claim_prompt(style, _claim("", question, PASSAGE)),
        }[role]

    def rule(self, role: str) -> Rule:
        return centred

    def challenge(self, scene: Scene) -> list[Rollout]:
        train, own = self.settings.train_challenger, self.settings.reward
        written = self._write(scene, train.prompts, [*AIMS], train.samples)
        fresh = [self._unless_copied(question, scene.source(question)) for _, question in written]
        gated = scene.gate(
            fresh, lambda q: [_claim(q.question_id, q.text, scene.source(q))], own.gate
        )
        tried = self.attempt(scene, [*self._votes(scene, gated)], own.attempts)
        rewards, aims = [], cycle(aim for aim in AIMS.values() for _ in range(train.samples))
        for question, aim in zip(gated, aims, strict=False):
            one = tried.get(question.question_id)
            success = one.success if one else 0.0
            value = REFUSED if question.problem else aim_reward(success, aim)
            rewards.append(paid(one.question if one else question, value, success=success, aim=aim))
        size = len(AIMS) * train.samples
        for first in range(0, len(rewards), size):
            for sample in range(first, first + train.samples):
                trio = slice(sample, first + size, train.samples)
                rewards[trio] = in_order(rewards[trio])
        return group_relative(in_groups([reply for reply, _ in written], train.samples), rewards)

    def play(self, scene: Scene) -> list[Rollout]:
        train, least = self.settings.train_solver, self.settings.vote.least
        aim = [*AIMS][scene.batch * len(AIMS) // train.batches]

        def find(count: int) -> list[Question]:
            questions = [question for _, question in self._write(scene, count, [aim], 1)]
            sure = {
                q.question_id: q for q, n in self._votes(scene, questions).items() if n >= least
            }
            for question in questions:
                kept = sure.get(question.question_id)
                scene.decide(
                    question, None if kept else "below_band", kept.claimed_answer if kept else None
                )
            return [*sure.values()]

        tried, rewards = self.attempt(scene, self.gather(scene, find), train.samples).values(), []
        for question, replies, right in tried:
            for reply, match in zip(replies, right, strict=True):
                parts = {"match": float(match), "format": float(bool(self.read_answer(reply)))}
                rewards.append(paid(question, 0.95 * match + 0.05 * parts["format"], None, **parts))
        return group_relative([one.replies for one in tried], rewards, rule=centred)

    def _write(self, scene: Scene, count: int, aims: list[str], each: int) -> list[Written]:
        style, passages = self.settings.prompts.style, scene.passages(count)
        requests = [(setter_prompt(style, p.text, aim), p) for p in passages for aim in aims]
        return scene.ask("challenger", requests, each)

    def _unless_copied(self, question: Question, passage: str) -> Question:
        is_copy = copied_share(question.text, passage) > self.settings.reward.copied
        return replace(question, problem=question.problem or ("copied" if is_copy else None))

    def _votes(self, scene: Scene, questions: list[Question]) -> dict[Question, float]:
        """Those that get a label, each with that as its answer, and their agreement."""
        usable, size = [q for q in questions if not q.problem], self.settings.vote.samples
        style, agreements = self.settings.prompts.style, {}
        prompts = [answer_prompt(style, q.text, scene.source(q)) for q in usable]
        for question, replies in zip(usable, scene.reply("solver", prompts, size), strict=True):
            majority = tally(map(self.read_answer, replies))
            if majority.label:
                agreements[replace(question, claimed_answer=majority.label)] = majority.votes / size
        return agreements


def _claim(question_id: str, question: str, passage: str) -> Claim:
    return Claim("relevance", question_id, RELATED, {"Passage": passage, "Question": question})
