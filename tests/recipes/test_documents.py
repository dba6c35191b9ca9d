"""The recipes with a corpus or a frozen judge: check values, and play with scripted replies."""

from dataclasses import replace

import pytest
import torch
from pytest import approx
from recipes.playing import play, policies, prompter_of
from recipes.scenarios import SCENARIOS, rubrics
from recipes.scenarios.documents import (
    ALLOY,
    BIGGEST,
    CAPITAL,
    DARC,
    DR_ZERO,
    EASY,
    HARD,
    INFUSER,
    METALS,
    MIDDLING,
    MOON,
    OTHER_WORLDS,
    PLANETS,
    RIVERS,
    UNKNOWN,
    WALTZ,
    WORLDS,
    reading,
)
from recipes.scenarios.parts import NONSENSE, THINK, UNFINISHED, asking, batch, boxed, given, on
from scripted import paper

from coevo_core.judging.rulings import Ruling
from coevo_core.recipe.in_memory import play_phase
from coevo_core.recipes.documents import darc, dr_zero, scope, spice
from coevo_core.records import Question
from coevo_core.sampling.reply import Reply
from coevo_core.task.documents import searching
from coevo_core.training.influence import Moments, alignment
from coevo_core.training.rollouts import Reward, centred, damped

TASK = Question(1, "q", "Which is it?", "Jupiter", None, "", "w")
ASKED = THINK + asking(BIGGEST, "Jupiter")
AHEAD = ("generate", "solve", "verify", "filter")


def with_rules(scenario, **rules):
    """Returns the scenario with these pairs before those of its script."""
    script = {role: rules.get(role, []) + own for role, own in scenario.script.items()}
    return replace(scenario, script=script)


def test_spices_check_values():
    rewards = [spice.variance_reward(right / 8) for right in range(9)]
    assert rewards[:5] == approx([0.0439, 0.3720, 0.8226, 0.9879, 1], abs=1e-4)
    assert rewards == approx(rewards[::-1])
    group = [rewards[4], rewards[2], rewards[0], spice.MALFORMED]
    assert centred(group) == approx([0.5584, 0.3809, -0.3977, -0.5416], abs=1e-4)
    assert centred([0.1] * 3) == [0, 0, 0]


def test_dr_zeros_check_values():
    text = THINK + searching("planets", "Jupiter is large.") + ASKED
    format = dr_zero.format_score(Reply((), text=text, tool_calls=1), TASK, "", hops=3)
    assert (format, format / 2 + dr_zero.difficulty(2, 5)) == approx((0.9167, 1.2083), abs=1e-4)
    assert [dr_zero.difficulty(right, 5) for right in (0, 1, 5)] == [0, 1, 0]
    groups = ([1.5, 0.5, 1], [0, 0.5], [0.7])
    found = [advantage for group in groups for advantage in dr_zero.hop_relative(group)]
    assert found == approx([1, -1, 0, -0.7071, 0.7071, 0.7], abs=1e-4)
    # The same text, with a result that the model wrote itself.
    assert dr_zero.format_score(Reply((), text=text), TASK, "", hops=3) == 0.5


@pytest.mark.parametrize(("words", "brevity"), [(5, 1), (6, 0.5), (10, 0.5), (11, 0)])
def test_dr_zero_pays_less_for_a_long_answer(words, brevity):
    task = replace(TASK, claimed_answer=(answer := " ".join(["word"] * words)))
    assert dr_zero.format_score(Reply((), text=ASKED), task, answer, 1) == (3 + brevity) / 4


def test_infusers_check_values():
    slope, wanted = {"w": torch.tensor([3.0, -4.0])}, {"w": torch.tensor([1.0, 0.0])}
    assert alignment(slope, wanted, Moments({}, 0)) == approx(0.7071, abs=1e-4)
    assert alignment(slope, wanted, Moments({"w": torch.tensor([0.04, 0.001])}, 9)) == approx(
        0.4042, abs=1e-4
    )
    assert alignment(slope, {}, Moments({}, 0)) == alignment({}, wanted, Moments({}, 0)) == 0
    groups = [[0.1, 0.3], [0.01, 0.03], [0.2, 0.2]]
    found = [advantage for group in groups for advantage in damped(groups)(group)]
    assert found == approx([-0.4562, 0.4562, -0.1088, 0.1088, 0, 0], abs=1e-4)


def test_scopes_check_values():
    assert [scope.brevity(n, 1024) for n in (10, 1024, 1536, 2048, 9000)] == approx(
        [1, 1, 0.525, 0.05, 0.05]
    )
    text = (THINK + searching("a", "b")) * 2 + rubrics.prose("It is.")
    reply = Reply((), text=text, tool_calls=2)
    assert paper("scope").writer_reward(reply, Ruling(0.75), 1536).value == approx(0.9604, abs=1e-4)
    assert [scope.task_format(reply, True, wanted) for wanted in (1, 2, 4)] == approx(
        [1, 1, 2.5 / 3]
    )


def test_darcs_check_values():
    assert (darc.aim_reward(0.5, 0.2), darc.aim_reward(0, 0.2)) == approx((0.7, -0.1))

    def ordered(*successes):
        pairs = zip(successes, darc.AIMS.values(), strict=True)
        return [
            r.value
            for r in darc.in_order(
                [Reward(darc.aim_reward(s, aim), {"success": s}) for s, aim in pairs]
            )
        ]

    assert ordered(0.8, 0.5, 0.2) == approx([1, 1, 1])
    assert ordered(0.5, 0.5, 0.7) == approx([0.7 - 0.1, 1 - 0.1 - 0.2, 0.5 - 0.2])
    assert ordered(0.1, 0, 0.9) == approx([0.3, -0.1, 0.3])
    assert darc.copied_share("The largest is Jupiter", "We know: the largest is jupiter.") == 1


@pytest.mark.parametrize("name", ["spice", "dr_zero", "infuser", "scope", "darc", "seif_soft"])
def test_only_the_challenger_reads_the_passage_and_every_verdict_is_kept(random_model, name):
    played, decode = play(SCENARIOS[name], random_model), prompter_of(random_model).decode
    assert len(played.recipe.tables.ledger.rows("verdicts")) == played.replies["judge"]
    passages = {one.passage_id: one.text for one in played.recipe.tables.passages}
    for rollout in (one for own in played.rollouts.values() for one in own if passages):
        shown = passages[rollout.reward.passage_id] in decode(rollout.reply.prompt)
        assert shown == (rollout.role == "challenger")


def test_dr_zero_compares_a_question_with_those_of_as_many_hops(random_model):
    asked = {PLANETS: ASKED, RIVERS: THINK + asking(WALTZ, "Blue Danube"), METALS: NONSENSE}
    mixed = DR_ZERO.changed(train_challenger=batch(30, 1), reward={"hops": [1, 1]})
    mixed = with_rules(mixed, challenger=[(reading(p), [text]) for p, text in asked.items()])
    rollouts = play(mixed, random_model, only=["train_challenger"]).rollouts["challenger"]
    # A question of two hops loses a quarter of its format, since it made no search.
    for hops, values in ((1, {0, 0.5, 1.5}), (2, {0, 0.375, 1.375})):
        own = [one for one in rollouts if one.reward.parts["hops"] == hops]
        rewards = [one.reward.value for one in own]
        assert set(rewards) == values and len({one.group for one in own}) == 1
        assert [one.advantage for one in own] == approx(dr_zero.hop_relative(rewards))


@pytest.mark.parametrize("partial", [False, True])
def test_dr_zero_can_drop_an_unread_answer_and_pay_for_part_of_one(random_model, partial):
    asked = [ASKED, asking(BIGGEST, "yes"), asking(WALTZ, "Blue Danube")]
    scenario = with_rules(
        replace(DR_ZERO, passages=[RIVERS]).changed(
            filter={"proposals": 1, "grounded": True}, reward={"partial": partial, "hops": [1]}
        ),
        challenger=[(reading(RIVERS), asked)],
        solver=[(on(WALTZ), boxed("Danube", "Rhine"))],
    )
    played = play(scenario, random_model, only=[*AHEAD, "train_solver"])
    assert played.reasons == {"ungrounded": 2, "kept": 1}
    rewards = [rollout.reward.value for rollout in played.rollouts["solver"]]
    assert rewards == approx([2 / 3 * partial, 0] * 2)


def test_searches_in_training_never_find_a_held_out_document():
    recipe = paper("dr_zero")
    hidden = next(passage for passage in recipe.tables.library.passages if passage.held_out)
    call = f"```search\n{hidden.text}\n```\n"
    assert hidden.text not in recipe.solver_prompt("?").toolbox.result(call)
    assert hidden.text in recipe.tables.search_tool(recipe.settings, held_out=True).result(call)


def test_the_right_choice_takes_every_place(random_model):
    asked = [asking(f"{BIGGEST} Of {n}?", "Jupiter") + OTHER_WORLDS for n in range(24)]
    scenario = with_rules(INFUSER.changed(generate={"questions": 24}), challenger=[("", asked)])
    questions = play(scenario, random_model, only=["generate"]).recipe.tables.questions
    assert {question.label for question in questions} == set("ABCD")
    assert all(f"{question.label}. Jupiter" in question.text for question in questions)


def test_infuser_prefers_the_question_whose_gradient_agrees_with_the_targets(random_model):
    scenario = replace(INFUSER.changed(train_challenger=batch(1, 2)), passages=[PLANETS])
    scenario = with_rules(scenario, challenger=[(reading(PLANETS), [WORLDS, ASKED])])
    label = play(scenario, random_model, only=["generate"]).recipe.tables.questions[0].label
    scenario = with_rules(scenario, solver=[("", boxed(label, "E"))])
    for target, sign in ((label, 1), ("E", -1)):
        aimed = replace(scenario, pool=[given(1, "Describe a pond.", target)])
        first, last = play(aimed, random_model, only=["train_challenger"]).rollouts["challenger"]
        assert (last.reward.value, last.reward.problem) == (0, "too_few_choices")
        assert sign * first.reward.value > 0.01
        assert sign * first.advantage == approx(0.3536, abs=1e-3)


WEAK = [*map(asking, (BIGGEST, CAPITAL, UNKNOWN)), UNFINISHED]
TASKS = (rubrics.CASTING, rubrics.CASTING, rubrics.TRIVIAL, rubrics.MOONS, rubrics.NAMELESS)
REJECTIONS = {
    "darc": (
        with_rules(
            replace(DARC, passages=[METALS]).changed(generate={"questions": 4}),
            challenger=[(reading(METALS), WEAK)],
            solver=[(on(CAPITAL), boxed("Vienna", "Graz", "Linz", "Wels"))],
        ),
        {"kept": 1, "below_band": 2, "truncated": 1},
    ),
    "infuser": (
        INFUSER.changed(generate={"questions": 8}),
        {"kept": 5, "too_few_choices": 1, "truncated": 1, "no_question_tags": 1},
    ),
    "scope": (
        with_rules(
            replace(rubrics.SCOPE, passages=[METALS]).changed(generate={"questions": 1}),
            challenger=[(reading(METALS), [*map(asking, (*TASKS, rubrics.NO_RUBRIC))])],
        ),
        {"kept": 1, "not_first": 1, "above_band": 1, "below_band": 1}
        | {"failed_entities": 1, "no_rubric": 1},
    ),
    "seif": (
        rubrics.SEIF_HARD.changed(generate={"questions": 8}),
        {"kept": 4, "failed_consistency": 1, "wrong_count": 1}
        | {"unreadable_verdict": 1, "truncated": 1},
    ),
}


@pytest.mark.parametrize("name", REJECTIONS)
def test_the_filter_names_each_rejection_and_only_what_it_keeps_trains(random_model, name):
    scenario, reasons = REJECTIONS[name]
    scenario = scenario.changed(train_solver={"prompts": 8})
    played = play(scenario, random_model, only=[*AHEAD, "train_solver"])
    assert played.reasons == reasons
    trained = {rollout.reward.question_id for rollout in played.rollouts["solver"]}
    assert trained == {decision.question_id for decision in played.decisions if decision.kept}


def test_darcs_batches_go_from_the_easy_questions_to_the_hard(random_model):
    asked = {EASY: BIGGEST, MIDDLING: MOON, HARD: ALLOY}
    scenario = with_rules(
        DARC.changed(train_solver={"batches": 6, "prompts": 2}, generate={"questions": 12}),
        challenger=[(on(aim), [asking(text)]) for aim, text in asked.items()],
    )
    recipe = play(scenario, random_model, only=AHEAD).recipe
    texts = {decision.question_id: decision.text for decision in recipe.tables.curriculum}
    roles = policies(recipe, random_model, scenario.script)
    batches = [
        {one.reward.question_id for one in play_phase(recipe, "train_solver", roles, batch=number)}
        for number in range(6)
    ]
    assert [{texts[id_] for id_ in ids} for ids in batches] == [
        {text} for text in asked.values() for _ in range(2)
    ]
    assert set().union(*batches) == set(texts)
