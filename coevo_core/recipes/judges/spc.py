"""SPC (arXiv 2504.19162): a generator plants a mistake in a right solution, and a critic finds it.

Both first imitate mistakes that a rule plants. After that the winner of each game earns 1 and the
loser -1. A mistake counts only if the frozen solver then fails, and else the generator loses.

The paper starts from PRM800K's step labels, and trains offline with SFT mixed in.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from statistics import fmean
from typing import Any

from coevo_core.config.fields import Count, GroupSize, Section, Temperature, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Decoding, Imitation, OneRollout, Training
from coevo_core.grading.thinking import after_thinking
from coevo_core.hashing import digest
from coevo_core.judging.steps import step_claim, steps_in, with_mistake
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.base import ON_A_TOY, Way
from coevo_core.recipe.phases import Map, Update, for_role
from coevo_core.recipe.presets import DECAYING
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.judges.critics import BRIEF, CriticSettings, WithCritic, agreeing
from coevo_core.recipes.on_pool import QUICK_FIT, QUICK_UPDATE, chosen, commonest, presets
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward, as_weights

PLANT = "Rewrite the last step with one mistake that is hard to see. Write only that step."
SURE = 0.75  # the least success from a sound step, for its mistake to count
SINGLE, VOTE = "a single reply", "a vote among the samples"
_GAME = OneRollout(
    batches=50, prompts=64, prompts_per_update=None, learning_rate=2e-6, kl=0, clip_high=0.2
)


class Practice(Section):
    questions: Count = setting(2000, "that the solver works in each round", shown=True)
    temperature: Temperature = setting(0.8, "of those solutions")
    planted: int = setting(1, "first rounds, in which a rule plants the mistakes", shown=True, ge=0)
    finishes: Count = setting(8, "from a step, to tell whether it is a mistake")


class Choosing(Section):
    samples: GroupSize = setting(8, "that the critic reads, for a test question", shown=True)
    weighted: bool = setting(True, "its trust weighs a vote; false takes its favourite")


class SpcSettings(CriticSettings):
    generator: Role = setting(Role(max_tokens=512), "It plants a mistake in one step.")
    practice: Practice = setting(Practice(), "Where the steps and their mistakes come from.")
    choose: Choosing = setting(Choosing(), "How the critic chooses an answer.")
    train_generator: Imitation = setting(Imitation(), "SFT on the rule's mistakes.")
    train_critic: Imitation = setting(Imitation(), "SFT on the true verdicts.")
    train_solver: Section = setting(Section(), "It does not train.")  # type: ignore[assignment]
    train_game: OneRollout = setting(_GAME, "A policy gradient for each, in the later rounds.")


@dataclass(frozen=True)
class Solution(Row):
    """The solver wrote it, and its answer is the `label`."""

    question_id: str
    text: str
    label: str | None
    work: str


class Spc(WithCritic[SpcSettings]):
    summary = "A critic learns to find planted mistakes, and then picks among a solver's replies."
    description = (
        "One copy of the model plants a mistake in a step of a right solution, and another learns "
        "to tell it from the sound step. The model that answers never changes. It writes several "
        "solutions, and the critic chooses among them."
    )
    source = "arXiv 2504.19162"
    evidence = ON_A_TOY
    schema = SpcSettings
    presets = presets(
        {
            **BRIEF,
            "generator": {"max_tokens": 24},
            "practice": {"questions": 8, "finishes": 2},
            "choose": {"samples": 2},
            "train_generator": QUICK_FIT,
            "train_critic": QUICK_FIT,
            "train_game": {**QUICK_UPDATE, "samples": 1},
        },
        {"rounds": 3, "eval": {"samples": 0}, "model": {"name": "Qwen/Qwen2.5-7B-Instruct"}},
        learn={
            **BRIEF,
            "model": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct"},
            "solver": {"max_tokens": 64},
            "generator": {"max_tokens": 48},
            "vote": {"samples": 4},
            "practice": {"questions": 700},
            "train_generator": {**DECAYING, "steps": 6, "examples": 8},
            "train_critic": {**DECAYING, "learning_rate": 5e-4, "steps": 100, "examples": 12},
            "eval": {"datasets": ["word_problems"], "samples": 0},
        },
    )
    also_needs = ("reasoning",)
    roles = {"solver": Frozen(), "generator": Trained(), "critic": Trained()}
    answer_uses = ("critic", "choose")
    phases = (
        Map(
            "solutions",
            "pool",
            record=Solution,
            uses=["solver", "practice.questions", "practice.temperature"],
            count=lambda s: s.practice.questions,
            replies=lambda s: s.vote.samples,
            decoding=lambda s: Decoding(s.practice.temperature),
        ),
        *(
            Update(
                role,
                for_role(role, "practise"),
                "solutions",
                uses=["practice", "train_game"],
                rule=as_weights,
            )
            for role in ("generator", "critic")
        ),
    )

    def training(self, role: str) -> Any:
        is_game = role != "solver" and self.round > self.settings.practice.planted
        return self.settings.train_game if is_game else super().training(role)

    def generator_prompt(self, question: str, work: str, step: str = "") -> Prompt:
        ends = ("\n",) if self.task.style == "examples" else ()
        return Prompt(PLANT, f"{question}\n\n{work}\nLast step: {step}", form=(Blank(ends=ends),))

    async def solutions(self, run: Run, question: PoolEntry) -> list[Solution]:
        """With no given answer, at least half of the replies must share theirs."""
        prompt = self.solver_prompt(question.text)
        replies = await run.solver.replies(prompt, self.settings.vote.samples)
        question = self.labelled_by(question, replies)
        checks = await gather(self.task.check(question, one) for one in replies)
        right = [*compress(replies, (check.is_right for check in checks))]
        if self.votes and 2 * len(right) < len(replies):
            return []
        works = dict.fromkeys(after_thinking(one.text) for one in right)
        return [Solution(question.question_id, question.text, question.label, one) for one in works]

    async def practise(self, role: str, run: Run, solution: Solution) -> None:
        """The critic meets the sound step as often as the planted one."""
        steps = steps_in(solution.work)
        planted = [(n, with_mistake(step, run.rng)) for n, step in enumerate(steps)]
        place, mistake = run.rng.choice([one for one in planted if one[1]] or planted)
        before, sound = steps[:place], steps[place]
        prompt = self.generator_prompt(solution.text, "".join(before), sound.strip())
        if isinstance(self.training(role), Training):
            await self._play(run, solution, before, sound, await run.generator.reply(prompt))
        elif mistake and role == "generator":
            run.reward(run.generator.force(prompt, mistake.strip()), 1.0)
        elif mistake:
            for step in (sound, mistake):
                claim = step_claim(solution.question_id, solution.text, [*before, step])
                run.reward(await self.lesson(run, claim, step == sound), 1.0)

    async def _play(
        self, run: Run, solution: Solution, before: list[str], sound: str, planted: Reply
    ) -> None:
        mistake = planted.text.strip() + sound[len(sound.rstrip()) :]
        works = [[*before, step] for step in (sound, mistake)]
        if not (planted.text.strip() and await self._is_fatal(run, solution, *works)):
            return run.reward(planted, Reward(-1.0, problem="harmless_mistake"))
        claims = (step_claim(solution.question_id, solution.text, work) for work in works)
        verdicts = await gather(run.critic.reply(self.asking(claim)) for claim in claims)
        checks = [*map(agreeing, verdicts, (True, False))]
        for verdict, check in zip(verdicts, checks, strict=True):
            run.reward(verdict, replace(check, value=2 * check.value - 1))
        run.reward(planted, 1 - 2 * checks[1].value)

    async def _is_fatal(self, run: Run, solution: Solution, *works: list[str]) -> bool:
        async def success(work: list[str]) -> float:
            prompt = self.solver_prompt(solution.text).begun("".join(work).rstrip(" "))
            replies = await run.solver.replies(prompt, self.settings.practice.finishes)
            return fmean([(await self.task.check(solution, one)).is_right for one in replies])

        return not await success(works[1]) and await success(works[0]) >= SURE

    async def answer(self, run: Run, prompt: Prompt) -> Reply:
        samples = await self._samples(run, prompt)
        trusts, answers = (
            await self.trusts(run, prompt.user, samples),
            [*map(self.task.read, samples)],
        )

        def weight(own: str | None) -> float:
            alike = (own and other and self.task.same(own, other) for other in answers)
            return sum(trust for trust, is_same in zip(trusts, alike, strict=True) if is_same)

        weights = [*map(weight, answers)] if self.settings.choose.weighted else trusts
        best = max(range(len(samples)), key=lambda n: (weights[n], trusts[n]))
        return samples[best].after(*samples[:best], *samples[best + 1 :])

    async def others(self, run: Run, prompt: Prompt, reply: Reply) -> Mapping[str, Reply]:
        """The samples are shuffled, so that the critic has no say in a tied vote."""
        samples = sorted(
            [*reply.earlier, replace(reply, earlier=())], key=lambda one: digest(one.text)
        )
        return {
            SINGLE: await run.solver.reply(prompt),
            VOTE: chosen(commonest(self, samples), samples),
        }

    def ways(self) -> Sequence[Way]:
        async def by_vote(run: Run, prompt: Prompt) -> Reply:
            return chosen(commonest(self, samples := await self._samples(run, prompt)), samples)

        return [Way(SINGLE, self.solver_prompt), Way(VOTE, self.solver_prompt, by_vote)]

    async def _samples(self, run: Run, prompt: Prompt) -> list[Reply]:
        return await run.solver.replies(prompt, self.settings.choose.samples)
