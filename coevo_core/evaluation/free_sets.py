"""Asks the untrained model in other ways that need no training and no labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from coevo_core import scheduler
from coevo_core.config.training import Decoding
from coevo_core.evaluation.eval_sets import EvalSet
from coevo_core.evaluation.prompts import eval_prompt
from coevo_core.prompting import Prompt, Prompter, prompt_tokens
from coevo_core.recipe.base import Recipe, Way
from coevo_core.recipe.run import Run
from coevo_core.records import Eval, HeldOut
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.classify import Classify
from coevo_core.voting.calibration import calibrated

Scores = dict[str, dict[str, float]]  # of each label, by a text's id


def restyled(recipe: Recipe[Any]) -> Recipe[Any]:
    """Returns the recipe with the other `prompts.style`."""
    own = recipe.settings.prompts
    prompts = own.model_copy(update={"style": "paper" if own.style == "examples" else "examples"})
    other = type(recipe)(
        recipe.settings.model_copy(update={"prompts": prompts}), recipe.round, recipe.tables
    )
    other.needs = recipe.needs
    return other


@dataclass(frozen=True, kw_only=True)
class Prompted(EvalSet):
    """It takes its prompts from `asking`. The run's own recipe still grades the replies."""

    asking: Recipe[Any]

    def prompt(self, item: HeldOut) -> Prompt:
        return eval_prompt(self.asking, item)

    def _warn_of_long(self, prompter: Prompter) -> None:
        """A prompt that does not fit only makes this way lose."""


@dataclass(frozen=True, kw_only=True)
class InAWay(EvalSet):
    """It is answered in one of the recipe's other `ways`."""

    way: Way

    def prompt(self, item: HeldOut) -> Prompt:
        return self.way.prompt(item.question)

    async def answer(self, run: Run, item: HeldOut) -> Reply:
        prompt, answer = self.prompt(item), self.way.answer
        return await (answer(run, prompt) if answer else run.solver.reply(prompt))


@dataclass(frozen=True, kw_only=True)
class Choosing(Prompted):
    """It answers with one of the task's labels, which it picks by their probabilities.

    Calibration reads all the set's texts together. Sets that share `logprobs` weigh a text once.
    """

    is_calibrated: bool
    logprobs: Scores
    _scores: Scores = field(default_factory=dict)

    is_divisible = False

    def evaluate(self, roles: Mapping[str, Policy], decoding: Decoding | None = None) -> list[Eval]:
        solver, task = roles["solver"], cast(Classify, self.recipe.task)
        items = [item for item in self.items if self._fits(solver, item)]
        new = [item for item in items if item.item_id not in self.logprobs]
        weighed = scheduler.run(gather(task.weigh(solver, self.prompt(item)) for item in new))
        self.logprobs.update(zip((item.item_id for item in new), weighed, strict=True))
        rows: Sequence[dict[str, float]] = [self.logprobs[item.item_id] for item in items]
        if self.is_calibrated:
            rows = [{name: _log(p) for name, p in row.items()} for row in calibrated(rows)]
        scores = dict(zip((item.item_id for item in items), rows, strict=True))
        return EvalSet.evaluate(replace(self, _scores=scores), roles, decoding)

    async def answer(self, run: Run, item: HeldOut) -> Reply:
        scores = self._scores.get(item.item_id, {})
        label = max(scores, key=scores.__getitem__, default="")
        if scores and not run.solver.greedy:
            gaps = np.array([*scores.values()]) - scores[label]
            (label,) = run.rng.choices([*scores], [*np.exp(gaps / run.solver.decoding.temperature)])
        return run.solver.force(self.prompt(item), label)

    def _fits(self, solver: Policy, item: HeldOut) -> bool:
        own, context = solver.settings, solver.prompter.context
        length = prompt_tokens(self.prompt(item).instructed(own.instruction), solver.prompter)
        return not context or length + own.max_tokens <= context


def _log(chance: float) -> float:
    return float(np.log(chance)) if chance else -np.inf
