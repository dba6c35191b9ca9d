"""Routing among experts and evolving merges have their check values, on scripted replies."""

import pytest
from recipes.families import answered, played, recipe_of, saying
from recipes.playing import policies
from recipes.scenarios.parts import boxed

from coevo_core.recipe.in_memory import play_phase
from coevo_core.recipe.phases import phases_of
from coevo_core.recipes.combining import acdc, self_moe


def test_self_moe_sends_a_question_to_the_expert_of_its_domain(random_model):
    assert self_moe.top_gate([2, 1, 0, 0]) == (0, pytest.approx(0.6103, abs=1e-4))
    texts = ["Sum it", "Why is the sky so blue?"]
    recipe = recipe_of("self_moe", texts, embeddings={"model": str(random_model)})
    play_phase(recipe, "route", policies(recipe, random_model, {"solver": []}))
    script = saying(solver=0, expert_1=1, expert_2=2)
    for expert, (question,) in recipe.domains.items():
        reply, others = answered(recipe, random_model, script, question.text)
        assert [one.role for one in (reply, *others.values())] == [expert, "solver"]


def test_acdc_has_its_check_value():
    results = [[digit == "1" for digit in row] for row in ("1110", "1001", "1000")]
    assert acdc.novelty(results[1], results) == pytest.approx(33.33, abs=0.01)


def test_acdc_keeps_the_fittest_and_then_the_most_novel(random_model):
    def solving(*names):
        return [*((f"Task {name}", boxed(7)) for name in names), ("", boxed(None))]

    script = {"expert_1": solving(*"abc"), "expert_2": solving("a"), "child_1": solving(*"ab")}
    script |= {"member_1": solving(), "member_2": solving(*"ad")}
    script["solver"] = [("", ["<question>What is the harder sum of nine?</question>"])]
    own = {"archive": {"size": 2}, "prompts": {"style": "paper"}}
    recipe = recipe_of("acdc", [f"Task {name}" for name in "abcd"], None, **own)
    played(recipe, random_model, script, "trial")
    merges = {one.role: one.parents(recipe) for one in phases_of(recipe) if hasattr(one, "of")}
    assert sorted(name for name, _ in merges.pop("child_1")) == recipe.experts
    heirs = {"solver": "expert_1", "member_1": "expert_1", "member_2": "member_2"}
    assert merges == {role: [(heir, 1.0)] for role, heir in heirs.items()}
    assert [one.text for one in recipe.tables.pool[4:]] == ["What is the harder sum of nine?"]
