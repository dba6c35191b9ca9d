"""On-policy distillation (arXiv 2306.13649): a teacher scores each token that the solver writes.

A token's advantage is the teacher's log-probability less the solver's. That estimates the paper's
reverse KL from the sampled token alone. The first rounds may imitate the teacher's own replies.
"""

from typing import Any

from coevo_core.config.fields import Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role, Teacher
from coevo_core.config.schema import Settings
from coevo_core.config.training import Imitation, OneRollout
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import DECAYING, SHORT, SMALL_UPDATE, STARTER
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.distillation.gaps import gap_reward
from coevo_core.recipes.on_pool import QUICK_FIT
from coevo_core.records import PoolEntry

SMALL_TEACHER = {"model": "HuggingFaceTB/SmolLM2-360M-Instruct", **SHORT}


class Practice(Section):
    sft_rounds: int = setting(0, "that first imitate the teacher's replies", shown=True, ge=0)


class DistilSettings(Settings):
    given: Given = setting(Given(source="math_train"), "The questions. No answers are needed.")
    solver: Role = setting(Role(max_tokens=2048), "The student.")
    teacher: Teacher = setting(Teacher(max_tokens=2048), "A model with the same tokenizer.")
    practice: Practice = setting(Practice(), "Whose replies it learns from.")
    train_solver: OneRollout = setting(
        OneRollout(batches=150, prompts=64, prompts_per_update=None, kl=0, learning_rate=1e-5),
        "A policy gradient on the teacher's scores.",
    )
    train_solver_sft: Imitation = setting(
        Imitation(steps=200, examples=32, learning_rate=1e-5), "SFT on the teacher's replies."
    )


class Distil(Recipe[DistilSettings]):
    summary = "A small model learns from a larger one, which scores every token of its replies."
    description = (
        "The model answers each question, and a larger model says how likely it finds each word of "
        "that answer. The model is moved toward the words that the larger one likes better."
    )
    source = "arXiv 2306.13649"
    evidence = "closed over half of a 135M model's gap to its teacher on MAWPS, with three seeds"
    schema = DistilSettings
    presets = {
        "smoke": {
            **STARTER,
            "teacher": SMALL_TEACHER,
            "train_solver": {**SMALL_UPDATE, "prompts": 8},
            "train_solver_sft": QUICK_FIT,
        },
        "learn": {
            "rounds": 2,
            "model": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct"},
            "given": {"source": "starter_problems"},
            "solver": {"max_tokens": 80},
            "teacher": {**SMALL_TEACHER, "max_tokens": 80},
            "practice": {"sft_rounds": 1},
            "train_solver_sft": {**DECAYING, "steps": 70, "examples": 12, "temperature": 0.3},
            "train_solver": {**DECAYING, "learning_rate": 1e-4, "batches": 8, "prompts": 24},
            "compute": {"sample_batch": 128},
        },
        "paper": {
            "rounds": 1,
            "model": {"name": "Qwen/Qwen3-0.6B"},
            "teacher": {"model": "Qwen/Qwen3-4B"},
        },
    }
    needs = ("pool", "teacher_scores")
    roles = {"solver": Trained(), "teacher": Frozen()}
    phases = (Update("solver", "practise", "pool", uses=["practice", "train_solver_sft"]),)

    @property
    def supervision(self) -> str:
        return "taught by a larger model"

    def training(self, role: str) -> Any:
        return self.settings.train_solver_sft if self._imitates else super().training(role)

    async def practise(self, run: Run, question: PoolEntry) -> None:
        prompt = self.solver_prompt(question.text)
        instructed = prompt.instructed(self.settings.solver.instruction)
        if not self._imitates:
            reply = await run.solver.reply(prompt)
            run.reward(reply, gap_reward(await run.teacher.score(instructed, reply), reply))
        elif not (reply := await run.teacher.reply(instructed)).truncated:
            run.reward(run.solver.force(prompt, reply.text), 1.0)

    @property
    def _imitates(self) -> bool:
        return bool(self.round <= self.settings.practice.sft_rounds)
