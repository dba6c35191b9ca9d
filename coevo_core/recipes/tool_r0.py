"""Tool-R0 (arXiv 2602.21320): a challenger invents requests, tools and the calls that serve them.

challenger  format + validity + (difficulty + the judge's rating) / 2
solver      format + accuracy
No tool is ever run.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from coevo_core.batching import in_groups
from coevo_core.config import two_models
from coevo_core.config.fields import Count, Section, Share, Temperature, setting
from coevo_core.config.roles import Judge
from coevo_core.config.training import Training
from coevo_core.data.call_items import MENU
from coevo_core.grading.calls import Call, as_calls, read_calls, read_json
from coevo_core.grading.tags import last_tagged
from coevo_core.hashing import derive_seed
from coevo_core.judging.ratings import Case, Rating
from coevo_core.play.scene import Scene
from coevo_core.play.two_models import TwoModels
from coevo_core.presets.execution import TOOL_R0_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.calling import Brief, inventor_prompt
from coevo_core.recipes.tool_r0_curriculum import balanced, draw_brief
from coevo_core.records import CALLS, Attempt, Decision, Question, Vote
from coevo_core.rewards import tool_calls
from coevo_core.rewards.tool_calls import Invention, is_exact
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.sampling.protocol import Decoding
from coevo_core.training.rollouts import Reward, Rollout, group_relative

UPDATE = Training(batches=50, prompts=8, samples=4, prompts_per_update=None, clip_high=0.2)


class Rewards(Section):
    attempts: Count = setting(8, "solver replies behind a task's difficulty", shown=True)
    temperature: Temperature = setting(0.7, "of those replies")
    low: Share = setting(0.25, "least success that earns all of the difficulty")
    high: Share = setting(0.75, "and most")
    width: float = setting(0.12, "of the bell curve outside that band", gt=0)


class Voting(Section):
    samples: Count = setting(10, "solver replies per task", shown=True)
    least: Count = setting(2, "of them must name the right tools")
    temperature: Temperature = setting(0.1, "of the solver")
    top_k: int = setting(0, "of the solver; 0 is off", ge=0)


class Quota(Section):
    questions: Count = setting(2000, "most that train the solver", shown=True)
    grounded: bool = setting(False, "drop a task unless its request states its calls' values")


class ToolR0Settings(two_models.TwoModelSettings):
    judge: Judge = setting(Judge(samples=1, max_tokens=512), "The frozen solver as a judge.")
    reward: Rewards = setting(Rewards(), "How a task's difficulty is measured.")
    train_challenger: Training = setting(UPDATE, "GRPO against the frozen solver.")
    generate: two_models.Generate = setting(
        two_models.Generate(questions=10_000, temperature=0.7), "The round's tasks."
    )
    vote: Voting = setting(Voting(), "The solver must confirm a task's calls.")  # type: ignore[assignment]
    filter: Quota = setting(Quota(), "A balanced choice of the confirmed tasks.")
    train_solver: Training = setting(UPDATE, "GRPO on those tasks.")


class ToolR0(TwoModels[ToolR0Settings]):
    summary = "A challenger invents requests and tools; the solver learns to make the right calls."
    description = (
        "One copy of the model, the challenger, invents requests, software tools, and the tool "
        "calls that would serve each request. A second copy, the solver, is rewarded for making "
        "those calls."
    )
    source = "arXiv 2602.21320"
    evidence = "learned to write calls on a CPU, with one seed"
    schema = ToolR0Settings
    presets = TOOL_R0_PRESETS
    answers_in = CALLS

    def challenger_prompt(self) -> Prompt:
        return inventor_prompt(self.settings.prompts.style, Brief("travel", True, 1, 4))

    def invent(
        self, challenger: Policy, count: int, samples: int, decoding: Decoding, seed: int
    ) -> list[tuple[Reply, Invention, str]]:
        """Each with the topic that was asked for."""
        rng = random.Random(seed)
        briefs = [draw_brief(rng) for _ in range(count)]
        prompts = [inventor_prompt(self.settings.prompts.style, brief) for brief in briefs]
        groups = challenger.reply(prompts, samples, decoding, seed)
        shown = [text for _, text in self.challenger_prompt().turns()]
        return [
            (reply, Invention.read(reply.text, shown), brief.topic)
            for brief, group in zip(briefs, groups, strict=True)
            for reply in group
        ]

    def challenger_episodes(self, challenger: Policy, solver: Policy, seed: int) -> list[Rollout]:
        train, own = self.settings.train_challenger, self.settings.reward
        written = self.invent(challenger, train.prompts, train.samples, train.decoding, seed)
        questions = [self.as_question(challenger, r, 0, task.parsed) for r, task, _ in written]
        rewards = [
            Reward(task.format, {"format": task.format}, problem=question.problem)
            for (_, task, _), question in zip(written, questions, strict=True)
        ]
        usable = {n: written[n][1] for n, question in enumerate(questions) if not question.problem}
        prompts = [self.solver_prompt(questions[n].text) for n in usable]
        tries = solver.reply(
            prompts, own.attempts, Decoding(own.temperature), derive_seed(seed, "try")
        )
        judge = replace(solver, role="judge", settings=self.settings.judge, borrowed="solver")
        cases = [
            Case("calls", "", task.request, task.parsed.answer or "") for task in usable.values()
        ]
        ratings = Scene(self, {"judge": judge}, seed, trained="challenger").rate(cases)
        for (n, task), replies, rating in zip(usable.items(), tries, ratings, strict=True):
            success = fmean(is_exact(read_calls(r.text)[:1], task.calls[:1]) for r in replies)
            rewards[n] = self.challenger_reward(task, success, rating)
        return group_relative(in_groups([reply for reply, _, _ in written], train.samples), rewards)

    def challenger_reward(self, task: Invention, success: float, rating: Rating) -> Reward:
        own = self.settings.reward
        difficulty = tool_calls.in_band(success, own.low, own.high, own.width)
        value = task.format + task.validity + (difficulty + rating.value) / 2
        parts = {"format": task.format, "validity": task.validity, "success": success}
        parts |= {"difficulty": difficulty, "rating": rating.value}
        return Reward(value, parts, label=task.parsed.answer).unless(rating.problem)

    def write_questions(self, challenger: Policy, numbers: range, seed: int) -> list[Question]:
        own = self.settings.generate
        written = self.invent(
            challenger, len(numbers), 1, Decoding(own.temperature, own.top_p), seed
        )
        return [
            replace(self.as_question(challenger, reply, number, task.parsed), topic=topic)
            for number, (reply, task, topic) in zip(numbers, written, strict=True)
        ]

    def verify(self, question: Question, attempts: Sequence[Attempt]) -> Vote:
        """The label is the challenger's, if confirmed. The agreement is the solver's success."""
        gold, made = _calls(question.claimed_answer), [_calls(one.answer) for one in attempts]
        named = sum([c.name for c in own] == [c.name for c in gold] for own in made)
        label = question.claimed_answer if named >= self.settings.vote.least else None
        success = fmean(is_exact(own, gold) for own in made)
        return Vote(
            self.round, question.question_id, label, success, len(made), made.count([]), False, 0
        )

    def select(self, questions: Sequence[Question], votes: Mapping[str, Vote]) -> list[Decision]:
        confirmed = [q for q in questions if not q.problem and votes[q.question_id].label]
        reasons = {q.question_id: "ungrounded" for q in confirmed if self._is_ungrounded(q)}
        confirmed = [q for q in confirmed if q.question_id not in reasons]
        distinct = {(q.text, q.claimed_answer): q for q in reversed(confirmed)}.values()
        success = {id_: result.agreement for id_, result in votes.items()}
        kept = balanced([*reversed(distinct)], success, self.settings.filter.questions)
        reasons |= {q.question_id: "duplicate" for q in confirmed}
        reasons |= {q.question_id: "past_quota" for q in distinct} | dict.fromkeys(kept, "kept")
        return [
            Decision(
                self.round,
                id_,
                id_ in kept,
                q.problem or reasons.get(id_, "unconfirmed"),
                q.text,
                q.claimed_answer,
                success.get(id_),
            )
            for id_, q in ((q.question_id, q) for q in questions)
        ]

    def _is_ungrounded(self, question: Question) -> bool:
        request, calls = question.text.partition(MENU)[0], _calls(question.claimed_answer)
        sound = all(call.arguments and tool_calls.is_grounded(call, request) for call in calls)
        return self.settings.filter.grounded and not sound

    def solver_episodes(
        self, solver: Policy, tasks: Sequence[Decision], seed: int
    ) -> list[Rollout]:
        train = self.settings.train_solver
        prompts = [self.solver_prompt(task.text) for task in tasks]
        groups = solver.reply(prompts, train.samples, train.decoding, seed)
        pairs = zip(tasks, groups, strict=True)
        return group_relative(
            groups, [self.solver_reward(r.text, t) for t, own in pairs for r in own]
        )

    def solver_reward(self, text: str, task: Decision) -> Reward:
        made = read_calls(text) if last_tagged(text, "reasoning") else []
        parts = {"format": tool_calls.reply_format(text)}
        parts["accuracy"] = tool_calls.accuracy(made, _calls(task.label))
        return Reward(sum(parts.values()), parts, task.question_id, task.label)


def _calls(spelled: str | None) -> list[Call]:
    return as_calls(read_json(spelled))
