"""StepORLM (arXiv 2509.22558): a solution ends in a program, and a critic marks each of its steps.

The sandbox runs the program, with SciPy's solvers at hand. In a pair, the only right solution wins
with the weight 1. Otherwise the higher share of sound steps wins, by that difference. The critic
then imitates its own verdicts, where they agree with the run.

It rests on the abstract and on summaries. The paper starts from a teacher's solutions.
"""

from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from coevo_core.config.fields import setting
from coevo_core.config.training import Imitation, Preference
from coevo_core.judging.ratings import MIDDLE
from coevo_core.judging.rulings import Claim
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.judges.critics import BRIEF, CriticSettings, WithCritic
from coevo_core.recipes.on_pool import QUICK_FIT, Labelling, presets
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.code import block
from coevo_core.task.maths import EXAMPLES, PROGRAMS, with_printed_answer
from coevo_core.training.rollouts import Reward

SYSTEM = (
    "Model the problem in steps: its unknowns, its objective and its constraints. End with a "
    "Python program that prints only the answer. It may use NumPy, SymPy and SciPy's `optimize`."
)
_SHOWN = tuple((one[1], block(code)) for one, code in zip(EXAMPLES, PROGRAMS, strict=True))


class StepOrlmSettings(CriticSettings):
    vote: Labelling = setting(Labelling(samples=4), "What counts as the right answer.")
    train_solver: Preference = setting(  # type: ignore[assignment]
        Preference(steps=100, examples=32), "DPO, with a weight for each pair."
    )
    train_critic: Imitation = setting(Imitation(examples=32), "SFT on its own true verdicts.")


class Marked(NamedTuple):
    reply: Reply
    is_right: bool
    verdicts: list[tuple[Claim, bool]]

    @property
    def share(self) -> float:
        return fmean([is_sound for _, is_sound in self.verdicts] or [0])


def _replies(settings: StepOrlmSettings) -> int:
    return 4 * settings.vote.samples


class StepOrlm(WithCritic[StepOrlmSettings]):
    summary = "For optimisation: it writes steps and a program, which a run and a critic check."
    description = (
        "The model works a problem in steps and ends with a program, which is run. It learns to "
        "prefer the solutions whose program is right, and then those with sounder steps. The "
        "critic of those steps learns from its own verdicts that the runs bear out."
    )
    source = "arXiv 2509.22558"
    evidence = ON_A_TOY
    schema = StepOrlmSettings
    presets = presets(
        {**BRIEF, "train_solver": QUICK_FIT, "train_critic": QUICK_FIT},
        {"model": {"name": "Qwen/Qwen3-8B"}},
    )
    also_needs = ("arithmetic", "sandbox")
    roles = {"solver": Trained(), "critic": Trained()}
    phases = (
        Update("solver", "prefer", "pool", replies=_replies),
        Update("critic", "imitate", "pool", replies=_replies),
    )

    def solver_prompt(self, question: str) -> Prompt:
        return Prompt(SYSTEM, question, _SHOWN if self.task.style == "examples" else ())

    async def answer(self, run: Run, prompt: Prompt) -> Reply:
        return await with_printed_answer(self.task, await run.solver.reply(prompt))

    async def prefer(self, run: Run, question: PoolEntry) -> None:
        for number, pair in enumerate(combinations(await self._marked(run, question), 2)):
            loser, winner = sorted(pair, key=lambda one: (one.is_right, one.share))
            if weight := float(winner.is_right > loser.is_right) or winner.share - loser.share:
                for one in (winner, loser):
                    reward = Reward(float(one is winner), {"sound": one.share}, weight=weight)
                    run.reward(one.reply, reward, (run.group, number))

    async def imitate(self, run: Run, question: PoolEntry) -> None:
        for one in await self._marked(run, question):
            for claim, is_sound in one.verdicts if one.is_right == (one.share == 1) else ():
                run.reward(await self.lesson(run, claim, is_sound), 1.0)

    async def _marked(self, run: Run, question: PoolEntry) -> list[Marked]:
        prompt = self.solver_prompt(question.text)
        replies = await run.solver.replies(prompt, self.settings.vote.samples)
        results = await gather(with_printed_answer(self.task, one) for one in replies)
        if not (question := self.labelled_by(question, results)).label:
            return []

        async def marked(reply: Reply, result: Reply) -> Marked:
            claims = self.step_claims(question.question_id, question.text, reply.text)
            chances = await gather(self.chance(run, claim) for claim in claims)
            verdicts = [(c, chance > MIDDLE) for c, chance in zip(claims, chances, strict=True)]
            check = await self.task.check(question, result)
            return Marked(reply, check.is_right, verdicts)

        return await gather(map(marked, replies, results))
