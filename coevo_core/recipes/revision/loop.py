"""The loop of revision: draft, hear a critique, and try again until that is content."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from coevo_core.config.fields import Section, setting
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Way
from coevo_core.recipe.roles import Source, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import OnPool, PoolSettings, redrawn
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import Reward

REVIEW = "There may be a mistake in that. Check it, and give your whole answer again."
REPAIR = "Correct that, and give your whole answer again."
LONGEST_FAULT = 160  # tokens
REDRAWN = "drawing again, at the same cost"


class Revising(Section):
    attempts: int = setting(2, "at a test question, at most", shown=True, ge=2, le=25)
    feedback: bool = setting(False, "say what a check with no label finds wrong", shown=True)
    always: bool = setting(True, "revise even where that check finds nothing")


class RevisionSettings(PoolSettings):
    revise: Revising = setting(Revising(), "How it tries again, in training and in the test.")


class Critique(NamedTuple):
    """The model reads the `message`, and with none its attempt stands. It took those `replies`."""

    message: str
    replies: Sequence[Reply] = ()


S = TypeVar("S", bound=RevisionSettings)


def attempts_in(reply: Reply) -> list[Reply]:
    """Lists the attempts that led to a reply, the first one first."""
    before = [one for one in reply.earlier if one.role == reply.role]
    return [*(attempts_in(before[0]) if before else ()), reply]


class Revision(OnPool[S]):
    """A relative replaces `critique`, and has an episode that pays for what `revised` gives."""

    roles: Mapping[str, Source] = {"solver": Trained(turns=2)}

    async def critique(self, run: Run, prompt: Prompt, attempt: Reply) -> Critique:
        """It never sees a label, so the model meets the same in training as in the test."""
        own = self.settings.revise
        if own.feedback and (fault := await self.task.inspect(prompt.user, attempt)):
            return Critique(f"{run.solver.prompter.clip(fault, LONGEST_FAULT)}\n{REPAIR}")
        return Critique(REVIEW * own.always)

    async def revised(
        self, run: Run, question: PoolEntry, draft: Reply, count: int = 1, message: str = ""
    ) -> list[tuple[Reply, Reward]]:
        """Draws revisions with their checks, or none if the critique lets the draft stand."""
        prompt = self.solver_prompt(question.text)
        if not (message := message or (await self.critique(run, prompt, draft)).message):
            return []
        replies = await run.solver.replies(prompt.followed(draft.text, message), count)
        return [(one, await self.task.check(question, one)) for one in replies]

    async def answer(self, run: Run, prompt: Prompt) -> Reply:
        reply = await run.solver.reply(prompt)
        for _ in range(self.settings.revise.attempts - 1):
            message, spent = await self.critique(run, prompt, reply)
            if not message:
                return reply.after(*spent)
            revision = await run.solver.reply(prompt.followed(reply.text, message))
            reply = revision.after(reply, *spent)
        return reply

    async def others(self, run: Run, prompt: Prompt, reply: Reply) -> Mapping[str, Reply]:
        """An answer that stopped early counts as each of its later attempts."""
        attempts, most = attempts_in(reply), self.settings.revise.attempts
        first = replace(attempts[0], earlier=())
        earlier = [first, *attempts[1:], *[reply] * most][: most - 1]
        named = {f"attempt {number}": one for number, one in enumerate(earlier, 1)}
        return named | {REDRAWN: await redrawn(run, prompt, first, reply.cost)}

    def ways(self) -> Sequence[Way]:
        async def afresh(run: Run, prompt: Prompt) -> Reply:
            first = await run.solver.reply(prompt)
            return await redrawn(run, prompt, first, self.settings.revise.attempts * first.cost)

        prompt = self.solver_prompt
        return [Way("a single attempt", prompt), Way("the best of fresh attempts", prompt, afresh)]
