"""The rewards for short replies, alone and added to other recipes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from recipes.families import answered, one_item, played, read, recipe_of, rewards
from recipes.scenarios.parts import boxed
from tiny import END_OF_TURN

from coevo_core.config.training import Training
from coevo_core.recipes.brevity import self_braking
from coevo_core.recipes.brevity.dr_saf import sparing_the_right
from coevo_core.recipes.brevity.self_braking import BRAKE, Braking
from coevo_core.training import length_rewards

SHORT, LONG = "\\boxed{7}", "Well, " * 9 + "\\boxed{7}"


def test_asrr_has_its_check_value():
    right, lengths = [True] * 7 + [False], [500, 1524, *[600] * 5, 9]
    assert 1 + length_rewards.asrr(right, lengths, 0.75, 0.5, 2048)[1] == pytest.approx(0.875)
    assert length_rewards.asrr(right, lengths, 1.0, 0.5, 2048) == [0] * 8


def test_dr_saf_has_its_check_values():
    terms = length_rewards.dr_saf([True] * 4, [100, 200, 300, 400])
    paid = [1 + tag + term for tag, term in zip((0.03, 0.01, 0.03, 0), terms, strict=True)]
    assert paid == pytest.approx([1.08, 1.06, 1.03, 1])
    assert sparing_the_right(paid) == pytest.approx([2.286, 1.714, 0.857, 0], abs=1e-3)
    assert length_rewards.dr_saf([False] * 3, [1, 2, 3]) == [0, 0.05, 0.05]


def test_effort_control_has_its_check_values():
    def paid(is_smooth):
        return [
            1 + one for one in length_rewards.effort([True] * 3, [100, 200, 300], 0.75, is_smooth)
        ]

    assert paid(False) == [1, 0, 0]
    assert paid(True) == pytest.approx([0.9241, 0.0759, 0.0006], abs=1e-4)


@given(
    st.sampled_from(["asrr", "dr_saf", "effort"]),
    st.floats(0, 1),
    st.lists(st.tuples(st.booleans(), st.integers(0, 999)), min_size=1),
)
def test_no_length_reward_puts_a_wrong_reply_above_a_right_one(kind, threshold, group):
    settings, (right, lengths) = (
        Training(shorten=kind, shorten_from=threshold),
        zip(*group, strict=True),
    )
    terms = length_rewards.length_terms(settings, 999, right, lengths)
    paid = [(is_right + term, is_right) for is_right, term in zip(right, terms, strict=True)]
    wrong = [value for value, is_right in paid if not is_right]
    assert all(value >= max(wrong, default=0) for value, is_right in paid if is_right)


@pytest.mark.parametrize("kind", ["asrr", "dr_saf", "effort"])
@pytest.mark.parametrize("name", ["asrr", "ttrl", "cory"])
def test_one_setting_makes_any_recipe_prefer_the_shorter_right_reply(random_model, name, kind):
    script = dict.fromkeys(("solver", "solver_2"), (("", [LONG, SHORT]),))
    script["solver"] = [*script["solver"]]
    for shorten in (None, kind):
        recipe = recipe_of(name, label=None, train_solver={**one_item(2), "shorten": shorten})
        ahead = [
            one.reply.text for one in played(recipe, random_model, script) if one.advantage > 0
        ]
        assert ahead == [SHORT] * bool(shorten)


def test_dr_saf_pays_for_the_true_tag(random_model):
    recipe = recipe_of("dr_saf", train_solver={**one_item(3), "shorten": None})
    script = [("", [f"[Easy] {SHORT}", f"[Hard] {SHORT}", *boxed(1)])]
    assert rewards(played(recipe, random_model, {"solver": script})) == [1.01, 1.03, 0]


def test_effort_control_states_the_fraction_that_it_pays_for(random_model):
    recipe, script = recipe_of("effort_control", train_solver=one_item(2)), [("", [LONG, SHORT])]
    long, short = played(recipe, random_model, {"solver": script})
    assert f"{short.reward.parts['effort']:.0%} effort" in read(recipe, random_model, short)[0]
    assert short.advantage > 0 > long.advantage
    _, others = answered(recipe, random_model, {"solver": [("20% effort", [SHORT]), ("", [LONG])]})
    assert [one.text for one in others.values()] == [SHORT, LONG, LONG, LONG]


def test_self_braking_has_its_check_values():
    steps = ["wait " * (n == 0) + "go " * (5 - (n == 0)) for n in range(10)]
    assert self_braking.overthinking(steps, 6) == pytest.approx(0.362)
    assert self_braking.braked(["go "] * 10, [6], Braking()) == (8, 9)
    assert self_braking.braked(["go "] * 10, [3, 5, 8], Braking(cut="exact")) == (5, 6)


@pytest.mark.parametrize("ending", [SHORT, f"</think>{SHORT}"])
def test_self_braking_cuts_a_reply_that_runs_on_and_masks_a_part(random_model, ending):
    steps = [f"Step {letter}{' is 7' * (letter == 'f')}, not 17.\n\n" for letter in "abcdefghij"]
    recipe = recipe_of("self_braking", train_solver={"steps": 1, "examples": 1})
    (lesson,) = played(recipe, random_model, {"solver": [("", ["".join(steps) + ending])]})
    trained = read(recipe, random_model, lesson)[1]
    assert trained.startswith("".join(steps[:8]) + BRAKE) and trained.endswith(ending + END_OF_TURN)
    assert steps[8] in lesson.reply.text and steps[9] not in lesson.reply.text
    (whole,) = played(
        recipe, random_model, {"solver": [("", [text := "".join(steps[:6]) + ending])]}
    )
    assert whole.reply.text == text
