"""SMART (arXiv 2410.16128): it picks a strategy, and learns a later success as a first attempt.

The strategies are steps, sub-questions and a program, and a reply's first line names one. With no
labels, each strategy answers once, and two must agree. The layouts and the vote are ours.
"""

from typing import Literal

from coevo_core.config.fields import Section, setting
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_FIT, ImitatingSettings, OnPool, presets
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.code import block
from coevo_core.task.maths import EXAMPLES, PROGRAMS, with_printed_answer
from coevo_core.training.rollouts import Reward

Strategy = Literal["steps", "parts", "program"]
SYSTEM = (
    "Start with a line that names your strategy: `steps` to reason step by step, `parts` to answer "
    "smaller questions first, or `program` to write Python that prints the answer. End the first "
    "two with the answer in \\boxed{}."
)
_PARTS = "What do the pens cost? 4 * 3 = 12. What is left of 20? 20 - 12 = 8."
_SHOWN = (
    (EXAMPLES[0][1], f"steps\n{EXAMPLES[0][2]} The answer is \\boxed{{{EXAMPLES[0][3]}}}."),
    (EXAMPLES[1][1], f"parts\n{_PARTS} The answer is \\boxed{{{EXAMPLES[1][3]}}}."),
    (EXAMPLES[3][1], f"program\n{block(PROGRAMS[3])}"),
)


class Practice(Section):
    strategies: list[Strategy] = setting(
        ["steps", "parts", "program"], "that it may train on", shown=True, min_length=1
    )


class SmartSettings(ImitatingSettings):
    practice: Practice = setting(Practice(), "With one strategy, it is the control.")


class Smart(OnPool[SmartSettings]):
    summary = "It learns which strategy suits a question: steps, smaller questions or a program."
    description = (
        "The model picks a way to solve each question. If that fails it tries the others, and it "
        "learns the first way that works as if it had picked that one at once."
    )
    source = "arXiv 2410.16128"
    evidence = ON_A_TOY
    schema = SmartSettings
    presets = presets(
        {"train_solver": QUICK_FIT},
        {"model": {"name": "Qwen/Qwen2-7B"}, "given": {"source": "gsm8k_train"}},
    )
    also_needs = ("reasoning", "sandbox")
    phases = (Update("solver", "practise", "pool", uses=["practice"], replies=lambda _: 3),)

    def solver_prompt(self, question: str) -> Prompt:
        return Prompt(SYSTEM, question, _SHOWN)

    async def answer(self, run: Run, prompt: Prompt) -> Reply:
        return await self._carried_out(await run.solver.reply(prompt))

    async def practise(self, run: Run, question: PoolEntry) -> None:
        prompt, names = self.solver_prompt(question.text), self.settings.practice.strategies
        (first,) = run.rng.choices(names, await run.solver.choose(prompt, names))
        order = sorted(names, key=lambda name: (name != first, run.rng.random()))
        order *= 1 if len(order) > 1 else 3
        replies = await gather(run.solver.reply(prompt.begun(f"{name}\n")) for name in order)
        results = await gather(map(self._carried_out, replies))
        question = self.labelled_by(question, results)
        checks = await gather(self.task.check(question, one) for one in results)
        right = [number for number, check in enumerate(checks) if check.is_right]
        if len(right) > self.votes:
            lesson = Reward(1.0, {"attempt": right[0] + 1}, label=question.label)
            run.reward(run.solver.force(prompt, replies[right[0]].text), lesson)

    async def _carried_out(self, reply: Reply) -> Reply:
        is_program = reply.text.startswith("program")
        return await with_printed_answer(self.task, reply) if is_program else reply
