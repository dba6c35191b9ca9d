"""Tool-R0 (arXiv 2602.21320): a challenger invents requests, tools and the calls that serve them.

challenger  format + validity + (difficulty + the judge's rating) / 2
solver      format + accuracy
With the user's own tools, it writes requests for those. Only one that is allowed is ever called.
"""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from coevo_core.config.curriculum import CurriculumSettings, Generation
from coevo_core.config.fields import Count, Section, Share, Temperature, setting
from coevo_core.config.roles import Judge
from coevo_core.config.training import Decoding, Training
from coevo_core.config.validation import Values
from coevo_core.data.call_items import MENU
from coevo_core.grading.calls import Call, as_calls, read_calls, read_json
from coevo_core.grading.questions import Parsed
from coevo_core.grading.tags import last_tagged
from coevo_core.judging.ratings import Case, Rating
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.curriculum import Filter, Generate, Solve, Verify
from coevo_core.recipe.judges import rate
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SHORT, SMALL_UPDATE
from coevo_core.recipe.roles import Shared, Trained
from coevo_core.recipe.run import Run, Written
from coevo_core.records import Attempt, Decision, Question, Vote
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import batched, gather
from coevo_core.task import inventions
from coevo_core.task.argument_lines import with_some_options
from coevo_core.task.inventions import Invention, is_exact
from coevo_core.task.tools import Brief, inventor_prompt
from coevo_core.task.toolset import Toolset, size_of
from coevo_core.training.rollouts import Reward

UPDATE = Training(batches=50, prompts=8, samples=4, prompts_per_update=None, clip_high=0.2)
_TOPICS = (
    "banking, travel, weather, databases, shopping, calendars, email, maps, health, fitness, "
    "cooking, films, news, sport, home devices, study, law, housing, cars, jobs, insurance, taxes, "
    "files, servers, games, books, photos, pets, gardens, events, science, customer support"
)
TOPICS = _TOPICS.split(", ")
MIX = {"easy": 0.2, "medium": 0.5, "hard": 0.3}
HARD, EASY = 0.25, 0.75  # in the solver's success
_SMALL: Values = {**SMALL_UPDATE, "prompts": 2}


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


class ToolR0Settings(CurriculumSettings):
    judge: Judge = setting(Judge(samples=1, max_tokens=512), "The frozen solver as a judge.")
    reward: Rewards = setting(Rewards(), "How a task's difficulty is measured.")
    train_challenger: Training = setting(UPDATE, "GRPO against the frozen solver.")
    generate: Generation = setting(
        Generation(questions=10_000, temperature=0.7), "The round's tasks."
    )
    vote: Voting = setting(Voting(), "The solver must confirm a task's calls.")  # type: ignore[assignment]
    filter: Quota = setting(Quota(), "A balanced choice of the confirmed tasks.")
    train_solver: Training = setting(UPDATE, "GRPO on those tasks.")


def draw_brief(rng: random.Random) -> Brief:
    topic, is_dialogue = rng.choice(TOPICS), rng.random() < 0.1
    if not is_dialogue and rng.random() < 0.2:
        return Brief(topic, False, 2, rng.choices((3, 4, 5), (3, 4, 3))[0])
    tools = rng.randint(2, 4) if rng.random() < 0.4 else rng.randint(5, 8)
    return Brief(topic, is_dialogue, 1, tools)


def brief_for(toolset: Toolset, style: str, rng: random.Random) -> Brief:
    """Its topic is its first tool. A small model writes one call, and a larger one at times two."""
    if style == "paper":
        given = rng.sample(toolset.tools, 1 + (len(toolset.tools) > 1 and rng.random() < 0.2))
    else:
        given = [with_some_options(rng.choice(toolset.tools), rng)]
    return Brief(given[0]["name"], False, len(given), len(given), given)


def balanced(
    questions: Sequence[Question],
    success: Mapping[str, float],
    size: int,
    topics: int = len(TOPICS),
) -> set[str]:
    """Picks that many ids. Topics get equal shares, each in the same mix; the rest fill gaps."""
    taken: Counter[tuple[str | None, str]] = Counter()

    def is_past_quota(question: Question) -> bool:
        own = success[question.question_id]
        level = "hard" if own < HARD else "easy" if own > EASY else "medium"
        taken[question.topic, level] += 1
        return taken[question.topic, level] > round(size / topics * MIX[level])

    return {question.question_id for question in sorted(questions, key=is_past_quota)[:size]}


class ToolR0(Recipe[ToolR0Settings]):
    summary = "A challenger invents requests and tools; the solver learns to make the right calls."
    description = (
        "One copy of the model, the challenger, invents requests and the tool calls that would "
        "serve them, and the software tools too unless it is given some. A second copy, the "
        "solver, is rewarded for making those calls."
    )
    source = "arXiv 2602.21320"
    evidence = "learned to write calls on a CPU, with one seed"
    schema = ToolR0Settings
    presets = {
        "smoke": {
            "challenger": {"max_tokens": 128},
            "solver": SHORT,
            "judge": {"max_tokens": 6},
            "reward": {"attempts": 2},
            "train_challenger": _SMALL,
            "generate": {"questions": 64},  # about one in nine is kept
            "vote": {"samples": 2, "least": 1},
            "train_solver": {**_SMALL, "temperature": 1.0},
            "eval": {"datasets": ["tool_requests"]},
        },
        "learn": {
            "model": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct"},
            "challenger": {"max_tokens": 88},
            "solver": {"max_tokens": 96},
            "judge": {"max_tokens": 2},
            "reward": {"attempts": 2},
            "train_challenger": {**_SMALL, "prompts": 4, "kl": 0.0},
            "generate": {"questions": 320, "temperature": 0.7},
            "vote": {"samples": 2, "least": 1},
            "filter": {"grounded": True},
            "train_solver": {"batches": 4, "prompts": 16, "samples": 6, "prompts_per_update": 4}
            | {"learning_rate": 5e-4, "kl": 0.0},
            "eval": {"datasets": ["tool_requests"], "validation": [], "limit": None}
            | {"samples": 0},
        },
        "paper": {
            "rounds": 5,
            "model": {"name": "Qwen/Qwen2.5-1.5B-Instruct"},
            "eval": {"datasets": ["tool_requests"], "validation": []},
        },
    }
    needs = ("calls",)
    roles = {"challenger": Trained(), "solver": Trained(), "judge": Shared()}
    phases = (
        Update("challenger", "challenge", "briefs", replies=lambda s: 2 + s.reward.attempts),
        Generate("write", over="briefs"),
        Solve(),
        Verify("verify"),
        Filter("select"),
        Update("solver", "practise", over="curriculum", uses=["solver"], full_batches=True),
    )

    @property
    def toolset(self) -> Toolset | None:
        return getattr(self.task, "toolset", None)

    def challenger_prompt(self, brief: Brief | None = None) -> Prompt:
        """With no brief it is as long as any, for `coevo plan` to measure."""
        if self.toolset and not brief:
            most = 2 if self.task.style == "paper" else 1
            given = sorted(self.toolset.tools, key=size_of)[-most:]
            brief = Brief("", False, len(given), len(given), given)
        return inventor_prompt(self.task.style, brief or Brief("travel", True, 1, 4))

    def briefs(self, run: Run, count: int) -> list[Brief]:
        if self.toolset:
            return [brief_for(self.toolset, self.task.style, run.rng) for _ in range(count)]
        return [draw_brief(run.rng) for _ in range(count)]

    async def write(self, run: Run, brief: Brief) -> Written:
        prompt, toolset = self.challenger_prompt(brief), self.toolset

        async def parse(reply: Reply) -> Parsed:
            parsed = self.task.parse(reply, [text for _, text in prompt.turns()], False)
            if parsed.problem or not (toolset and toolset.settings.allow):
                return parsed
            worked = await gather(batched(toolset.work, call) for call in _calls(parsed.answer))
            return parsed if all(worked) else parsed._replace(problem="call_failed")

        return await run.ask("challenger", prompt, parse=parse, topic=brief.topic)

    async def challenge(self, run: Run, brief: Brief) -> None:
        question, own = await self.write(run, brief), self.settings.reward
        shown = [text for _, text in self.challenger_prompt(brief).turns()]
        task = Invention.read(question.reply, shown, self.toolset)
        if question.problem:
            reward = Reward(task.format, problem=question.problem)
            return run.reward(question, reward, format=task.format)
        attempts = await run.attempt(question, own.attempts, Decoding(own.temperature))
        success = fmean(is_exact(read_calls(one.text)[:1], task.calls[:1]) for one in attempts)
        run.success(attempts, success, question.label)
        rating = await rate(
            run, Case("calls", question.question_id, task.request, question.label or "")
        )
        run.reward(question, self.challenger_reward(task, success, rating))

    def challenger_reward(self, task: Invention, success: float, rating: Rating) -> Reward:
        own = self.settings.reward
        difficulty = inventions.in_band(success, own.low, own.high, own.width)
        value = task.format + task.validity + (difficulty + rating.value) / 2
        parts = {"format": task.format, "validity": task.validity, "success": success}
        parts |= {"difficulty": difficulty, "rating": rating.value}
        return Reward(value, parts, label=task.parsed.answer).unless(rating.error)

    def verify(self, run: Run, question: Question, attempts: Sequence[Attempt]) -> Vote:
        """The label is the challenger's, if confirmed. The agreement is the solver's success."""
        gold, made = _calls(question.label), [_calls(one.answer) for one in attempts]
        names = [[call.name for call in own] for own in made]
        if self.toolset:  # its schemas vouch for the rest, so broken JSON may still confirm
            texts = (inventions.names_in(one.text) for one in attempts)
            names = [own or loose for own, loose in zip(names, texts, strict=True)]
        named = names.count([call.name for call in gold])
        label = question.label if named >= self.settings.vote.least else None
        return run.success(attempts, fmean(is_exact(own, gold) for own in made), label)

    def select(self, run: Run, questions: Sequence[Question], votes: Mapping[str, Vote]) -> None:
        confirmed = [q for q in questions if not q.problem and votes[q.question_id].label]
        grounded = [question for question in confirmed if not self._is_ungrounded(question)]
        distinct = [*{(q.text, q.label): q for q in reversed(grounded)}.values()]
        distinct.sort(key=lambda question: question.question_id)
        success = {id_: vote.agreement for id_, vote in votes.items()}
        reasons: dict[str, str | None] = {q.question_id: "ungrounded" for q in confirmed}
        reasons |= {question.question_id: "duplicate" for question in grounded}
        reasons |= {question.question_id: "past_quota" for question in distinct}
        topics = len(self.toolset.tools if self.toolset else TOPICS)
        reasons |= dict.fromkeys(
            balanced(distinct, success, self.settings.filter.questions, topics)
        )
        for one in questions:
            reason = reasons.get(one.question_id, "unconfirmed")
            run.decide(one, reason, one.label, votes.get(one.question_id))

    async def practise(self, run: Run, question: Decision) -> None:
        reply = await run.solver.reply(self.solver_prompt(question.text))
        run.reward(reply, self.solver_reward(reply.text, question))

    def _is_ungrounded(self, question: Question) -> bool:
        request, calls = question.text.partition(MENU)[0], _calls(question.label)
        if self.toolset:  # a real tool may take lists, or no argument at all
            sound = all(inventions.is_grounded(inventions.flattened(c), request) for c in calls)
        else:
            sound = all(call.arguments and inventions.is_grounded(call, request) for call in calls)
        return self.settings.filter.grounded and not sound

    def solver_reward(self, text: str, task: Decision) -> Reward:
        made = read_calls(text) if last_tagged(text, "reasoning") else []
        parts = {"format": inventions.reply_format(text)}
        parts["accuracy"] = inventions.accuracy(made, _calls(task.label))
        return Reward(sum(parts.values()), parts, label=task.label)


def _calls(spelled: str | None) -> list[Call]:
    return as_calls(read_json(spelled))
