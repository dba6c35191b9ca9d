"""Self-training for `classify`: SFT on the surest of the model's own calibrated labels.

The model weighs every label for each text, and `propagated` settles all the texts' labels together.
As in class-balanced self-training (arXiv 1810.07911), the surest texts of each label train. No
label gets more than an even part, so that a common one cannot drown the others.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from coevo_core.config.fields import Text, setting
from coevo_core.config.roles import Role
from coevo_core.recipe.phases import Map
from coevo_core.recipe.presets import DECAYING
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.jobs.self_labelling import (
    DRAW,
    INSTRUCTED,
    LEARN,
    LEARNING,
    NO_SETS,
    SelfLabelling,
    SelfLabellingSettings,
    Tally,
    texts_drawn,
)
from coevo_core.records import Question, Vote
from coevo_core.task.classify import Classify


@dataclass(frozen=True)
class LabelOdds(Row):
    """It has the log-probability of each label as the reply to a text."""

    question_id: str
    logprobs: dict[str, float]


class CalibratedLabelsSettings(SelfLabellingSettings):
    task: Text | None = setting("classify", "the only one that it runs on", shown=True)
    solver: Role = setting(Role(max_tokens=32), "The only role.")


class CalibratedLabels(SelfLabelling[CalibratedLabelsSettings]):
    summary = "For classify: SFT on the surest of its own calibrated labels."
    description = (
        "The model weighs every label for each text, and its habit of favouring some labels is "
        "taken out. Texts that are spelled alike then correct each other's labels. The model "
        "learns to give the labels that are surest, which may still be wrong."
    )
    source = "arXiv 2309.17249, 1810.07911"
    evidence = "beat its best free baseline on three label sets on a CPU, with three seeds each"
    schema = CalibratedLabelsSettings
    presets = {
        "smoke": {
            "draw": {"texts": 24},
            "train_solver": {"steps": 2, "examples": 4, "learning_rate": 3e-4, "warmup_steps": 0},
            "eval": NO_SETS,
        },
        "learn": {
            **LEARN,
            "draw": {"texts": 1500},
            "filter": {"share": 0.9},
            "train_solver": {**DECAYING, "steps": 90, "examples": 16},
            "eval": NO_SETS,
        },
        "paper": {**INSTRUCTED, "eval": NO_SETS},
    }
    needs = ("pool", "classes")
    task: Classify
    phases = (
        DRAW,
        Map(
            "weigh",
            over="texts",
            record=LabelOdds,
            uses=["draw", "questions"],
            count=texts_drawn,
            replies=lambda _: 2,
        ),
        Tally("verify"),
        *LEARNING,
    )

    @property
    def supervision(self) -> str:
        shown = len(self.task.shown)
        return f"{shown} labelled examples in its prompt" if shown else super().supervision

    async def weigh(self, run: Run, text: Question) -> list[LabelOdds]:
        if self.is_too_long(run, text):
            return []
        logprobs = await self.task.weigh(run.solver, self.solver_prompt(text.text))
        return [LabelOdds(text.question_id, logprobs)]

    def verify(self, run: Run) -> list[Vote]:
        from coevo_core.voting.propagation import propagated

        rows, votes = self.tables.weigh, []
        texts = {one.question_id: one.text for one in self.tables.questions}
        settled = propagated([texts[row.question_id] for row in rows], [r.logprobs for r in rows])
        for row, chances in zip(rows, settled, strict=True):
            label = max(chances, key=chances.__getitem__)
            votes.append(Vote(self.round, row.question_id, label, chances[label], 0, 0, False, 0))
        return votes

    def surest(self, votes: Sequence[Vote]) -> list[Vote]:
        by_label, share = defaultdict(list), self.settings.filter.share
        for vote in votes:
            by_label[vote.label].append(vote)
        even = len(votes) / len(self.task.labels)
        return [
            vote for own in by_label.values() for vote in own[: ceil(share * min(len(own), even))]
        ]
