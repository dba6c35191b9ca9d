"""INFUSER (arXiv 2606.09052): a challenger earns by how its questions' gradients help on a target.

challenger  the cosine between AdamW's step on the question and the gradient on the target set
solver      1 for the challenger's answer

The challenger trains by DuGRPO, and the solver by Dr. GRPO. The target set never trains the solver.
"""

from dataclasses import replace
from statistics import fmean

from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.curriculum import Measuring
from coevo_core.config.fields import Count, GroupSize, Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.training import Training
from coevo_core.data.items import CHOOSE
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.curriculum import Filter, Verify, by_checker
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SMALL_UPDATE
from coevo_core.recipe.run import Run, Written
from coevo_core.recipes.documents import ahead
from coevo_core.recipes.documents.reading import READING, FromDocuments
from coevo_core.records import ANSWER, TEXT, Passage
from coevo_core.task.base import Labelled
from coevo_core.task.documents import setter_prompt
from coevo_core.training.rollouts import Reward, Rollout, centred, damped, group_relative

UPDATE = Training(
    batches=5,
    prompts=128,
    samples=8,
    prompts_per_update=None,
    kl=0.0,
    clip_high=0.2,
    temperature=0.7,
)


class Rewards(Section):
    attempts: GroupSize = setting(8, "solver replies behind a question's gradient", shown=True)
    targets: Count = setting(800, "given questions behind each batch's wanted gradient", shown=True)


class InfuserSettings(ahead.AheadSettings, CorpusSettings):
    given: Given = setting(Given(source="almanac_questions", limit=800), "The labelled target set.")
    reward: Rewards = setting(Rewards(), "How influence is measured.")
    train_challenger: Training = setting(
        UPDATE.model_copy(update={"learning_rate": 4e-6}), "DuGRPO; its prompts are passages."
    )
    train_solver: Training = setting(
        UPDATE.model_copy(update={"learning_rate": 2e-6, "prompts": 1024}), "Dr. GRPO."
    )
    solve: Measuring = setting(Measuring(), "It changes no decision.")


class Infuser(FromDocuments[InfuserSettings]):
    summary = "Questions from your documents earn by how their gradient helps on a labelled set."
    description = (
        "One copy of the model, the challenger, writes questions from the documents, and is "
        "rewarded when practising them would help on a target set whose true answers are known. A "
        "second copy, the solver, is rewarded for giving the challenger's answers."
    )
    source = "arXiv 2606.09052"
    evidence = ON_A_TOY
    schema = InfuserSettings
    supervision = "a labelled target set steers the challenger"
    presets = {
        "smoke": {
            **READING,
            "challenger": {"max_tokens": 56, "passage_tokens": 128},
            "reward": {"attempts": 6, "targets": 16},
            "generate": {"questions": 64},
            "train_challenger": {**SMALL_UPDATE, "prompts": 3, "samples": 4},
            "train_solver": {**SMALL_UPDATE, "prompts": 4, "samples": 8},
        },
        "paper": {"rounds": 20, "model": {"name": "Qwen/Qwen3-8B-Base"}},
    }
    needs = ("passages", "checker", "labels", "gradients")
    given_kinds = (ANSWER, TEXT)
    phases = (
        Update("challenger", "steer", rule_for=damped, replies=lambda s: 1 + s.reward.attempts),
        ahead.generate("write", over="passages"),
        ahead.solve(),
        Verify(by_checker),
        Filter(),
        Update("solver", "practise", over="curriculum", uses=["solver"], rule=centred),
    )

    def challenger_prompt(self, passage: str) -> Prompt:
        return setter_prompt(self.task.style, passage, choices="always")

    async def write(self, run: Run, passage: Passage) -> Written:
        prompt = self.challenger_prompt(self.passage(run, passage))
        question = await run.ask("challenger", prompt, passage, needs_answer=True)
        is_open = not (question.problem or question.text.endswith(CHOOSE))
        return replace(question, problem="too_few_choices") if is_open else question

    async def steer(self, run: Run) -> None:
        train, targets = self.settings.train_challenger, self.settings.reward.targets
        tried = await run.each(self.rollouts, run.draw("pool", min(targets, len(self.tables.pool))))
        wanted = run.influence.gradient([rollout for own in tried for rollout in own])

        async def challenge(run: Run, passage: Passage) -> None:
            if (question := await self.write(run, passage)).problem:
                return run.reward(question, Reward.of(question, 0.0))
            own = await self.rollouts(run, question)
            score = run.influence.score(run.influence.gradient(own), wanted)
            reward = Reward.of(question, score, success=fmean(one.reward.value for one in own))
            run.reward(question, replace(reward, problem=None if wanted else "no_target_gradient"))

        await run.each(challenge, run.draw("passages", train.prompts), train.samples)

    async def rollouts(self, run: Run, question: Labelled) -> list[Rollout]:
        """Returns what the solver would train on, if it were to practise that question."""
        attempts, _ = await self.tried(run, question, self.settings.reward.attempts)
        rewards = [self.mark(attempt, question.label) for attempt in attempts]
        return group_relative([[attempt.raw for attempt in attempts]], rewards, centred)
