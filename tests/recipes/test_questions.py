"""The other recipes that write questions: check values, and play with scripted replies."""

from dataclasses import replace

from helpers import make_models
from pytest import approx
from recipes.playing import play
from recipes.scenarios import SCENARIOS
from recipes.scenarios.parts import NONSENSE, Scenario, batch, boxed, earlier, given, on, score
from scripted import assert_first_gain_on_last, likelihood, paper

from coevo_core.evaluation.health import measure_health
from coevo_core.judging.ratings import Rating
from coevo_core.recipes.questions.copying import originality
from coevo_core.recipes.questions.opensir import novelty
from coevo_core.records import Question, Vote

SOURCE = "How many primes lie below 30?"


def rated(score):
    return Rating((score - 1) / 9, None, [])


def test_ttcss_check_values():
    variant = Question(1, "q", "A die is thrown twice; give the odds.", "1", None, "", "w")
    split, ttcs = Vote(1, "q", "1", 0.3, 10, 0, False, 0), paper("ttcs")
    assert ttcs.challenger_reward(SOURCE, variant, split, 0.125).value == approx(0.6862, abs=1e-4)
    copy = replace(variant, text="How many primes lie below 47?")
    assert ttcs.challenger_reward(SOURCE, copy, split, 0.125).value == 0
    assert originality("Solve $2x + 3 = 9$ now.", "Please solve $5y + 1 = 16$, now.") == 0


def test_opensirs_check_value():
    assert paper("opensir").question_reward(0.75, 400, novelty([0.6]), True).value == approx(1.5125)


def test_maes_check_values():
    answers = [rated(score) for score in (10, 10, 1, 4, 7)]
    earned = [paper("mae").question_reward(rated(score), answers, 1).value for score in (8, 7)]
    assert earned == approx([0.7259, 0.5556], abs=1e-4)


def test_sages_check_values(random_model):
    sage = paper("sage")
    earned = [sage.question_reward(rated(q), s, 1).value for q, s in ((8, 0.25), (8, 1), (7, 0))]
    script = {
        "challenger": [(on("Old problem"), [NONSENSE])],
        "planner": [(on("Write a plan"), ["<plan>List them.</plan>"])],
        "judge": [(on("Rate the plan"), score(7))],
        "solver": [(on(SOURCE, "Plan: List them."), boxed(10))],
    }
    scenario = Scenario(
        "sage", {"train_solver": batch(2, 1)}, script, pool=[given(1, SOURCE, "10")]
    )
    rollouts = play(scenario, random_model).rollouts["solver"]
    earned.append(next(one.reward.value for one in rollouts if one.role == "solver"))
    assert earned == approx([0.8426, 0.5926, 0.8333, 0.9333], abs=1e-4)


def test_socratic_zeros_check_values():
    utilities = [paper("socratic_zero").utility(success) for success in (0.5, 0.25, 0)]
    assert utilities == approx([1, 0.4578, 0.0439], abs=1e-4)


def test_socratic_zeros_challenger_imitates_most_what_the_solver_half_solves(random_model):
    written = enumerate([("Add 3 and 4.", 0.5), ("Why is the sky blue?", 0.0)])
    pool = [earlier(n, text, request=SOURCE, success=success) for n, (text, success) in written]
    scenario = Scenario("socratic_zero", {}, {"solver": []}, pool=pool)
    played = play(scenario, random_model, only=["train_challenger"])
    half, unsolved = rollouts = played.rollouts["challenger"]
    assert half.advantage > 20 * unsolved.advantage > 0
    models = make_models(random_model, method="lora")
    before = likelihood(models, half.reply)
    assert_first_gain_on_last(models, played.recipe.training("challenger"), rollouts)
    assert likelihood(models, half.reply) > before


def test_the_teachers_attempts_never_count_as_the_solvers(random_model):
    played = play(SCENARIOS["socratic_zero"], random_model)
    tables = played.recipe.tables
    own = [attempt for attempt in tables.attempts if attempt.answered_by == "solver"]
    assert {attempt.answered_by for attempt in tables.attempts} == {"solver", "teacher"}
    assert played.reasons["teacher_disagrees"]
    assert [vote.question_id for vote in tables.votes] == [
        decision.question_id for decision in played.decisions if decision.kept
    ]
    assert sum(vote.samples for vote in tables.votes) == len(own)
    health = measure_health(1, [], tables.attempts, [], [], [], [])
    assert health.reply_tokens == approx(sum(attempt.tokens for attempt in own) / len(own))
