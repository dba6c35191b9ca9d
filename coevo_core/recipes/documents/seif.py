"""SEIF (arXiv 2605.07465): a challenger adds constraints to prompts, and the solver obeys them.

With s the share of the constraints that a reply meets:

challenger  1 - s, or 0 if its list is malformed, holds a conflict, or gets no reply
solver      s, or 0 in the wrong layout

A rule checks each constraint that has one. The base model judges the others, so that the solver
cannot learn to please itself. In the paper, and its preset, the previous round's solver does.
"""

import json
from collections.abc import Sequence
from functools import partial

from coevo_core.config.curriculum import Measuring
from coevo_core.config.fields import Section, Share, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import FrozenJudge, Role
from coevo_core.config.training import Training
from coevo_core.grading.instructions import follows, rule_in
from coevo_core.grading.questions import Parsed
from coevo_core.grading.tags import tag_format
from coevo_core.judging.prompts import claim_prompt
from coevo_core.judging.rulings import Claim, Ruling, read_list, share_met
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.curriculum import Filter, Verify
from coevo_core.recipe.judges import gate, rule
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SMALL_UPDATE
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run, Written
from coevo_core.recipes.documents import ahead
from coevo_core.records import ANSWER, Attempt, Decision, PoolEntry, Question, Vote
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.base import Labelled
from coevo_core.task.prose import list_form, listed, writer_prompt
from coevo_core.training.rollouts import Reward

COUNTS = {"soft": 5, "hard": 3}
CONSISTENT = "One reply could obey every line of the instruction. Being hard is no conflict."
UPDATE = Training(batches=13, prompts=384, samples=5, prompts_per_update=None, clip_high=0.2)
CHECKABLE = (
    'Use no commas. / Use fewer than 50 words. / Use at least 50 words. / Include the word "X". / '
    'Do not use the word "X". / Write in lowercase. / Write in capitals. / Give exactly 3 bullet '
    'points. / End with "X". / Wrap it in double quotes.'
)
_EXAMPLES = {
    "hard": (
        'Use no commas. / Include the word "stone". / Use fewer than 30 words.',
        'Use at least 15 words. / Do not use the word "good". / Write in lowercase.',
        'Include the word "hour". / Use fewer than 20 words. / Use no commas.',
    ),
    "soft": (
        "Be cheerful. / Write for a child. / Mention a sound. / Ask a question. / Be brief.",
        "Be formal. / Name a dish. / Speak as a guest. / Mention a smell. / End with thanks.",
    ),
}
_PLAIN = ("Describe a bridge.", "Praise a cook.", "Explain a clock.")
Brief = tuple[PoolEntry, str]  # and the kind of constraints to add


class Rewards(Section):
    hard: Share = setting(0.5, "chance of being asked for constraints that a rule can check")
    gate: Share = setting(0.5, "least ruling that an instruction has no conflict")


class SeifSettings(ahead.AheadSettings):
    given: Given = setting(Given(source="starter_prompts"), "Plain prompts, with no answers.")
    challenger: Role = setting(Role(), "The role that adds constraints.")
    judge: FrozenJudge = setting(
        FrozenJudge(samples=1, max_tokens=1024), "Conflicts and constraints."
    )
    reward: Rewards = setting(Rewards(), "What the challenger is asked for.")
    train_challenger: Training = setting(UPDATE, "GRPO against the frozen solver.")
    train_solver: Training = setting(UPDATE, "GRPO on the instructions.")
    solve: Measuring = setting(Measuring(), "It changes no decision.")


def constraint_prompt(style: str, task: str, kind: str, count: int) -> Prompt:
    """`kind` is hard, for constraints that a rule can check, or soft."""
    if style == "paper":
        kinds = {
            "soft": "They may be of content, tone, style, audience, role, format or length.",
            "hard": f"Take each from another of these patterns, word for word: {CHECKABLE}",
        }
        return Prompt(
            f"Add {count} constraints to the prompt, and do not rewrite it. Each asks for one "
            f"thing, and none contradicts another. {kinds[kind]} Reason between <reasoning> and "
            "</reasoning>, then list one to a line between <constraints> and </constraints>.",
            task,
        )
    examples = tuple(
        (shown, listed("constraints", own.split(" / ")))
        for shown, own in zip(_PLAIN, _EXAMPLES[kind], strict=False)
    )
    return Prompt(
        "You add constraints to a prompt.", task, examples, list_form("constraints", count)
    )


class Seif(Recipe[SeifSettings]):
    summary = "A challenger piles constraints on plain prompts; the solver learns to meet them all."
    description = (
        "One copy of the model, the challenger, adds rules to plain requests, such as a word "
        "limit. A second copy, the solver, is rewarded for each rule that it obeys, as a program "
        "or a judge model finds."
    )
    source = "arXiv 2605.07465"
    evidence = ON_A_TOY
    schema = SeifSettings
    presets = {
        "smoke": {
            "challenger": {"max_tokens": 56},
            "solver": {"max_tokens": 40},
            "judge": {"max_tokens": 2},
            "reward": {"gate": 0.2},
            "generate": {"questions": 12},
            "train_challenger": {**SMALL_UPDATE, "prompts": 2, "samples": 4},
            "train_solver": {**SMALL_UPDATE, "prompts": 3, "samples": 4},
            "eval": {"datasets": ["instructions"]},
        },
        "paper": {
            "model": {"name": "Qwen/Qwen2.5-7B-Instruct"},
            "eval": {"datasets": ["google/IFEval"], "validation": [], "grading": "strict"},
            "judge": {"frozen_at": "previous"},
        },
        "gpu": {"judge": {"frozen_at": "start"}},
    }
    needs = ("constraints", "pool")
    given_kinds = (ANSWER,)  # as a plain prompt is read
    roles = {"challenger": Trained(), "solver": Trained(), "judge": Frozen()}
    phases = (
        Update("challenger", "challenge", over="briefs", replies=lambda s: 5),
        ahead.generate("write", over="briefs", uses=["judge"], replies=lambda s: 2),
        ahead.solve(),
        Verify("verify", uses=["judge"], replies=lambda s: 3),
        Filter(),
        Update("solver", "practise", "curriculum", uses=["solver", "judge"], replies=lambda s: 4),
    )

    def challenger_prompt(self, question: str, kind: str = "hard") -> Prompt:
        return constraint_prompt(self.task.style, question, kind, COUNTS[kind])

    def solver_prompt(self, question: str) -> Prompt:
        return writer_prompt(self.task.style, question)

    def judge_prompt(self, question: str, reply: str) -> Prompt:
        return claim_prompt(self.task.style, Claim("", "", question, {"Reply": reply}))

    def briefs(self, run: Run, count: int) -> list[Brief]:
        plain, hard = run.draw("pool", count), self.settings.reward.hard
        return [(entry, "hard" if run.rng.random() < hard else "soft") for entry in plain]

    async def write(self, run: Run, brief: Brief) -> Written:
        """An instruction that holds a conflict gets that as its problem."""
        plain, kind = brief
        prompt, parse = self.challenger_prompt(plain.text, kind), partial(_read, plain.text, kind)
        task = await run.ask("challenger", prompt, plain, parse=parse)
        claim = Claim("consistency", task.question_id, CONSISTENT, {"Instruction": task.text})
        return await gate(run, task, [claim], self.settings.reward.gate)

    async def challenge(self, run: Run, brief: Brief) -> None:
        if (task := await self.write(run, brief)).problem:
            return run.reward(task, Reward.of(task, 0.0))
        (attempt,) = await run.attempt(task, 1)
        met = await self._met(run, task, attempt)
        run.success([attempt], met.value, task.label)
        reward = Reward.of(task, 1 - met.value, met=met.value).unless(met.error)
        run.reward(
            task, reward if attempt.answer else Reward(0.0, label=task.label, problem="no_reply")
        )

    async def verify(self, run: Run, task: Question, attempts: Sequence[Attempt]) -> Vote:
        mean = share_met(await gather(self._met(run, task, attempt) for attempt in attempts))
        return run.success(attempts, mean.value, task.label)

    async def practise(self, run: Run, task: Decision) -> None:
        (attempt,) = await run.attempt(task, 1)
        met = await self._met(run, task, attempt)
        tags = ("reasoning", "answer") if self.task.style == "paper" else ()
        format = float(all(tag_format(attempt.text, tag) == 1 for tag in tags))
        reward = Reward(met.value * format, {"met": met.value, "format": format}, label=task.label)
        run.reward(attempt, reward.unless(met.error))

    async def _met(self, run: Run, task: Labelled, attempt: Attempt) -> Ruling:
        answer, rules = attempt.answer or "", {c: rule_in(c) for c in json.loads(task.label or "")}
        checked = [Ruling(float(follows(answer, own))) for own in rules.values() if own]
        judged = (line for line, own in rules.items() if answer and not own)
        claims = (Claim("constraint", task.question_id, line, {"Reply": answer}) for line in judged)
        return share_met(checked + await gather(rule(run, claim) for claim in claims))


def _read(plain: str, kind: str, reply: Reply) -> Parsed:
    lines = read_list(reply.text, "constraints")
    error = (
        None if len(lines) == COUNTS[kind] else "truncated" if reply.truncated else "wrong_count"
    )
    return Parsed("\n".join([plain, *lines]), json.dumps(lines, ensure_ascii=False), error)
