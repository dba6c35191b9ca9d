"""Plays one round of a scenario without training. Only this file knows how recipes are driven."""

from functools import cache
from typing import NamedTuple

from helpers import make_models
from scripted import KeyedSampler

from coevo_core.config.schema import Prompts
from coevo_core.config.validation import merge
from coevo_core.corpus.library import Library
from coevo_core.play.notes import Notes
from coevo_core.play.one_policy import TakingTurns
from coevo_core.play.scene import Scene
from coevo_core.play.two_models import TwoModels
from coevo_core.prompting import Prompter
from coevo_core.recipes.catalog import RECIPES, configure, preset_values
from coevo_core.records import Passage, Question
from coevo_core.sampling.policy import Policy
from coevo_core.training.influence import Influence, Moments


class Round(NamedTuple):
    """What a round leaves. `rollouts` has a list for each role with weights that train."""

    rollouts: dict
    decisions: list
    pool: list
    counts: dict


def play(scenario, model, seed=None):
    """A `seed` changes every random draw, and shuffles the script."""
    settings, rng_seed = settings_of(scenario, model), seed or 0
    passages = [Passage(0, f"p{n}", f"{n}.txt", text) for n, text in enumerate(scenario.passages)]

    def stage(script):
        """As in a run, each stage starts from what the last round left."""
        notes = Notes(list(scenario.pool), dict(scenario.counts))
        recipe = RECIPES[scenario.recipe](
            settings, scenario.round, lambda: notes, lambda _: Library(passages)
        )
        prompter = prompter_of(model)
        borrowing = [role for role in recipe.roles if role not in recipe.trained]
        borrowing += ["judge"] * (scenario.recipe == "tool_r0")
        sampler = KeyedSampler(prompter, script, borrowing, scenario.drawn, seed)
        lenders = dict.fromkeys(script) | dict.fromkeys(borrowing, "solver")
        return recipe, {
            role: Policy(role, getattr(settings, role), "w", sampler, prompter, lender)
            for role, lender in lenders.items()
        }

    first, before = stage(scenario.script)
    recipe, after = stage(scenario.later_script)
    notes, rollouts = recipe.notes, {}
    if isinstance(recipe, TwoModels):
        pair = before["challenger"], before["solver"]
        rollouts["challenger"] = first.challenger_episodes(*pair, rng_seed)
        notes.counts, notes.decisions = first.notes.counts, _curriculum(recipe, after, rng_seed)
        kept = [decision for decision in notes.decisions if decision.kept]
        assert len(kept) == settings.train_solver.prompts, "the batch must be all that is kept"
        rollouts["solver"] = recipe.solver_episodes(after["solver"], kept, rng_seed)
        return Round(rollouts, notes.decisions, notes.pool, notes.counts)
    if isinstance(recipe, TakingTurns):
        influence = None
        if recipe.reads_gradients:
            solver = make_models(model, method="full", device="cpu").trainee
            influence = Influence(solver, Moments({}, 0), settings.train_challenger.temperature)
        scene = Scene(first, before, rng_seed, "challenger", influence=influence)
        rollouts["challenger"] = first.challenge(scene)
    rollouts["solver"] = recipe.play(Scene(recipe, after, rng_seed))
    if "distil" in recipe.stages:
        rollouts["challenger"] = recipe.lessons(after["challenger"], notes.pool)
    return Round(rollouts, notes.decisions, notes.pool, notes.counts)


def _curriculum(recipe, policies, seed):
    numbers = range(recipe.settings.generate.questions)
    questions = recipe.write_questions(policies["challenger"], numbers, seed)
    questions += [
        Question(recipe.round, f"g{n}", task.text, task.label, None, "", "", "given")
        for n, task in enumerate(recipe.given_to_solver(seed))
    ]
    votes, usable = {}, [question for question in questions if not question.problem]
    if "solve" in recipe.stages:
        attempts = zip(usable, recipe.attempt(policies["solver"], usable, seed), strict=True)
        votes = {question.question_id: recipe.verify(question, own) for question, own in attempts}
    decisions = recipe.select(questions, votes)
    return decisions + recipe.remember([one for one in decisions if one.kept], seed)


def settings_of(scenario, model):
    """Returns the paper's settings with the scenario's changes, and `model` as any embedder."""
    values = merge(preset_values(scenario.recipe, "paper"), scenario.changes)
    own = {"compute": {"device": "cpu"}}
    if "embeddings" in RECIPES[scenario.recipe].schema.model_fields:
        own["embeddings"] = {"model": str(model)}
    return configure(merge(values, own)).settings


@cache
def prompter_of(model):
    prompter = Prompter(str(model), None, Prompts())
    prompter.context = None  # the papers' prompts outgrow the tiny model's
    return prompter
