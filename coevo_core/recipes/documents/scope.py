"""SCOPE (arXiv 2605.31433): open-ended tasks, graded by rubrics that a frozen judge writes.

With g the share of a rubric that a reply meets:

challenger  format / 2 + 1 - 2|mean g - 0.5|, or only the first if a gate or the rubric fails
solver      g · brevity + format / 2 + 0.1 · min(searches, 3) / 3
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from coevo_core.batching import in_groups
from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.fields import Count, Section, Share, setting
from coevo_core.config.parts import ToolUse
from coevo_core.config.roles import FrozenJudge
from coevo_core.config.training import Training
from coevo_core.grading.questions import CLOSE, OPEN
from coevo_core.grading.tags import tag_format
from coevo_core.judging.rulings import Claim, Ruling, read_list, rubric_claims, share_met
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.curriculum import Filter, Verify
from coevo_core.recipe.judges import gate, record_verdict, rule
from coevo_core.recipe.lengths import FOUND, PASSAGE, REPLY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SMALL_UPDATE
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run, Written
from coevo_core.recipes.documents import ahead
from coevo_core.recipes.documents.reading import SEARCHING, FromDocuments
from coevo_core.recipes.documents.turns import read_turns
from coevo_core.records import Attempt, Decision, Passage, Question, Vote
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.base import Labelled
from coevo_core.task.documents import EXAMPLES
from coevo_core.task.prose import IN_TURNS, WRITINGS, list_form, listed, researched, writer_prompt
from coevo_core.tools import Toolbox
from coevo_core.training.rollouts import Reward

KINDS = ("long answer", "summary", "plan", "writing")
SEARCH_ODDS = {1: 4, 2: 3, 3: 2}
NAMED = "The task names its subjects clearly enough to identify them."
SPECIFIC = "The task is specific to the subject of the passage."
UPDATE = Training(
    batches=20, prompts=64, samples=8, prompts_per_update=None, kl=0.001, clip_high=0.2
)
FEWEST_CRITERIA, MOST_CRITERIA = 3, 5
Brief = tuple[Passage, str, int]  # with the kind of task, and the searches to make


class Rewards(Section):
    attempts: Count = setting(8, "solver replies behind a task's difficulty", shown=True)
    gate: Share = setting(0.5, "least ruling that passes a gate")
    free_tokens: Count = setting(1024, "of an answer; at twice as many it keeps 5% of its score")


class Band(Section):
    proposals: Count = setting(4, "for a passage, of which at most one is kept", shown=True)
    attempts: Count = setting(4, "solver replies to each", shown=True)
    low: Share = setting(0.2, "least mean score", shown=True)
    high: Share = setting(0.8, "and most", shown=True)


class ScopeSettings(ahead.AheadSettings, CorpusSettings):
    judge: FrozenJudge = setting(FrozenJudge(samples=1, max_tokens=1024), "Gates, rubrics, grades.")
    tools: ToolUse = setting(ToolUse(turns=5, result_tokens=500), "The searches within one reply.")
    reward: Rewards = setting(Rewards(), "What the two roles are rewarded for.")
    filter: Band = setting(Band(), "The tasks that the solver trains on.")
    train_challenger: Training = setting(UPDATE, "GRPO against the frozen solver.")
    train_solver: Training = setting(
        UPDATE.model_copy(update={"prompts": 256, "clip_high": 0.28}), "GRPO on the rubrics."
    )


def task_prompt(style: str, passage: str, kind: str, searches: int, toolbox: Toolbox) -> Prompt:
    def request(text: str, wanted: str, count: int) -> str:
        return f"Passage: {text}\n\nKind of task: {wanted}\nSearches: {count}"

    if style == "paper":
        return Prompt(
            "Starting from the passage, make exactly as many searches as you are told, each led by "
            f"the last. {IN_TURNS} Then set a task of the given kind, between {OPEN} and {CLOSE}. "
            "It needs facts from every search, names its subjects in full, gives no answer away, "
            "and says what form the reply should take.",
            request(passage, kind, searches),
            toolbox=toolbox,
        )
    examples = tuple(
        (
            request(one.passage, wanted, 1),
            f"{researched(one)}{OPEN}\n{asked}\n{CLOSE}",
        )
        for one, (asked, _, _), wanted in zip(
            EXAMPLES, WRITINGS, ("long answer", "summary"), strict=False
        )
    )
    system = "You set a writing task on the subject of a passage."
    return Prompt(system, request(passage, kind, searches), examples, toolbox=toolbox)


def rubric_prompt(style: str, task: str, sources: str) -> Prompt:
    asked = f"Sources: {sources}\n\nTask: {task}"
    if style == "paper":
        return Prompt(
            "Write 3 to 5 criteria for a good reply to the task, from the sources. Each is one "
            "requirement of this task that can be checked, in at most 25 words. Put them one to a "
            "line between <criteria> and </criteria>.",
            asked,
        )
    examples = tuple(
        (
            f"Sources: {one.passage}\n\nTask: {shown}",
            listed("criteria", [f"It mentions {p}." for p in points]),
        )
        for one, (shown, _, points) in zip(EXAMPLES, WRITINGS, strict=False)
    )
    return Prompt("You list what a good reply must say.", asked, examples, list_form("criteria", 3))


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


class Scope(FromDocuments[ScopeSettings]):
    summary = "Open-ended tasks on your documents, graded by rubrics that a frozen judge writes."
    description = (
        "One copy of the model, the challenger, writes open-ended tasks on the documents. A judge "
        "model lists what a good reply to each must do, and a second copy, the solver, is rewarded "
        "for meeting that list."
    )
    source = "arXiv 2605.31433"
    evidence = ON_A_TOY
    schema = ScopeSettings
    presets = {
        "smoke": {
            **SEARCHING,
            "challenger": {"max_tokens": 72, "passage_tokens": 128},
            "solver": {"max_tokens": 80},
            "judge": {"max_tokens": 48},
            "generate": {"questions": 8},
            "reward": {"attempts": 2, "gate": 0.2},
            "filter": {"proposals": 1, "attempts": 1, "low": 0.0, "high": 1.0},
            "train_challenger": {**SMALL_UPDATE, "prompts": 1, "samples": 4},
            "train_solver": {**SMALL_UPDATE, "prompts": 2, "samples": 3},
            "eval": {
                "datasets": ["rubric_tasks"],
                "metric": "rubric",
                "context": "search",
                "limit": 4,
                "samples": 0,
                "judge_tokens": 2,
            },
        },
        "paper": {
            "model": {"name": "Qwen/Qwen2.5-7B-Instruct"},
            "eval": {
                "validation": [],
                "answers": "text",
                "datasets": ["rubric_tasks"],
                "metric": "rubric",
                "context": "search",
            },
        },
    }
    needs = ("passages", "rubrics")
    roles = {"challenger": Trained(), "solver": Trained(), "judge": Frozen()}
    phases = (
        Update("challenger", "challenge", "briefs", replies=lambda s: 4 + 5 * s.reward.attempts),
        ahead.generate(
            "write",
            "briefs",
            ["judge", "filter.proposals"],
            samples=lambda s: s.filter.proposals,
            replies=lambda s: 4,
        ),
        ahead.solve("solve", uses=["filter.attempts"], replies=lambda s: s.filter.attempts),
        Verify(
            "verify", uses=["judge", "filter.attempts"], replies=lambda s: 4 * s.filter.attempts
        ),
        Filter("select"),
        Update("solver", "practise", "curriculum", uses=["solver", "judge"], replies=lambda s: 5),
    )

    def challenger_prompt(self, passage: str, kind: str = KINDS[0], searches: int = 1) -> Prompt:
        return task_prompt(self.task.style, passage, kind, searches, self.toolbox)

    def solver_prompt(self, question: str) -> Prompt:
        return writer_prompt(self.task.style, question, self.toolbox)

    def judge_prompt(
        self, question: str, sources: str = f"{PASSAGE} {FOUND}, or {REPLY}"
    ) -> Prompt:
        return rubric_prompt(self.task.style, question, sources)

    def briefs(self, run: Run, count: int) -> list[Brief]:
        searches = run.rng.choices([*SEARCH_ODDS], [*SEARCH_ODDS.values()], k=count)
        kinds = run.rng.choices(KINDS, k=count)
        return [*zip(run.draw("passages", count), kinds, searches, strict=True)]

    async def write(self, run: Run, brief: Brief) -> Written:
        """A task that passes its gates gets the JSON of a rubric as its label."""
        passage, kind, searches = brief
        prompt = self.challenger_prompt(text := self.passage(run, passage), kind, searches)
        task = await run.ask("challenger", prompt, passage)
        task = replace(task, measures={"format": task_format(task.raw, not task.problem, searches)})
        if (task := await gate(run, task, gates(task, text), self.settings.reward.gate)).problem:
            return task
        found = read_turns(task.reply, task.raw.tool_calls).found
        reply = await run.judge.reply(self.judge_prompt(task.text, f"{text}\n\n{found}".strip()))
        criteria = read_list(reply.text, "criteria")[:MOST_CRITERIA]
        error = "no_rubric" if len(criteria) < FEWEST_CRITERIA else None
        record_verdict(run, task.question_id, "rubric", reply, None if error else 1.0)
        return replace(task, problem=error, claimed_answer=json.dumps(criteria, ensure_ascii=False))

    async def challenge(self, run: Run, brief: Brief) -> None:
        task, mean = await self.write(run, brief), Ruling(0.0)
        if not task.problem:
            mean = await self._mean(
                run, task, await run.attempt(task, self.settings.reward.attempts)
            )
        value = task.measures["format"] / 2 + 1 - 2 * abs(mean.value - 0.5)
        run.reward(
            task, Reward.of(task, value, **task.measures, score=mean.value).unless(mean.error)
        )

    async def solve(self, run: Run, task: Question) -> None:
        await run.attempt(task, self.settings.filter.attempts)

    async def verify(self, run: Run, task: Question, attempts: Sequence[Attempt]) -> None:
        await self._mean(run, task, attempts)

    def select(self, run: Run, tasks: Sequence[Question], votes: Mapping[str, Vote]) -> None:
        band = self.settings.filter
        for group in in_groups(tasks, band.proposals):
            has_one = False
            for task in group:
                mean = vote.agreement if (vote := votes.get(task.question_id)) else 0.0
                faults = {"below_band": mean < band.low, "above_band": mean > band.high}
                reason = next(filter(faults.get, faults), "not_first" if has_one else None)
                has_one |= run.decide(task, reason, task.label, vote)

    async def practise(self, run: Run, question: Decision) -> None:
        (attempt,) = await run.attempt(question, 1)
        met = await self._met(run, question, attempt)
        tokens = len(run.solver.prompter.encode_text(attempt.answer or ""))
        run.reward(
            attempt, replace(self.writer_reward(attempt.raw, met, tokens), label=question.label)
        )

    def writer_reward(self, reply: Reply, met: Ruling, tokens: int) -> Reward:
        turns = read_turns(reply.text, reply.tool_calls)
        short = brevity(tokens, self.settings.reward.free_tokens)
        searched = turns.searches / max(turns.turns - 1, 1)
        format = fmean([turns.reasoned, searched, tag_format(reply.text, "answer") == 1])
        value = met.value * short + format / 2 + 0.1 * min(turns.searches, 3) / 3
        parts = {"score": met.value, "brevity": short, "format": format}
        return Reward(value, parts).unless(met.error)

    async def _met(self, run: Run, task: Labelled, attempt: Attempt) -> Ruling:
        claims = rubric_claims(task.question_id, task.text, attempt.answer, task.label or "")
        return share_met(await gather(rule(run, claim) for claim in claims))

    async def _mean(self, run: Run, task: Question, attempts: Sequence[Attempt]) -> Ruling:
        mean = share_met(await gather(self._met(run, task, attempt) for attempt in attempts))
        run.success(attempts, mean.value, task.label)
        return mean
