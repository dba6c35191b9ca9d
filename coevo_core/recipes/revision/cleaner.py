"""CLEANER (arXiv 2601.15141): GRPO on replies from which the failed calls of Python are erased.

After an error the model tries again. If the new program is at least half like the old, it takes
that one's place under the old reasoning, and else the whole turn is replaced. The reward is 1 or 0,
where the paper has -1 and a penalty for length. The test erases nothing, and shows both ways.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from coevo_core.config.fields import Count, Section, Share, setting
from coevo_core.config.parts import ToolUse
from coevo_core.config.training import Training
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_UPDATE, OnPool, PoolSettings, presets
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.sandbox.runner import Program
from coevo_core.scheduler import gather
from coevo_core.task.code import execute
from coevo_core.task.maths import tool_prompt
from coevo_core.tools import FENCE, PAUSE, Tool, python_tool

ALIKE, OPENING = 0.5, f"{FENCE}python\n"
Parts = list[tuple[str, bool]]  # each text of a reply, with whether the model wrote it


class Erasing(Section):
    share: Share = setting(1.0, "of the replies that have their failures erased", shown=True)
    retries: Count = setting(3, "after which an error stays")


class CleanerSettings(PoolSettings):
    tools: ToolUse = setting(ToolUse(), "The solver's calls within one reply.")
    erase: Erasing = setting(Erasing(), "What becomes of a call that fails.")
    train_solver: Training = setting(
        Training(batches=100, prompts=128, samples=16, learning_rate=2e-6, clip_high=0.28, kl=0),
        "GRPO on the edited replies.",
    )


def program_in(turn: str) -> str | None:
    _, opened, rest = turn.rpartition(OPENING)
    return rest.partition(FENCE)[0] if opened and PAUSE in rest else None


def repaired(old: str, new: str) -> str:
    """Takes a turn whose call failed and the next turn, and gives the one that replaces both."""
    if SequenceMatcher(None, program_in(old) or "", program_in(new) or "").ratio() < ALIKE:
        return new
    return old[: old.rindex(OPENING)] + new[new.rindex(OPENING) :]


class Cleaner(OnPool[CleanerSettings]):
    summary = "It solves with Python, and trains on replies from which its failed calls are erased."
    description = (
        "When a program of the model fails, the model sees the error and writes another. It then "
        "trains as if it had written the working one at once."
    )
    source = "arXiv 2601.15141"
    evidence = ON_A_TOY
    schema = CleanerSettings
    presets = presets(
        {
            "tools": {"turns": 1, "result_tokens": 24},
            "erase": {"retries": 1},
            "train_solver": QUICK_UPDATE,
        },
        {"rounds": 1, "model": {"name": "Qwen/Qwen3-4B-Instruct-2507"}},
    )
    also_needs = ("working", "sandbox")
    roles = {"solver": Trained(turns=3)}
    phases = (
        Update("solver", "practise", "pool", per="item", replies=lambda s: s.train_solver.samples),
    )

    def tools(self) -> Sequence[Tool]:
        return [python_tool(self.settings.sandbox)]

    def solver_prompt(self, question: str) -> Prompt:
        return tool_prompt(self.task.style, question, self.offered)

    async def others(self, run: Run, prompt: Prompt, reply: Reply) -> Mapping[str, Reply]:
        return {"with its failed calls erased": await self._erased(run, prompt)}

    async def practise(self, run: Run, question: PoolEntry) -> None:
        prompt, own = self.solver_prompt(question.text), self.settings
        replies = await gather(
            self._erased(run, prompt)
            if run.rng.random() < own.erase.share
            else run.solver.reply(prompt)
            for _ in range(own.train_solver.samples)
        )
        question = self.labelled_by(question, replies)
        for reply in replies:
            run.reward(reply, await self.task.check(question, reply))

    async def _erased(self, run: Run, prompt: Prompt) -> Reply:
        """The trainer takes its own log-probabilities, since the sampler's had another context."""
        plain = replace(prompt, system=prompt.turns()[0][1], toolbox=None)
        parts, retries, calls = Parts(), self.settings.erase.retries, self.settings.tools.turns
        while True:
            turn, last = await self._turn(run, plain, parts)
            if not (calls and program_in(turn)) or last.ended:
                break
            output, failed = await self._output(run, turn)
            for _ in range(retries if failed else 0):
                new, _ = await self._turn(run, plain, [*parts, (turn, True), (output, False)])
                if program_in(new):
                    output, failed = await self._output(run, turn := repaired(turn, new))
                if not (failed and program_in(new)):
                    break
            parts, calls = [*parts, (turn, True), (output, False)], calls - 1
            retries *= not failed
        whole = run.solver.spliced(prompt, [*parts, (turn, True)], last.truncated)
        return replace(whole, tool_calls=len(parts) // 2)

    async def _turn(self, run: Run, prompt: Prompt, parts: Parts) -> tuple[str, Reply]:
        """Returns the new text, of which there is none once the reply has used up its tokens."""
        text, written = "".join(text for text, _ in parts), "".join(t for t, own in parts if own)
        if len(run.solver.prompter.encode_text(written)) >= self.settings.solver.max_tokens:
            return "", Reply(()).cut_off()
        reply = await run.solver.reply(prompt.begun(text, (PAUSE,)))
        return reply.text.removeprefix(text), reply

    async def _output(self, run: Run, turn: str) -> tuple[str, bool]:
        (ran,) = await execute(self.settings.sandbox, [Program(program_in(turn) or "")])
        result = run.solver.result_block(ran.output + (ran.error or ""), self.offered.result_tokens)
        return result, bool(ran.error)
