"""What holds for all recipes on scripted replies, beyond their records."""

from dataclasses import replace
from itertools import groupby

import pytest
from helpers import make_models, needs_bwrap
from recipes.playing import play, policies
from recipes.scenarios import SCENARIOS, documents, judged, questions, r_zero, rubrics
from scripted import assert_first_gain_on_last

from coevo_core.config.training import Imitation
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipes.catalog import RECIPES

ONE_EACH = {name: name for name in RECIPES if name in SCENARIOS} | {"seif": "seif_hard"}
LEAKS = {
    "r_zero": r_zero.SPLIT,
    "ttcs": questions.BUS,
    "opensir": questions.BUS,
    "mae": judged.HARD,
    "sage": judged.HARD,
    "spice": documents.BIGGEST,
    "dr_zero": documents.WALTZ,
    "darc": documents.WALTZ,
    "scope": rubrics.CASTING,
}


def extremes(rollouts):
    """Returns the best and the worst rollout of each role's most varied group."""
    ranked = sorted(rollouts, key=lambda one: (one.role, one.group, -one.advantage))
    groups = [[*own] for _, own in groupby(ranked, key=lambda one: (one.role, one.group))]
    groups.sort(key=lambda own: own[0].advantage - own[-1].advantage)
    return {own[0].role: [own[0], own[-1]] for own in groups}.values()


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[needs_bwrap] * SCENARIOS[n].runs_code) for n in ONE_EACH.values()],
)
def test_the_better_rollout_of_each_role_gains_probability(random_model, name):
    played = play(SCENARIOS[name], random_model)
    for role, rollouts in played.rollouts.items():
        if type(played.recipe.training(role)) is Imitation:  # it compares nothing within a group
            rollouts = [replace(rollout, group=0) for rollout in rollouts]
        assert rollouts
        for pair in extremes(rollouts):
            models = make_models(random_model, method="lora")
            assert_first_gain_on_last(models, played.recipe.training(role), pair)


@pytest.mark.parametrize("name", LEAKS)
def test_a_copy_of_a_held_out_question_is_never_attempted_or_kept(random_model, name):
    played = play(SCENARIOS[name], random_model, held_out=[LEAKS[name]])
    copies = [decision for decision in played.decisions if decision.text == LEAKS[name]]
    assert {decision.reason for decision in copies} == {"held_out"}
    assert LEAKS[name] not in [entry.text for entry in played.pool]
    rows = played.recipe.tables.ledger.rows("attempts")
    rows += [one.reward for one in played.rollouts["solver"] if one.role == "solver"]
    assert not {row.question_id for row in rows} & {copy.question_id for copy in copies}


@pytest.mark.parametrize("name", ["r_zero", "ttcs", "dr_zero", "darc", "scope"])
def test_the_filter_drops_a_question_that_was_held_out_after_it_was_written(random_model, name):
    played = play(scenario := SCENARIOS[name], random_model)
    leak, tables = next(one.text for one in played.decisions if one.kept), played.recipe.tables
    recipe = in_memory(
        played.recipe, questions=tables.questions, votes=tables.votes, held_out=[leak]
    )
    decisions = play_phase(recipe, "filter", policies(recipe, random_model, scenario.script))
    assert {decision.reason for decision in decisions if decision.text == leak} == {"held_out"}
