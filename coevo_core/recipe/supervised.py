"""The episodes that learn from a labelled question, one for each kind of update."""

from dataclasses import replace
from typing import Any

from coevo_core.config.training import Imitation, Preference, Training
from coevo_core.recipe.phases import Update
from coevo_core.recipe.run import Run
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import Reward, Rollout


async def by_check(run: Run, question: PoolEntry) -> None:
    reply = await run.solver.reply(run.recipe.solver_prompt(question.text))
    run.reward(reply, await run.recipe.task.check(question, reply))


async def by_imitation(run: Run, question: PoolEntry) -> None:
    if text := run.recipe.task.demonstration(question):
        run.reward(*_forced(run, question, text, 1.0))


async def by_preference(run: Run, question: PoolEntry) -> None:
    """With no rejected reply in its row, the solver's own stands in if it is not wholly right."""
    task = run.recipe.task
    await by_imitation(run, question)
    if text := task.rejected_reply(question.label or ""):
        return run.reward(*_forced(run, question, text, 0.0))
    reply = await run.solver.reply(run.recipe.solver_prompt(question.text))
    if (check := await task.check(question, reply)).value < 1:
        run.reward(reply, replace(check, value=0.0))


def labelled_rollouts(run: Run, beside: list[Rollout], seed: int) -> list[Rollout]:
    """Plays the labelled rows that join one of the solver's batches, in groups of their own."""
    settings: Any = run.recipe.training("solver")
    episodes = {Training: by_check, Preference: by_preference, Imitation: by_imitation}
    episode = next(one for kind, one in episodes.items() if isinstance(settings, kind))
    phase = Update("solver", episode, "labelled")
    count = max(round(phase.shape(run.recipe)[0] * run.recipe.settings.labelled.share), 1)
    first = 1 + max((one.group for one in beside), default=-1)
    played = replace(phase, count=lambda _: count).play(run, seed)
    return [replace(one, group=first + one.group) for one in played]


def _forced(run: Run, question: PoolEntry, text: str, value: float) -> tuple[Reply, Reward]:
    reply = run.solver.force(run.recipe.solver_prompt(question.text), text)
    context = run.solver.prompter.context
    is_too_long = context and len(reply.prompt + reply.tokens) > context
    return reply, Reward(value).unless("too_long" if is_too_long else None)
