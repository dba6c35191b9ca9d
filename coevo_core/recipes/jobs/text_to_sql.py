"""Text-to-SQL with no labels. The method is our own, and docs/sql.md explains it.

Templates write each query with a faithful question, and the challenger rewords it. With p the share
of the solver's attempts that return the query's rows, and `share` the wording's cluster as a share
of the batch, the challenger earns max(0, 1 - 2|p - 0.5| - share), or 0 for a faulty wording.
The solver imitates the queries at first. After that it earns 1 for the right rows, where 0 < p < 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from coevo_core.config.curriculum import Generation
from coevo_core.config.fields import GroupSize, Section, Share, Temperature, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Training
from coevo_core.config.validation import Values, merge
from coevo_core.conversations import MARK
from coevo_core.grading.questions import Parsed, text_key
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Prompt
from coevo_core.recipe.curriculum import Filter, Generate, Solve, Verify, by_checker, vote_decoding
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import DECAYING, SMALL_FIT, SMALL_UPDATE
from coevo_core.recipe.roles import Trained
from coevo_core.recipe.run import Run, Written
from coevo_core.recipes.jobs.on_database import DatabaseSettings, OnDatabase, Practice
from coevo_core.records import TEMPLATE, Attempt, Decision, Question, Vote
from coevo_core.sampling.reply import Reply
from coevo_core.sql.composing import Draft
from coevo_core.sql.prompts import challenger_prompt
from coevo_core.sql.wording import fault_of
from coevo_core.training.rollouts import Reward
from coevo_core.voting.vote import tally

OUTVOTED = 0.75  # of the attempts agree on other rows, so the wording probably asks for those
NEAR = 0.5  # in 1 - BLEU, for two wordings to share a cluster


class Drafting(Generation):
    reworded: Share = setting(1.0, "share of them that the challenger also rewords", shown=True)


class Attempts(Section):
    samples: GroupSize = setting(8, "solver replies per question", shown=True)
    temperature: Temperature = setting(0.8, "of the solver")


class MorePractice(Practice):
    sft_questions: int = setting(
        0, "more in those rounds, which are not reworded", shown=True, ge=0
    )


class TextToSqlSettings(DatabaseSettings):
    challenger: Role = setting(Role(max_tokens=128), "The role that rewords questions.")
    train_challenger: Training = setting(
        Training(batches=5, prompts=128, samples=4), "GRPO against the frozen solver's attempts."
    )
    generate: Drafting = setting(Drafting(questions=4000), "Templates write the round's queries.")
    vote: Attempts = setting(Attempts(), "The solver's attempts check a wording.")
    practice: MorePractice = setting(MorePractice(), "Whether SFT or GRPO trains the solver.")
    train_solver_grpo: Training = setting(
        Training(prompts=128, samples=8), "GRPO on the kept questions."
    )


_NO_SETS: Values = {"eval": {"datasets": [], "validation": []}}
_SMALL: Values = {
    "challenger": {"max_tokens": 48},
    "solver": {"max_tokens": 80},
    "train_challenger": {**SMALL_UPDATE, "prompts": 2, "kl": 0.0},
    "generate": {"questions": 16, "reworded": 0.5, "temperature": 0.7},
    "vote": {"samples": 4, "temperature": 0.7},
    "practice": {"sft_rounds": None},
    "train_solver": {**SMALL_FIT, "steps": 2, "examples": 4},
    "train_solver_grpo": {**SMALL_UPDATE, "prompts": 8},
    **_NO_SETS,
}
_LEARN: Values = {
    "train_challenger": {"prompts": 4},
    "generate": {"questions": 48},
    "practice": {"sft_questions": 800},
    "train_solver": {**DECAYING, "steps": 60, "examples": 12},
}
_DEMO: Values = {
    "solver": {"max_tokens": 64},
    "practice": {"sft_rounds": 1},
    "train_solver": {"learning_rate": 1.5e-3},
    "train_solver_grpo": {"prompts_per_update": 4, "samples": 6},
    "eval": {"limit": None},
    "compute": {"train_batch": 16, "gradient_checkpointing": False},
}


def _attempts(settings: TextToSqlSettings) -> float:
    """Counts the attempts behind one query, in a round of SFT."""
    return settings.vote.samples * settings.generate.reworded


def challenger_reward(success: float, share: float) -> float:
    return max(0.0, 1 - 2 * abs(success - 0.5) - share)


class TextToSql(OnDatabase[TextToSqlSettings]):
    summary = "Templates write queries on your database, and a challenger rewords their questions."
    description = (
        "Templates write queries on the database, each with a question that says what it does. One "
        "copy of the model, the challenger, rewords questions. A second copy, the solver, learns "
        "to write the queries, also for each new wording that led it back to the same rows."
    )
    source = "coevo's own"
    evidence = "beat its best free baseline in the demo and on Spider, with three seeds each"
    schema = TextToSqlSettings
    presets = {
        "smoke": _SMALL,
        "demo": merge(merge(_SMALL, _LEARN), _DEMO),
        "learn": merge(_SMALL, _LEARN),
        "paper": _NO_SETS,
    }
    needs = ("votes", "checker", "database")
    roles = {"challenger": Trained(), "solver": Trained()}
    phases = (
        Update("challenger", "challenge", "drafts", replies=lambda s: 1 + s.vote.samples),
        Generate("write", over="lessons", uses=["practice"], replies=lambda s: s.generate.reworded),
        Solve("solve", uses=["practice", "generate"], replies=_attempts),
        Verify("verify"),
        Filter("select", uses=["practice"]),
        Update(
            "solver",
            "practise",
            over="curriculum",
            uses=["solver", "practice", "train_solver_grpo"],
        ),
    )

    def challenger_prompt(self, question: str) -> Prompt:
        return challenger_prompt(question)

    def drafts(self, run: Run, count: int) -> list[Draft]:
        return self.task.drafts(count, run.rng)

    def lessons(self, run: Run, count: int) -> list[tuple[Draft, float]]:
        """Pairs each of the round's drafts with its chance to be reworded."""
        own = self.settings
        drafts = self.drafts(run, count + own.practice.sft_questions * self.imitates)
        return [(one, own.generate.reworded * (n < count)) for n, one in enumerate(drafts)]

    async def challenge(self, run: Run, draft: Draft) -> None:
        question, own, parts = await self._reword(run, draft), self.settings, {"success": 0.0}
        if not question.problem:
            attempts = await run.attempt(question, own.vote.samples, vote_decoding(own))
            parts["success"] = (await by_checker(run, question, attempts)).agreement
        share = await run.barrier(_shares, None if question.problem else question.text)
        value = challenger_reward(parts["success"], share)
        run.reward(question, Reward.of(question, value, **parts, repetition=share))

    async def write(self, run: Run, lesson: tuple[Draft, float]) -> list[Question]:
        draft, chance = lesson
        error = "held_out" if self.is_held_out(draft.query) else None
        said = (draft.question, draft.query, error, "", "", TEMPLATE)
        faithful = Question(self.round, run.new_id("t"), *said, topic=draft.form)
        if error or run.rng.random() >= chance:
            return [faithful]
        return [faithful, await self._reword(run, draft, faithful)]

    async def solve(self, run: Run, question: Question) -> None:
        """To be imitated, a template's own wording needs no check."""
        if question.source != TEMPLATE or not self.imitates:
            await run.attempt(question, self.settings.vote.samples)

    async def verify(self, run: Run, question: Question, attempts: Sequence[Attempt]) -> Vote:
        """The label is the template's query, unless the attempts agree on one with other rows."""
        vote = await by_checker(run, question, attempts)
        answers = [one.answer for one in attempts if one.answer]
        results = zip(answers, self.task.run(answers), strict=True)
        rival = tally((answer for answer, result in results if not result.problem), self.task.same)
        is_outvoted = vote.agreement < OUTVOTED <= rival.votes / len(attempts)
        return (
            replace(vote, label=rival.label)
            if is_outvoted and question.source != TEMPLATE
            else vote
        )

    def select(self, run: Run, questions: Sequence[Question], votes: Mapping[str, Vote]) -> None:
        kept = {text_key(one.text) for one in questions if one.source == TEMPLATE}
        for question in questions:
            vote, key = votes.get(question.question_id), text_key(question.text)
            is_copy = question.source != TEMPLATE and key in kept
            reason = self._fate(question, vote) or ("duplicate" if is_copy else None)
            if run.decide(question, reason, question.label, vote):
                kept.add(key)

    async def practise(self, run: Run, question: Decision) -> None:
        prompt = self.solver_prompt(question.text)
        if self.imitates:
            reply = run.solver.force(prompt, self.task.ideal_reply(question.label or ""))
            run.reward(reply, Reward(1.0, label=question.label))
        else:
            reply = await run.solver.reply(prompt)
            run.reward(reply, await self.task.check(question, reply))

    async def _reword(self, run: Run, draft: Draft, parent: Question | None = None) -> Written:
        def parse(reply: Reply) -> Parsed:
            text = after_thinking(reply.text).replace(MARK, "").strip().partition("\n")[0].strip()
            fault = "truncated" if reply.truncated else fault_of(text, draft.question, draft.values)
            return Parsed(text, draft.query, "held_out" if self.is_held_out(draft.query) else fault)

        prompt = challenger_prompt(draft.question)
        return await run.ask(
            "challenger", prompt, parent, parse=parse, topic=draft.form, asked=draft.question
        )

    def _fate(self, question: Question, vote: Vote | None) -> str | None:
        # A test set may have grown since the questions were written.
        if question.problem or self.is_held_out(question.label or ""):
            return "held_out"
        if vote is None:
            return None
        faults = {
            "other_rows": vote.label != question.label,
            "never_solved": vote.agreement == 0,
            "always_solved": vote.agreement == 1 and not self.imitates,
        }
        return next((name for name, found in faults.items() if found), None)


def _shares(texts: Sequence[str | None]) -> list[float]:
    from coevo_core.rewards.repetition import cluster_shares  # SciPy is slow to import

    return cluster_shares(texts, NEAR, merge_templates=True)
