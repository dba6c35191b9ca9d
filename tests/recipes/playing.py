"""Plays one round of a scenario in memory and without training."""

from collections import Counter
from functools import cache
from typing import NamedTuple

from helpers import make_models
from scripted import KeyedSampler

from coevo_core import scheduler
from coevo_core.config.schema import Prompts
from coevo_core.config.validation import merge
from coevo_core.corpus.library import Library
from coevo_core.prompting import Prompter
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipe.phases import Update, phases_of, role_of
from coevo_core.recipe.run import Run, finished
from coevo_core.recipe.traits import roles_among
from coevo_core.recipes.catalog import RECIPES, configure, preset_values
from coevo_core.records import Count, Passage
from coevo_core.sampling.policy import Policy
from coevo_core.training.influence import Influence, Moments


class Round(NamedTuple):
    """What a round leaves. `rollouts` has a list for each role with weights that train.

    `replies` counts those that each role's weights wrote.
    """

    rollouts: dict
    decisions: list
    pool: list
    counts: dict
    recipe: object
    replies: Counter

    @property
    def reasons(self):
        return Counter(decision.reason for decision in self.decisions)


def play(scenario, model, seed=None, only=None, held_out=()):
    """Plays all phases, or `only` some. A `seed` changes every draw, and shuffles the script."""
    counts = [Count(0, *pair) for pair in scenario.counts.items()]
    rows = {"pool": scenario.pool, "counts": counts, "held_out": held_out}
    recipe = in_memory(recipe_of(scenario, model), scenario.round, **rows)
    tables, rollouts, script = recipe.tables, {}, scenario.script
    passages = [Passage(0, f"p{n}", f"{n}.txt", text) for n, text in enumerate(scenario.passages)]
    tables.library = Library(passages)
    replies = Counter()
    for phase in (one for one in phases_of(recipe) if one.name in (only or [one.name])):
        trained, more = phase.role if isinstance(phase, Update) else None, {}
        if trained == "challenger" and "gradients" in recipe.needs:
            solver = make_models(model, method="full", device="cpu").trainee
            temperature = recipe.training(trained).temperature
            more["influence"] = Influence(solver, Moments({}, 0), temperature)
        roles = policies(recipe, model, script, scenario.drawn, seed)
        made = play_phase(recipe, phase.name, roles, seed or 0, **more)
        rollouts |= {trained: made} if trained else {}
        replies.update(role for role, _ in roles["solver"].sampler.served.elements())
        tables.ledger.drawn.clear()
        if trained == "challenger":
            script = scenario.later_script
            if "counts" not in phase.keeps and phase != phases_of(recipe)[-1]:
                tables.ledger.tables["counts"] = dict(scenario.counts)
    decisions = tables.ledger.rows("curriculum")
    return Round(rollouts, decisions, tables.pool, tables.counts, recipe, replies)


def call(recipe, method, *arguments, roles=None):
    """Calls one method of a recipe as an episode, and returns its result."""

    async def episode():
        run = Run(recipe, roles or {})
        result = await finished(getattr(recipe, method)(run, *arguments))
        run.commit()
        return result

    return scheduler.run(episode())


def select(recipe, questions, votes):
    """Returns the decisions of the recipe's filter."""
    call(recipe, "select", questions, votes)
    return recipe.tables.ledger.rows("curriculum")


def policies(recipe, model, script, drawn=None, seed=None):
    lenders = {name: role_of(recipe.roles[name]) for name in roles_among(recipe, recipe.roles)}
    borrowing, prompter = [*filter(lenders.get, lenders)], prompter_of(model)
    sampler = KeyedSampler(prompter, script, borrowing, drawn, seed)
    return {
        role: Policy(role, recipe.settings_of(role), "w", sampler, prompter, lender)
        for role, lender in lenders.items()
    }


def recipe_of(scenario, model):
    """It has the paper's settings with the scenario's changes, and `model` as any embedder."""
    values = merge(preset_values(scenario.recipe, "paper"), scenario.changes)
    own, defaults = {"compute": {"device": "cpu"}}, RECIPES[scenario.recipe].schema()
    if hasattr(defaults, "embeddings"):
        own["embeddings"] = {"model": str(model)}
    if hasattr(defaults, "generate") and defaults.generate.questions is None:
        own["generate"] = {"questions": values["train_solver"]["prompts"]}
    return configure(merge(merge(values, own), scenario.changes))


@cache
def prompter_of(model):
    prompter = Prompter(str(model), None, Prompts())
    prompter.context = None  # the papers' prompts outgrow the tiny model's
    return prompter
