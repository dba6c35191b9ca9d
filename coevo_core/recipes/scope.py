"""SCOPE (arXiv 2605.31433): open-ended tasks, graded by rubrics that a frozen judge writes.

With g the share of a rubric that a reply meets:

challenger  format / 2 + 1 - 2|mean g - 0.5|, or only the first if a gate or the rubric fails
solver      g · brevity + format / 2 + 0.1 · min(searches, 3) / 3
"""

import math
from statistics import fmean
from typing import NamedTuple

from coevo_core.batching import in_groups
from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.fields import Count, Section, Share, setting
from coevo_core.config.parts import ToolUse
from coevo_core.config.roles import FrozenJudge
from coevo_core.config.training import Training
from coevo_core.grading.tags import tag_format
from coevo_core.judging.rulings import Claim, Ruling, share_met
from coevo_core.play.from_documents import FromDocuments
from coevo_core.play.one_policy import TakingTurns
from coevo_core.play.recipe import FOUND, PASSAGE, REPLY
from coevo_core.play.rubrics import graded_replies, with_rubrics
from coevo_core.play.scene import Scene
from coevo_core.presets.documents import SCOPE_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.prose import rubric_prompt, task_prompt, writer_prompt
from coevo_core.records import RUBRIC, Question
from coevo_core.rewards.matching import paid
from coevo_core.rewards.turns import read_turns
from coevo_core.sampling.policy import Reply
from coevo_core.training.rollouts import Reward, Rollout, group_relative

KINDS = ("long answer", "summary", "plan", "writing")
SEARCH_ODDS = {1: 4, 2: 3, 3: 2}
NAMED = "The task names its subjects clearly enough to identify them."
SPECIFIC = "The task is specific to the subject of the passage."
UPDATE = Training(
    batches=20, prompts=64, samples=8, prompts_per_update=None, kl=0.001, clip_high=0.2
)


class Rewards(Section):
    attempts: Count = setting(8, "solver replies behind a task's difficulty", shown=True)
    gate: Share = setting(0.5, "least ruling that passes a gate")
    free_tokens: Count = setting(1024, "of an answer; at twice as many it keeps 5% of its score")


class Band(Section):
    proposals: Count = setting(4, "for a passage, of which at most one is kept", shown=True)
    attempts: Count = setting(4, "solver replies to each", shown=True)
    low: Share = setting(0.2, "least mean score", shown=True)
    high: Share = setting(0.8, "and most", shown=True)


class ScopeSettings(CorpusSettings):
    judge: FrozenJudge = setting(FrozenJudge(samples=1, max_tokens=1024), "Gates, rubrics, grades.")
    tools: ToolUse = setting(ToolUse(turns=5, result_tokens=500), "The searches within one reply.")
    reward: Rewards = setting(Rewards(), "What the two roles are paid for.")
    filter: Band = setting(Band(), "The tasks that the solver trains on.")
    train_challenger: Training = setting(UPDATE, "GRPO against the frozen solver.")
    train_solver: Training = setting(
        UPDATE.model_copy(update={"prompts": 256, "clip_high": 0.28}), "GRPO on the rubrics."
    )


class Proposal(NamedTuple):
    """The question's answer is the JSON of its rubric."""

    reply: Reply
    question: Question
    format: float


def task_format(reply: Reply, is_task: bool, searches: int) -> float:
    turns = read_turns(reply.text, reply.tool_calls)
    searched = min(max((turns.searches - turns.slips) / searches, 0), 1)
    return fmean([turns.reasoned, searched, is_task])


def gates(task: Question, passage: str) -> list[Claim]:
    return [
        Claim("entities", task.question_id, NAMED, {"Task": task.text}),
        Claim("relevance", task.question_id, SPECIFIC, {"Passage": passage, "Task": task.text}),
    ]


def brevity(tokens: int, free: int) -> float:
    return 0.05 + 0.475 * (1 + math.cos(math.pi * min(max(tokens / free - 1, 0), 1)))


class Scope(FromDocuments[ScopeSettings], TakingTurns[ScopeSettings]):
    summary = "Open-ended tasks on your documents, graded by rubrics that a frozen judge writes."
    description = (
        "One copy of the model, the challenger, writes open-ended tasks on the documents. A judge "
        "model lists what a good reply to each must do, and a second copy, the solver, is rewarded "
        "for meeting that list."
    )
    source = "arXiv 2605.31433"
    schema = ScopeSettings
    presets = SCOPE_PRESETS
    answers_in = RUBRIC

    def prompt_of(self, role: str, question: str) -> Prompt:
        style, toolbox = self.settings.prompts.style, self.toolbox()
        return {
            "challenger": task_prompt(style, PASSAGE, KINDS[0], 1, toolbox),
            "solver": self.solver_prompt(question),
            "judge": rubric_prompt(style, question, f"{PASSAGE} {FOUND}, or {REPLY}"),
        }[role]

    def solver_prompt(self, question: str) -> Prompt:
        return writer_prompt(self.settings.prompts.style, question, self.toolbox())

    def challenge(self, scene: Scene) -> list[Rollout]:
        train = self.settings.train_challenger
        proposals = self._propose(scene, train.prompts, train.samples)
        means = self._mean_scores(scene, proposals, self.settings.reward.attempts)
        rewards = []
        for _, question, format in proposals:
            mean = means.get(question.question_id, Ruling(0.0))
            value = format / 2 + 1 - 2 * abs(mean.value - 0.5)
            reward = paid(question, value, format=format, score=mean.value)
            rewards.append(reward.unless(mean.problem))
        return group_relative(in_groups([one.reply for one in proposals], train.samples), rewards)

    def play(self, scene: Scene) -> list[Rollout]:
        band = self.settings.filter

        def find(count: int) -> list[Question]:
            proposals, kept = self._propose(scene, count, band.proposals), list[Question]()
            means = self._mean_scores(scene, proposals, band.attempts)
            for group in in_groups(proposals, band.proposals):
                before = len(kept)
                for _, question, _ in group:
                    mean = means.get(question.question_id, Ruling(0.0)).value
                    faults = {"below_band": mean < band.low, "above_band": mean > band.high}
                    faults["not_first"] = len(kept) > before
                    reason = question.problem or next(filter(faults.get, faults), None)
                    scene.decide(question, reason, question.claimed_answer)
                    kept += [] if reason else [question]
            return kept

        tasks, count = self.gather(scene, find), scene.policies["solver"].prompter.encode_text
        graded = graded_replies(scene, tasks, self.settings.train_solver.samples)
        rewards = [
            self.solver_reward(task, reply, met, len(count(self.read_answer(reply) or "")))
            for task, group in zip(tasks, graded, strict=True)
            for reply, met in group
        ]
        return group_relative([[reply for reply, _ in group] for group in graded], rewards)

    def solver_reward(self, task: Question, reply: Reply, met: Ruling, tokens: int) -> Reward:
        turns = read_turns(reply.text, reply.tool_calls)
        short = brevity(tokens, self.settings.reward.free_tokens)
        searched = turns.searches / max(turns.turns - 1, 1)
        format = fmean([turns.reasoned, searched, tag_format(reply.text, "answer") == 1])
        value = met.value * short + format / 2 + 0.1 * min(turns.searches, 3) / 3
        return paid(task, value, score=met.value, brevity=short, format=format).unless(met.problem)

    def _propose(self, scene: Scene, count: int, each: int) -> list[Proposal]:
        """Each is gated, and gets its rubric if it passes."""
        style, passages = self.settings.prompts.style, scene.passages(count)
        searches = scene.rng.choices([*SEARCH_ODDS], [*SEARCH_ODDS.values()], k=count)
        prompts = (
            task_prompt(style, passage.text, scene.rng.choice(KINDS), wanted, self.toolbox())
            for passage, wanted in zip(passages, searches, strict=True)
        )
        written = scene.ask("challenger", [*zip(prompts, passages, strict=True)], each)
        tasks, least = [task for _, task in written], self.settings.reward.gate
        gated = scene.gate(tasks, lambda task: gates(task, scene.source(task)), least)
        found = [read_turns(reply.text, reply.tool_calls).found for reply, _ in written]
        ready = with_rubrics(scene, gated, found)
        return [
            Proposal(reply, ready[n], task_format(reply, not task.problem, searches[n // each]))
            for n, (reply, task) in enumerate(written)
        ]

    def _mean_scores(
        self, scene: Scene, proposals: list[Proposal], tries: int
    ) -> dict[str, Ruling]:
        tasks, means = [one.question for one in proposals if not one.question.problem], {}
        for task, group in zip(tasks, graded_replies(scene, tasks, tries), strict=True):
            means[task.question_id] = mean = share_met([met for _, met in group])
            scene.note_success(task, [reply for reply, _ in group], mean.value)
        return means
