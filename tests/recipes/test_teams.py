"""Teams have their methods' check values, on scripted replies."""

import pytest
from recipes.families import answered, one_item, played, read, recipe_of, saying
from recipes.scenarios.parts import boxed, score

from coevo_core.recipe.phases import phases_of
from coevo_core.recipes.teams.team import ALONE

DEBATE = saying(solver=7, solver_2=9, solver_3=9, critic=7, critic_2=7, critic_3=9)
CRITICS = {"team": {"critics": True}, "debate": {"questions": 1}}


def test_a_debate_has_its_check_values(random_model):
    recipe = recipe_of("multiagent_finetuning", **CRITICS)
    rows = played(recipe, random_model, DEBATE, "debate")
    assert {one.label for one in rows} == {"7"}
    kept = {one.speaker: one.changed for one in rows if one.kept}
    assert kept == {"solver": False, "critic": False, "critic_2": True}
    lessons = {name: played(recipe, random_model, DEBATE, f"train_{name}") for name in recipe.roles}
    assert {name for name in lessons if lessons[name]} == {"solver", "critic_2"}
    assert read(recipe, random_model, *lessons["critic_2"])[0].count("Another solver") == 2


def test_a_tie_teaches_nobody_and_shared_weights_learn_from_everybody(random_model):
    own = {"team": {"shared": True}, "debate": {"questions": 1}}
    recipe = recipe_of("multiagent_finetuning", **own)
    assert [phase.name for phase in phases_of(recipe)] == ["debate", "train_solver"]
    for answers, lessons in (((1, 2, 3), 0), ((1, 2, 1), 2)):
        played(recipe, random_model, {"solver": [("", boxed(*answers))]}, "debate")
        assert len(played(recipe, random_model, {"solver": []})) == lessons


@pytest.mark.parametrize(("critics", "answer"), [(True, "7"), (False, "9")])
def test_the_test_shows_each_member_and_one_with_the_whole_budget(random_model, critics, answer):
    recipe = recipe_of("multiagent_finetuning", team={"critics": critics})
    reply, others = answered(recipe, random_model, DEBATE)
    assert [recipe.task.read(one) for one in (reply, *others.values())] == [answer, *"7997"]
    assert reply.cost == others[ALONE].cost == len(recipe.roles) * others["member 2 alone"].cost


@pytest.mark.parametrize("batch", [0, 1])
def test_cory_has_its_check_values_in_either_place(random_model, batch):
    observer = [(r"wrote:\n(So|Or) \\boxed\{(7|1)", boxed(7)), ("wrote:", boxed(2))]
    rules = [*observer, ("", [*boxed(7), "Hm \\boxed{7}", *boxed(1, 2)])]
    recipe = recipe_of("cory", train_solver=one_item(4))
    for member in recipe.members:
        script = {"solver": rules, "solver_2": rules}
        rollouts = played(recipe, random_model, script, f"train_{member}", batch=batch)
        expected = [1.2247, 0, 0, -1.2247]
        assert [one.advantage for one in rollouts] == pytest.approx(expected, abs=1e-4)
        observes = "wrote:" in read(recipe, random_model, rollouts[0])[0]
        assert observes == (member != recipe.members[batch])


@pytest.mark.parametrize(("said", "paid"), [(3, (1, 0, 0)), (2, (0.5, 0.5, 0)), (1, (0, 1, 0))])
def test_comas_has_its_check_values(random_model, said, paid):
    rules = [("critique:", score(said)), ("faults", ["It is off."]), ("", boxed(7))]
    recipe = recipe_of("comas", prompts={"style": "paper"}, train_solver={"prompts": 12})
    rollouts = played(recipe, random_model, {"solver": rules, "solver_2": rules})
    expected = dict(zip((*boxed(7), "It is off.", *score(said)), paid, strict=True))
    assert {one.reply.text: one.reward.value for one in rollouts} == expected
    assert {(one.role, one.group) for one in rollouts} == {("solver", 0)}
