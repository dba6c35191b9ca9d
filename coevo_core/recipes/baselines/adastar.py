"""AdaSTaR: SFT on the model's own correct solutions to labelled questions.

Questions are visited longest unseen first, then hardest first. Only the first m * rate^2 of the m
visited ones move back in that line, so a weak model meets the same ones again.
"""

from dataclasses import replace

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Imitation
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SMALL_FIT, STARTER
from coevo_core.recipe.run import Run
from coevo_core.records import PoolEntry


class Practice(Section):
    growth: float = setting(1.2, "of train_solver.steps, each round", shown=True, ge=1, le=10)
    tries: Count = setting(2, "at a question, until one is right", shown=True)
    hint: bool = setting(False, "show the answer after a failure")


class AdaSTaRSettings(Settings):
    given: Given = setting(Given(source="gsm8k_train"), "The questions, with their answers.")
    solver: Role = setting(Role(max_tokens=1024), "The only role.")
    practice: Practice = setting(Practice(), "It solves until every step has fresh examples.")
    train_solver: Imitation = setting(  # type: ignore[assignment]
        Imitation(steps=40, examples=8, learning_rate=1e-5), "SFT on the correct solutions."
    )


def moved_back(visited: int, solved: int) -> int:
    return round(visited * (solved / visited) ** 2)


class AdaSTaR(Recipe[AdaSTaRSettings]):
    summary = "A labelled baseline: SFT on its own correct solutions, with adaptive sampling."
    description = (
        "The model tries questions whose true answers are known, and learns to imitate those of "
        "its own solutions that reach them."
    )
    source = "github.com/reiss-koh/AdaSTaR"
    evidence = ON_A_TOY
    schema = AdaSTaRSettings
    presets = {
        "smoke": {**STARTER, "train_solver": {**SMALL_FIT, "steps": 2, "examples": 3}},
        "paper": {"rounds": 20},
    }
    needs = ("checker", "labels")
    phases = (Update("solver", "visit", uses=["practice"], replies=lambda s: s.practice.tries),)

    def training(self, role: str) -> Imitation:
        train = self.settings.train_solver
        steps = train.steps * self.settings.practice.growth ** max(self.round - 1, 0)
        return train.model_copy(update={"steps": int(round(steps, 6))})

    async def visit(self, run: Run) -> None:
        line, train = self.tables.pool, self.training("solver")
        run.rng.shuffle(line)
        line.sort(key=lambda entry: (entry.visited, entry.success))
        successes: list[float] = []
        # A wave of what the quota lacks cannot pass it, so this equals a visit one by one.
        quota = train.steps * train.examples
        while wave := line[len(successes) :][: quota - sum(map(bool, successes))]:
            successes += await run.each(self.practise, wave)
        for place in range(moved_back(len(successes), sum(map(bool, successes)))):
            line[place] = replace(line[place], visited=self.round, success=successes[place])

    async def practise(self, run: Run, question: PoolEntry) -> float:
        """Tries until a reply is right, and returns the share of its tries that were."""
        plain, own = run.solver.force(self.solver_prompt(question.text), ""), self.settings.practice
        for turn in range(own.tries):
            hint = f"\n(The answer is {question.label}.)" if turn and own.hint else ""
            reply = await run.solver.reply(self.solver_prompt(question.text + hint))
            check = await self.task.check(question, reply)
            is_right = float(check.value == 1)
            run.reward(replace(reply, prompt=plain.prompt), replace(check, value=is_right))
            if is_right:
                return 1 / (turn + 1)
        return 0.0
