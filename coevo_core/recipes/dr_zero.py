"""Dr. Zero (arXiv 2601.07055): one role searches to build a question, the other to answer it.

challenger  format / 2 + (n - k) / (n - 1), if k of n tries are right and 0 < k < n
solver      1 for the challenger's answer

The challenger trains by HRPO: it writes one question a prompt, and those of equal hops are a group.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Annotated, NamedTuple

from pydantic import Field

from coevo_core.batching import in_groups
from coevo_core.config.corpus import CorpusSettings, Reader
from coevo_core.config.fields import Count, GroupSize, Section, setting
from coevo_core.config.parts import ToolUse
from coevo_core.config.training import OneRollout, Training
from coevo_core.grading.short_answers import occurs_in, overlap, plain_words
from coevo_core.play.from_documents import FromDocuments
from coevo_core.play.one_policy import TakingTurns
from coevo_core.play.recipe import PASSAGE
from coevo_core.play.scene import Scene
from coevo_core.presets.documents import DR_ZERO_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.reading import answer_prompt, chain_prompt
from coevo_core.records import Question
from coevo_core.rewards.matching import paid
from coevo_core.rewards.turns import read_turns
from coevo_core.sampling.policy import Reply
from coevo_core.training.rollouts import EPSILON, Rollout, advantages, group_relative

UPDATE = {"batches": 50, "prompts": 256, "prompts_per_update": None, "kl": 0.0}
UPDATE |= {"max_grad_norm": 0.1, "clip_high": 0.2}


class Rewards(Section):
    attempts: GroupSize = setting(5, "solver replies behind a question's difficulty", shown=True)
    hops: list[Annotated[int, Field(ge=1)]] = setting(
        [4, 3, 2, 1], "the odds of a question of one hop, of two, and so on", min_length=1
    )
    partial: bool = setting(False, "pay the solver its answer's F1, and not only a right answer")


class Choice(Section):
    proposals: Count = setting(5, "for a passage, of which the best formed is kept", shown=True)
    grounded: bool = setting(False, "drop a question unless its answer is in what its writer read")


class DrZeroSettings(CorpusSettings):
    challenger: Reader = setting(Reader(passage_tokens=256), "The role that builds questions.")
    tools: ToolUse = setting(ToolUse(turns=4), "The searches within one reply.")
    reward: Rewards = setting(Rewards(), "What the roles are asked and paid for.")
    filter: Choice = setting(Choice(), "The solver's questions.")
    train_challenger: OneRollout = setting(
        OneRollout.model_validate(UPDATE), "HRPO against the frozen solver."
    )
    train_solver: Training = setting(
        Training.model_validate(UPDATE), "GRPO on the challenger's answers."
    )


class Proposal(NamedTuple):
    reply: Reply
    question: Question
    hops: int
    format: float


def format_score(reply: Reply, question: Question, passage: str, hops: int) -> float:
    if question.problem:
        return 0.0
    turns, answer = read_turns(reply.text, reply.tool_calls), question.claimed_answer or ""
    searched = turns.searches and not turns.slips
    tool = 1.0 if hops == 1 else min((1 + turns.searches) / hops, 1) if searched else 0.0
    brevity = 1.0 if len(answer.split()) <= 5 else 0.5 if len(answer.split()) <= 10 else 0.0
    was_read = occurs_in(answer, f"{passage} {turns.found}")
    is_allowed = was_read or plain_words(answer) in (["yes"], ["no"])
    return fmean([1, turns.reasoned, tool, brevity * is_allowed])


def difficulty(right: int, tries: int) -> float:
    return (tries - right) / (tries - 1) if right else 0.0


def hop_relative(rewards: Sequence[float]) -> list[float]:
    """HRPO's rule. A group of one has a mean of 0 and a deviation of 1."""
    return advantages(rewards) if len(rewards) > 1 else [rewards[0] / (1 + EPSILON)]


class DrZero(FromDocuments[DrZeroSettings], TakingTurns[DrZeroSettings]):
    summary = "Both roles search your documents: one to build questions, one to answer them."
    description = (
        "One copy of the model, the challenger, searches the documents to write questions with "
        "answers. A second copy, the solver, searches them too, and is rewarded for finding those "
        "answers."
    )
    source = "arXiv 2601.07055"
    evidence = "raised F1 on a CPU with one seed, clearly only on a second, larger test"
    schema = DrZeroSettings
    presets = DR_ZERO_PRESETS

    def prompt_of(self, role: str, question: str) -> Prompt:
        return self.solver_prompt(question) if role == "solver" else self._asking(PASSAGE, 1)

    def solver_prompt(self, question: str) -> Prompt:
        return answer_prompt(self.settings.prompts.style, question, toolbox=self.toolbox())

    def flaw(self, question: Question) -> str | None:
        answer = question.claimed_answer or ""
        leaks = not any(map(str.isalnum, answer)) or occurs_in(answer, question.text)
        return "answer_in_question" if leaks else None

    def challenge(self, scene: Scene) -> list[Rollout]:
        train, tries = self.settings.train_challenger, self.settings.reward.attempts
        proposals = sorted(self._propose(scene, train.prompts, train.samples), key=lambda p: p.hops)
        tried = self.attempt(scene, [one.question for one in proposals], tries)
        rewards = []
        for _, question, hops, format in proposals:
            own = tried.get(question.question_id)
            hard = difficulty(sum(own.right), tries) if own else 0.0
            rewards.append(
                paid(question, format / 2 + hard, format=format, difficulty=hard, hops=hops)
            )
        asked = dict.fromkeys(one.hops for one in proposals)
        groups = [[one.reply for one in proposals if one.hops == hops] for hops in asked]
        return group_relative(groups, rewards, rule=hop_relative)

    def play(self, scene: Scene) -> list[Rollout]:
        each = self.settings.filter.proposals

        def find(count: int) -> list[Question]:
            kept = []
            for group in in_groups(self._propose(scene, count, each), each):
                best = max(group, key=lambda one: one.format)
                for one in group:
                    reason = self._shortfall(scene, one) if one is best else "not_best"
                    scene.decide(one.question, reason, one.question.claimed_answer)
                    kept += [] if reason or one.question.problem else [one.question]
            return kept

        tried = self.attempt(scene, self.gather(scene, find), self.settings.train_solver.samples)
        if not self.settings.reward.partial:
            return self.paid_if_right([*tried.values()])
        rewards = [
            paid(question, overlap(self.read_answer(reply), question.claimed_answer or "")["f1"])
            for question, replies, _ in tried.values()
            for reply in replies
        ]
        return group_relative([one.replies for one in tried.values()], rewards)

    def _shortfall(self, scene: Scene, best: Proposal) -> str | None:
        found = read_turns(best.reply.text, best.reply.tool_calls).found
        read = f"{scene.source(best.question)} {found}"
        is_grounded = occurs_in(best.question.claimed_answer or "", read)
        return "ungrounded" if self.settings.filter.grounded and not is_grounded else None

    def _propose(self, scene: Scene, count: int, each: int) -> list[Proposal]:
        odds, passages = self.settings.reward.hops, scene.passages(count)
        briefs = [
            *zip(passages, scene.rng.choices(range(1, len(odds) + 1), odds, k=count), strict=True)
        ]
        requests = [(self._asking(passage.text, hops), passage) for passage, hops in briefs]
        written = in_groups(scene.ask("challenger", requests, each, needs_answer=True), each)
        return [
            Proposal(reply, question, hops, format_score(reply, question, passage.text, hops))
            for (passage, hops), group in zip(briefs, written, strict=True)
            for reply, question in group
        ]

    def _asking(self, passage: str, hops: int) -> Prompt:
        return chain_prompt(self.settings.prompts.style, passage, hops, self.toolbox())
