"""R-Zero (arXiv 2508.05004): the challenger is rewarded for questions that split the solver's vote.

With p the vote's agreement and `share` the question's cluster as a share of the batch:

    form    challenger                      malformed    solver
    paper   max(0, 1 - 2|p - 0.5| - share)  0            match
    code    min(p, 1 - p) - share           -1 - share   0.9 match + 0.1 format

With a checker of the user's, p is the solver's mean score, and the checker rewards the solver.
A void vote earns as much as a malformed question. docs/r-zero.md lists our other departures.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, Self

from pydantic import model_validator

from coevo_core.config.curriculum import Challenger, CurriculumSettings, Stopping
from coevo_core.config.fields import Section, Share, setting
from coevo_core.config.validation import Values, merge
from coevo_core.grading.questions import text_key
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.curriculum import Filter, Generate, Solve, Verify, by_checker, vote_decoding
from coevo_core.recipe.phases import Phase, Update
from coevo_core.recipe.presets import SMALL_UPDATE, Presets
from coevo_core.recipe.roles import Trained
from coevo_core.recipe.run import Run, Written
from coevo_core.records import Attempt, Decision, Question, Vote
from coevo_core.training.rollouts import Reward
from coevo_core.voting.dsc import poll_by_difficulty
from coevo_core.voting.poll import Poll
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


class RZeroSettings(CurriculumSettings):
    challenger: Challenger = setting(Challenger(), "The role that writes questions.")
    solve: Stopping = setting(Stopping(), "How many of those replies the round's questions get.")
    reward: Rewards = setting(Rewards(), "What the two roles are rewarded for.")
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


_SMALL_UPDATE: Values = {**SMALL_UPDATE, "samples": 8}
_VARIED: Values = {"merge_templates": True}
# At the paper's temperatures, a small model hardly ever gives the same answer twice.
_SMALL: Values = {
    "challenger": {"max_tokens": 64},
    "solver": {"max_tokens": 80},
    "train_challenger": {**_SMALL_UPDATE, "prompts": 1, "temperature": 0.8},
    "generate": {"questions": 24, "temperature": 0.8},
    "vote": {"samples": 6, "temperature": 0.5, "max_abstentions": 0.5},
    "train_solver": {**_SMALL_UPDATE, "temperature": 0.5},
    "reward": _VARIED,
    "filter": {"low": 0.3, "high": 0.9},
}
# Left to itself, a small challenger writes riddles and ill-posed questions, whose labels mislead.
_EASY_QUESTIONS: Values = {
    "topic": "easy sums for young children",
    "examples": [
        "Omar bought 5 red kites and 3 blue kites at 4 dollars each. How much did he spend?",
        "56 pupils form 8 equal teams. How many pupils are in each team?",
        "A farm has 46 hens and 38 ducks. How many birds does it have?",
        "A shop has 7 shelves with 12 jars on each shelf. How many jars are there?",
        "Nina climbed 135 steps and Paul climbed 48. How many more steps did Nina climb?",
        "A baker made 64 rolls and sold 27 of them. How many rolls are left?",
    ],
}
PRESETS: Presets = {
    "smoke": merge(
        _SMALL,
        {
            "challenger": {"max_tokens": 56},
            "solver": {"max_tokens": 56},
            "generate": {"questions": 16},
            "train_solver": {"prompts": 3},
        },
    ),
    "demo": merge(
        _SMALL,
        {
            # On a CPU, one larger batch with two updates is much quicker than two batches.
            "train_challenger": {"prompts": 2, "samples": 4, "prompts_per_update": 1},
            "generate": {"temperature": 0.7},
            "filter": {"low": 0.5, "high": 1.0, "drop_duplicates": True},
            "train_solver": {
                "prompts": 4,
                "prompts_per_update": 2,
                "learning_rate": 3e-4,
                "temperature": 0.8,
            },
        },
    ),
    "learn": merge(
        _SMALL,
        {
            "challenger": {**_EASY_QUESTIONS, "max_tokens": 48},
            "train_challenger": {"prompts": 2, "prompts_per_update": 1, "kl": 0.0},
            "generate": {"questions": 144, "temperature": 0.7},
            "vote": {"samples": 4, "temperature": 0.7},
            "filter": {"low": 0.75, "high": 1.0, "drop_duplicates": True},
            "train_solver": {
                "batches": 4,
                "prompts": 16,
                "prompts_per_update": 2,
                "learning_rate": 5e-4,
                "kl": 0.0,
                # Hot rollouts fail by chance, so the reward sharpens even where a label is wrong.
                "temperature": 1.4,
            },
        },
    ),
    "gpu": {"reward": _VARIED, "filter": {"drop_duplicates": True}},
    "paper": {"train_challenger": {"top_p": 0.99}, "train_solver": {"top_p": 0.99}},
}


class RZero(Recipe[RZeroSettings]):
    summary = "A challenger learns to split the solver's vote; the solver trains on the majority."
    description = (
        "One copy of the model, the challenger, learns to write questions that a second copy, the "
        "solver, is unsure of. The solver tries each several times, and is rewarded for giving its "
        "own commonest answer, which may be wrong."
    )
    source = "arXiv 2508.05004"
    evidence = "raised pass@1 on a CPU with two seeds, which pooled are inconclusive"
    schema: type[RZeroSettings] = RZeroSettings
    presets = PRESETS
    needs: Sequence[str] = ("questions",)
    roles = {"challenger": Trained(), "solver": Trained()}

    @property
    def phases(self) -> Sequence[Phase]:  # type: ignore[override]
        stopping = self.settings.solve.stopping
        solve = Solve("solve", uses=["filter"] * (stopping == "decided"))
        return [
            Update("challenger", "challenge", "requests", replies=lambda s: 1 + s.vote.samples),
            Generate("write", over="requests"),
            Solve("solve_by_difficulty", per="shard") if stopping == "dsc" else solve,
            Verify("verify"),
            Filter("select"),
            Update("solver", "practise", over="curriculum", uses=["solver"], full_batches=True),
        ]

    def challenger_prompt(self) -> Prompt:
        own = self.settings.challenger
        return self.task.question_prompt(own.topic, own.examples)

    def requests(self, run: Run, count: int) -> list[Prompt]:
        return [self.challenger_prompt()] * count

    async def write(self, run: Run, prompt: Prompt) -> Written:
        return await run.ask("challenger", prompt, needs_answer=True)

    async def challenge(self, run: Run, prompt: Prompt) -> Reward:
        question, vote, own = await self.write(run, prompt), None, self.settings
        if not question.problem:
            attempts = await run.attempt(question, own.vote.samples, vote_decoding(own))
            vote = await self.verify(run, question, attempts)
        share = await run.barrier(self.shares, None if question.problem else question.text)
        run.reward(question, reward := self.challenger_reward(question, vote, share))
        return reward

    def shares(self, texts: Sequence[str | None]) -> list[float]:
        from coevo_core.rewards.repetition import cluster_shares  # SciPy is slow to import

        own = self.settings.reward
        return cluster_shares(texts, own.cluster_distance, merge_templates=own.merge_templates)

    def challenger_reward(self, question: Question, vote: Vote | None, share: float) -> Reward:
        paper = self.settings.reward.form == "paper"
        penalty = self.settings.reward.repetition * share
        parts = {"well_formed": float(question.problem is None), "repetition": penalty}
        if vote:
            parts |= {"agreement": vote.agreement, "abstentions": vote.abstentions / vote.samples}
        if (error := self._void(question, vote)) or vote is None:
            return Reward(0.0 if paper else -1 - penalty, parts, problem=error)
        value = self.worth(question, vote, parts) - penalty
        return Reward(max(0.0, value) if paper else value, parts, label=vote.label)

    def worth(self, question: Question, vote: Vote, parts: dict[str, float]) -> float:
        """Returns what a question earns before its penalty, and adds its terms to `parts`."""
        scale = 2 if self.settings.reward.form == "paper" else 1
        parts["uncertainty"] = min(vote.agreement, 1 - vote.agreement) * scale
        return parts["uncertainty"]

    async def solve(self, run: Run, question: Question) -> None:
        poll = Poll(run.attempt, self.settings.vote.samples, self.fate)
        await poll.until_clear(question, self.settings.solve.stopping)

    async def solve_by_difficulty(self, run: Run, questions: list[Question]) -> list[Attempt]:
        poll = Poll(run.attempt, self.settings.vote.samples, self.fate)
        await poll_by_difficulty(poll, run.solver, questions)
        return [attempt for question in questions for attempt in poll.attempts[question]]

    async def verify(self, run: Run, question: Question, attempts: Sequence[Attempt]) -> Vote:
        if self.task.needs_no_labels:
            return await by_checker(run, question, attempts)
        truth = question.label if question.source == "given" else None
        return run.vote(attempts, truth, planned=self.settings.vote.samples)

    def select(self, run: Run, questions: Sequence[Question], votes: Mapping[str, Vote]) -> None:
        kept: set[str] = set()
        for question in questions:
            vote, key = votes.get(question.question_id), text_key(question.text)
            is_copy = self.settings.filter.drop_duplicates and key in kept
            reason = self.fate(question, vote) or ("duplicate" if is_copy else None)
            if run.decide(question, reason, vote=vote):
                kept.add(key)

    def fate(self, question: Question, vote: Vote | None) -> str | None:
        """Gives the reason to drop a question for its vote, if there is one."""
        if (error := self._void(question, vote)) or vote is None:
            return error
        if vote.agreement < (band := self.settings.filter).low:
            return "below_band"
        if vote.agreement > band.high:
            return "above_band"
        return "tied" if band.drop_ties and vote.tied else None

    async def practise(self, run: Run, question: Decision) -> None:
        reply = await run.solver.reply(self.solver_prompt(question.text))
        if self.task.needs_no_labels:
            return run.reward(reply, await self.task.check(question, reply))
        run.reward(reply, self.solver_reward(self.task.read(reply), question))

    def solver_reward(self, answer: str | None, task: Decision) -> Reward:
        reward = self.task.match(answer, task.label)
        if self.settings.reward.form == "paper":
            return reward
        return replace(reward, value=0.9 * reward.value + 0.1 * reward.parts["format"])

    def _void(self, question: Question, vote: Vote | None) -> str | None:
        if question.problem or vote is None:
            return question.problem
        return void_reason(vote, self.settings.vote.max_abstentions)
