"""Yunjue Agent (arXiv 2601.18226): a library of Python tools grows from nothing, with no labels.

For each task a developer writes a tool if the library lacks one, and the solver writes a program.
A new tool stays private until a program that calls it has run, and is then published.

The paper has a manager and an integrator too, and a model that groups the tools.
"""

from collections.abc import Sequence

from coevo_core.config.fields import Count, Section, setting
from coevo_core.grading.code_blocks import read_program
from coevo_core.progress import log
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import (
    Entry,
)
from coevo_core.recipes.agents.frozen import (
    GivenFrozenSettings,
    Trial,
    WithoutWeights,
    evolving,
    presets,
)
from coevo_core.recipes.agents.functions import WithFunctions, called_in, functions_in, outline
from coevo_core.recipes.agents.loop import (
    Episode,
)
from coevo_core.records import PoolEntry
from coevo_core.training.rollouts import Reward

TRIES = 3
DEVELOP = (
    "If one of these functions serves the task, say only that. Otherwise write one general Python "
    "function with a docstring, in a code block, which takes the task's values as its arguments."
)


class Growing(Section):
    batches: Count = setting(10, "in a round; tools are published after each", shown=True)
    tasks: Count = setting(16, "in a batch", shown=True)


class YunjueSettings(GivenFrozenSettings):
    grow: Growing = setting(Growing(), "How the library grows.")


def convergence(entries: Sequence[Entry]) -> float:
    """Divides the tools written by their calls. It should fall from round to round."""
    return len(entries) / max(sum(one.uses for one in entries), 1)


class Yunjue(WithFunctions[YunjueSettings], WithoutWeights[YunjueSettings]):
    summary = "It grows a library of Python tools for a model that cannot train, with no labels."
    description = (
        "No weights change. For each question the model writes a general function if it lacks one, "
        "and then a program that calls it. Functions that run are kept for later questions."
    )
    source = "arXiv 2601.18226"
    evidence = ON_A_TOY
    schema = YunjueSettings
    presets = presets(
        {"grow": {"batches": 2, "tasks": 2}},
        {
            "grow": {"batches": 4, "tasks": 8},
            "solver": {"max_tokens": 512},
            "writer": {"max_tokens": 512},
        },
    )
    needs = ("pool", "arithmetic", "sandbox")
    phases = evolving(lambda own: 2 * own.grow.batches * own.grow.tasks)

    async def evolve(self, run: Run) -> list[Trial]:
        own, trials = self.settings.grow, []
        for _ in range(own.batches):
            questions = run.draw("pool", own.tasks)
            for question, one in zip(questions, await run.each(self._work, questions), strict=True):
                for function in (new for new in one.used if not new.entry_id and one.success):
                    self.publish(function, question)
                called = {entry.name for entry in one.used}
                trials.append(
                    Trial.of(one := one._replace(used=[e for e in self.store if e.name in called]))
                )
                self.credit([one])
            self.store.trim(self.settings.store.size)
        log.info(f"{convergence(self.store.rows):.2f} tools have been written for each call.")
        return trials

    async def _work(self, run: Run, question: PoolEntry) -> Episode:
        """It succeeds if its program prints an answer, right or wrong."""
        known = self.recall(question.text)
        asked = Prompt(DEVELOP, "\n".join([*map(outline, known), f"Task: {question.text}"]))
        for _ in range(TRIES):
            written = (await self.writer(run).reply(asked)).text
            tools = [*known, *functions_in(read_program(written) or "")[:1]]
            reply = await self.act(run, self.advised(self.task.prompt(question.text), tools))
            if has_run := (result := await self.carried_out(reply, tools)).text != reply.text:
                break
            asked = asked.followed(written, "A program with that gave no answer. Write it again.")
        reward = Reward(float(has_run), question_id=question.question_id)
        used = called_in(
            read_program(reply.text) or "", [*{one.name: one for one in tools}.values()]
        )
        return Episode(question.text, [written, result.text], [reply], reward, used)
