"""Self-training on word problems: SFT on the model's own working, once a calculator has checked it.

As in arXiv 2210.11610, a vote labels each problem. Here each reply's arithmetic is done again
first, and its vote counts for more if its steps use the problem's numbers, and all of them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from coevo_core.config.fields import Count, Section, Temperature, Text, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.grading.working import bare_sums, recalculated
from coevo_core.recipe.curriculum import Filter, Solve, Verify
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import DECAYING, SMALL_FIT, STARTER
from coevo_core.recipe.run import Run
from coevo_core.recipes.jobs.self_labelling import (
    DRAW,
    INSTRUCTED,
    SelfLabelling,
    SelfLabellingSettings,
    texts_drawn,
)
from coevo_core.records import Attempt, Decision, Question, Vote
from coevo_core.voting.vote import vote

COMPLETE, PARTIAL, UNCHECKED = 1.0, 0.3, 0.05  # the weights of a reply's vote
AT_ONCE = 2  # replies are drawn, between looks at the vote


class Ballot(NamedTuple):
    answer: str
    weight: float
    working: str


class Voting(Section):
    samples: Count = setting(8, "most replies to a problem", shown=True)
    temperature: Temperature = setting(0.8, "of the solver")
    calculator: bool = setting(True, "false is a plain majority vote, as a control", shown=True)


class Practice(Section):
    bare: bool = setting(False, "learn the sums without the words around them", shown=True)


class CheckedWorkingSettings(SelfLabellingSettings):
    task: Text | None = setting("maths", "the only one that it runs on", shown=True)
    given: Given = setting(Given(source="starter_problems"), "Your problems, with no answers.")
    solver: Role = setting(Role(max_tokens=1024), "The only role.")
    vote: Voting = setting(Voting(), "Replies are drawn until one answer is clearly ahead.")
    practice: Practice = setting(Practice(), "What the solver imitates.")


def totals(ballots: Sequence[Ballot]) -> list[tuple[str | None, float]]:
    """Ranks the answers by their weight. Two blanks follow, so that there is a runner-up."""
    weights = defaultdict[str, float](float)
    for ballot in ballots:
        weights[ballot.answer] += ballot.weight
    return [*sorted(weights.items(), key=lambda pair: -pair[1]), (None, 0), (None, 0)]


def lead(ballots: Sequence[Ballot]) -> float:
    (_, first), (_, second), *_ = totals(ballots)
    return first - second


class CheckedWorking(SelfLabelling[CheckedWorkingSettings]):
    summary = "For word problems: SFT on its own working, checked and corrected by a calculator."
    description = (
        "The model works each given problem several times. A calculator corrects its sums, and "
        "working that uses just the problem's own numbers counts for most in a vote. The model "
        "learns the working behind the surest answers, which may still be wrong."
    )
    source = "ours, after arXiv 2210.11610"
    evidence = "beat its best free baseline on MAWPS by over 12 points, with three seeds"
    schema = CheckedWorkingSettings
    presets = {
        "smoke": {
            **STARTER,
            "draw": {"texts": 8},
            "vote": {"samples": 4},
            "train_solver": {**SMALL_FIT, "steps": 2, "examples": 4},
            "eval": {"datasets": ["word_problems"]},
        },
        "learn": {
            "solver": {"max_tokens": 80},
            "draw": {"texts": 480},
            "filter": {"share": 0.75},
            "practice": {"bare": True},  # among words, a small model learns little of the sums
            "train_solver": {**DECAYING, "steps": 50, "examples": 12},
            "eval": {"datasets": ["word_problems"]},
        },
        "paper": {**INSTRUCTED, "rounds": 2, "eval": {"datasets": ["gsm8k"], "validation": []}},
    }
    question_tokens = 512
    needs = ("pool", "arithmetic")
    phases = (
        DRAW,
        Solve(
            "solve",
            uses=["draw", "vote"],
            count=texts_drawn,
            replies=lambda s: s.vote.samples * 0.7,
        ),
        Verify("verify", uses=["vote"]),
        Filter("select"),
        Update("solver", "imitate", over="curriculum", uses=["attempts", "vote", "practice"]),
    )

    async def solve(self, run: Run, problem: Question) -> None:
        attempts: list[Attempt] = []
        most = 0 if self.is_too_long(run, problem) else self.settings.vote.samples
        while len(attempts) < most and lead(self._ballots(problem.text, attempts)) < COMPLETE:
            attempts += await run.attempt(problem, min(AT_ONCE, most - len(attempts)))

    def verify(self, run: Run, problem: Question, attempts: Sequence[Attempt]) -> Vote:
        """The agreement grows with the label's lead, and is a half for one complete working."""
        ballots = self._ballots(problem.text, attempts)
        (label, _), *_ = totals(ballots)
        ahead, counted = lead(ballots), vote(attempts, self.settings.vote.samples, same=str.__eq__)
        return replace(counted, label=label, agreement=ahead / (ahead + COMPLETE), tied=not ahead)

    def lesson(self, problem: Decision) -> str:
        """Returns the shortest of the soundest workings that lead to the label."""
        ballots = self._ballots(problem.text, self.attempts[problem.question_id])
        own = (one for one in ballots if one.answer == problem.label)
        best = min(own, key=lambda one: (-one.weight, len(one.working)))
        sums = self.settings.practice.bare and bare_sums(best.working)
        return f"{sums} {self.task.ideal_reply(best.answer)}" if sums else best.working

    def _ballots(self, problem: str, attempts: Sequence[Attempt]) -> list[Ballot]:
        """Equal answers all take the spelling of the first."""
        ballots: list[Ballot] = []
        for ballot in filter(None, (self._ballot(problem, one) for one in attempts)):
            same = (one.answer for one in ballots if self.task.same(ballot.answer, one.answer))
            ballots.append(ballot._replace(answer=next(same, ballot.answer)))
        return ballots

    def _ballot(self, problem: str, attempt: Attempt) -> Ballot | None:
        if self.settings.vote.calculator and (sound := recalculated(problem, attempt.text)):
            return Ballot(sound.answer, COMPLETE if sound.is_complete else PARTIAL, sound.text)
        is_whole = attempt.answer and not attempt.truncated
        return Ballot(attempt.answer or "", UNCHECKED, attempt.text) if is_whole else None
