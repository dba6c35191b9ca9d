"""Plays a round as a plain script would, with coevo's prompts and rewards and no tracking."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from coevo_core import scheduler
from coevo_core.data.held_out import load_held_out
from coevo_core.errors import RunError
from coevo_core.evaluation.eval_sets import eval_sets
from coevo_core.models.loading import LanguageModel
from coevo_core.prompting import Prompt, Prompter
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipe.run import Run
from coevo_core.recipes.questions.r_zero import RZero
from coevo_core.records import Decision
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import Completion, Request, Sampler
from coevo_core.sampling.reply import Reply
from flows.bench import stock
from flows.bench.workloads import Trial

STAGES = ("generate", "solve", "verify", "filter")


class _Scripted(RZero):
    def challenger_prompt(self) -> Prompt:
        return stock.in_one_go(super().challenger_prompt())


@dataclass(frozen=True, eq=False)
class _Written:
    """Stands in for a sampler, with the texts that TRL's own sampling has written."""

    prompter: Prompter
    texts: Iterator[str]

    def sample(self, role: str, requests: Sequence[Request], *_: object) -> list[list[Completion]]:
        ending = [self.prompter.end_of_reply]
        tokens = (self.prompter.encode_text(next(self.texts)) + ending for _ in requests)
        return [[Completion(own, [], truncated=False)] for own in tokens]


def play(trial: Trial) -> None:
    recipe = in_memory(_Scripted(trial.recipe.settings))
    voter = stock.policy(trial, "solver", stock.base_model(trial))
    sets = eval_sets(recipe, load_held_out(recipe.settings.eval))
    for eval_set in sets:
        eval_set.evaluate({"solver": voter})

    roles = {"challenger": _train_challenger(trial, recipe, voter), "solver": voter}
    *_, decisions = (play_phase(recipe, name, roles) for name in STAGES)
    # Labelled questions that were dropped make up any shortfall, so the step keeps its size.
    labelled = [decision for decision in decisions if decision.label]
    if not labelled:
        raise RunError("the plain script's solver answered none of its challenger's questions")
    solver = _train_solver(trial, recipe, sorted(labelled, key=lambda one: not one.kept))
    for eval_set in sets:
        eval_set.evaluate({"solver": stock.policy(trial, "solver", solver)})


def _train_challenger(trial: Trial, recipe: RZero, voter: Policy) -> Policy:
    model, prompt = stock.trainee(trial), recipe.challenger_prompt()
    challenger = stock.policy(trial, "challenger", model)

    def reward(completions: list[str], **_: object) -> list[float]:
        written = _Written(trial.prompter, iter(completions))
        writer = replace(challenger, sampler=cast(Sampler, written))
        run = Run(recipe, {"challenger": writer, "solver": voter})
        rewards = scheduler.run(run.each(recipe.challenge, [prompt], len(completions)))
        return [reward.value for reward in rewards]

    settings = recipe.settings.train_challenger
    stock.trainer(trial, "challenger", model, settings, [prompt], reward).train()
    model.save_pretrained("challenger")
    return challenger


def _train_solver(trial: Trial, recipe: RZero, tasks: list[Decision]) -> LanguageModel:
    def reward(completions: list[str], row: list[int], **_: object) -> list[float]:
        answers = (recipe.task.read(Reply((), text=text)) for text in completions)
        return [recipe.solver_reward(a, tasks[n]).value for a, n in zip(answers, row, strict=True)]

    model, prompts = stock.trainee(trial), [recipe.solver_prompt(task.text) for task in tasks]
    stock.trainer(trial, "solver", model, recipe.settings.train_solver, prompts, reward).train()
    model.save_pretrained("solver")
    return model
