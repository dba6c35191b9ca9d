"""ReMiT (arXiv 2602.03075): it reads plain text, and a model tuned by RL says which tokens matter.

    weight = clip(2 sigmoid(gap - the passage's mean gap), 0.8, 1.2)

The gap is the teacher's log-probability less the solver's, and the loss is the weighted
cross-entropy. We inferred the factor 2, because equal models must give ordinary training.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.fields import Section, Share, Text, setting
from coevo_core.config.roles import Role, Teacher
from coevo_core.config.training import OneRollout
from coevo_core.corpus.facts import title_of
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SHORT, SMALL_UPDATE
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.distillation.distil import SMALL_TEACHER
from coevo_core.recipes.knowledge.passages import ON_CLOZE
from coevo_core.records import Passage
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward


class Rewards(Section):
    clip: Share = setting(0.2, "of a token's weight about 1; 0 is plain training", shown=True)


class ReMiTSettings(CorpusSettings):
    task: Text | None = setting("documents", "it runs on no other", shown=True)
    solver: Role = setting(Role(max_tokens=512), "The model that reads.")
    teacher: Teacher = setting(Teacher(), "Its descendant after RL, with the same tokenizer.")
    reward: Rewards = setting(Rewards(), "How much the teacher has a say.")
    train_solver: OneRollout = setting(
        OneRollout(batches=500, prompts=32, prompts_per_update=None, kl=0, schedule="linear"),
        "One step for each batch of passages, which makes it weighted cross-entropy.",
    )


def token_weights(gaps: Sequence[float], clip: float) -> list[float]:
    mean = fmean(gaps)
    return [1 + min(max(math.tanh((gap - mean) / 2), -clip), clip) for gap in gaps]


class ReMiT(Recipe[ReMiTSettings]):
    summary = "It reads your documents, and attends most to the tokens that a tuned model favours."
    description = (
        "The model learns to predict plain text. A second model, which has been trained further, "
        "says which words matter, and those count a little more."
    )
    source = "arXiv 2602.03075"
    evidence = ON_A_TOY
    schema = ReMiTSettings
    presets = {
        "smoke": {
            "solver": SHORT,
            "teacher": SMALL_TEACHER,
            "train_solver": {**SMALL_UPDATE, "prompts": 4, "temperature": 1.0},
            **ON_CLOZE,
        },
        "paper": {
            "rounds": 1,
            "model": {"name": "Qwen/Qwen3-1.7B-Base"},
            "teacher": {"model": "Qwen/Qwen3-1.7B"},
            "eval": {**ON_CLOZE["eval"], "validation": []},
        },
    }
    question_tokens = 400
    needs = ("passages", "teacher_scores")
    roles = {"solver": Trained(), "teacher": Frozen()}
    phases = (Update("solver", "read", "passages", replies=lambda _: 0),)

    async def read(self, run: Run, passage: Passage) -> None:
        text = run.solver.prompter.clip(passage.text, self.settings.solver.max_tokens)
        reading = run.solver.document(title_of(passage), text)
        own, theirs = await gather(one.rescore(reading) for one in (run.solver, run.teacher))
        gaps = [one - other for one, other in zip(theirs, own, strict=True)]
        weights = token_weights(gaps, self.settings.reward.clip)
        run.reward(reading, Reward(fmean(own), {"gap": fmean(gaps)}, by_token=weights))
