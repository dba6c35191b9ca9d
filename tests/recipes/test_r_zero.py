"""R-Zero and its three options: check values, and the filter's decisions."""

import pytest
from helpers import attempts, r_zero
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from recipes.playing import call, play, policies, prompter_of, select
from recipes.scenarios.parts import Scenario, asking, batch, boxed, on
from scripted import paper

from coevo_core.batching import shuffled_batches
from coevo_core.recipes.questions.prism import rarity, zone
from coevo_core.recipes.questions.r_diverse import memory_penalty
from coevo_core.records import Decision, PoolEntry, Question, Vote
from coevo_core.training.rollouts import advantages
from coevo_core.voting.vote import vote

TASK = Decision(1, "q", True, "kept", "What is 1 / 2?", "1/2")
PRIMES = "How many primes lie below 30?"


def question(id_="q", text="What is 2 + 2?", problem=None):
    return Question(1, id_, text, "125", problem, "", "w")


def agreeing(p, id_="q", tied=False):
    return Vote(1, id_, "4", p, 10, 0, tied, 0)


@pytest.mark.parametrize(
    ("p", "share", "paper", "code"),
    [
        (0.5, 0.5, 0.5, 0),
        (0.7, 0.5, 0.1, -0.2),
        (0.6, 0.25, 0.55, 0.15),
        (1.0, 0.25, 0, -0.25),
        (None, 0.25, 0, -1.25),
    ],
)
def test_the_method_pages_challenger_rewards(p, share, paper, code):
    # The challenger's own answer differs from the label, which must not matter.
    asked, result = (question(), agreeing(p)) if p else (question(problem="no_question_tags"), None)
    for form, expected in (("paper", paper), ("code", code)):
        reward = r_zero(reward={"form": form}).challenger_reward(asked, result, share)
        assert reward.value == approx(expected)


@pytest.mark.parametrize("form", ["paper", "code"])
def test_non_answers_never_pass_for_uncertainty(form):
    def earned(*answers):
        recipe = r_zero(reward={"form": form})
        return recipe.challenger_reward(question(), vote(attempts(*answers)), 0.1).value

    assert earned(*[None] * 5, *["12"] * 5) < earned(*["13"] * 5, *["12"] * 5)
    assert earned(*[None] * 10) == {"paper": 0, "code": -1.1}[form]


@pytest.mark.parametrize(("answer", "paper", "code"), [("0.5", 1, 1), ("3", 0, 0.1), (None, 0, 0)])
def test_solver_rewards_need_only_the_box_that_the_prompt_asks_for(answer, paper, code):
    assert r_zero().solver_reward(answer, TASK).value == paper
    assert r_zero(reward={"form": "code"}).solver_reward(answer, TASK).value == approx(code)


def test_the_method_pages_advantages():
    assert advantages([1, 1, 0, 0, 0]) == approx([1.0954] * 2 + [-0.7303] * 3, abs=1e-3)


@given(st.floats(-2, 2), st.integers(2, 9))
def test_equal_rewards_give_exactly_no_advantage(reward, size):
    assert advantages([reward] * size) == [0] * size


@pytest.mark.parametrize(("samples", "band"), [(10, {}), (9, {"low": 0.3, "high": 0.8})])
def test_both_published_bands_keep_three_to_seven_votes(samples, band):
    questions = [question(str(votes)) for votes in range(1, samples + 1)]
    votes = {
        q.question_id: agreeing(int(q.question_id) / samples, q.question_id) for q in questions
    }
    decisions = select(r_zero(filter=band, vote={"samples": samples}), questions, votes)
    assert [d.question_id for d in decisions if d.kept] == list("34567")
    assert (decisions[0].reason, decisions[-1].reason) == ("below_band", "above_band")


def test_every_question_gets_a_decision_with_its_reason():
    questions = [question(id_) for id_ in "abcd"] + [question("e", problem="asks_for_proof")]
    votes = {
        "a": agreeing(0.5, tied=True),
        "b": agreeing(0.25),
        "c": agreeing(0.75),
        "d": vote(attempts(None, None, "1", "1")),
    }
    rest = ["too_many_abstentions", "asks_for_proof"]
    assert [d.reason for d in select(r_zero(), questions, votes)] == ["kept"] * 3 + rest
    strict = r_zero(filter={"drop_ties": True, "drop_duplicates": True})
    assert [d.reason for d in select(strict, questions, votes)] == [
        "tied",
        "kept",
        "duplicate",
        *rest,
    ]


@given(st.integers(4, 30), st.integers(1, 9), st.integers())
def test_batches_are_full_and_use_the_questions_evenly(kept, batches, seed):
    drawn = shuffled_batches(range(kept), batches, 4, seed)
    assert [len(batch) for batch in drawn] == [4] * batches
    uses = [sum(batch.count(task) for batch in drawn) for task in range(kept)]
    assert max(uses) - min(uses) <= 1


def test_a_question_that_splits_the_vote_gets_the_highest_advantage(random_model):
    written = [
        asking(PRIMES, 10),
        asking("What is one plus one?", 2),
        asking("Name a number with no box."),
        asking("very " * 3000 + "long?", 1),
    ]
    changes = {"train_challenger": batch(1, 4), "challenger": {"max_tokens": 20_000}}
    script = {
        "challenger": [(on("Set one new"), written)],
        "solver": [(on(PRIMES), boxed(9, 10)), (on("one plus one"), boxed(2))],
    }
    played = play(Scenario("r_zero", changes, script), random_model, only=["train_challenger"])
    rollouts = played.rollouts["challenger"]
    assert [r.reward.value for r in rollouts] == [0.75, 0, 0, 0]
    assert [r.reward.problem for r in rollouts] == [None, None, "no_boxed_answer", "too_long"]
    assert rollouts[0].advantage == approx(1.5, abs=1e-3)
    assert rollouts[0].reward.parts["repetition"] == 0.25


@pytest.mark.parametrize("style", ["paper", "examples"])
def test_a_topic_and_examples_steer_the_challenger_and_a_copy_of_one_is_dropped(
    random_model, style
):
    example = "How many moles are in\n36 g of water?"
    steering = {"topic": "chemistry", "examples": [example]}
    recipe = r_zero(challenger=steering, prompts={"style": style})
    shown = " ".join(prompter_of(random_model).render(prompt := recipe.challenger_prompt()).split())
    assert "about chemistry" in shown and "How many moles are in 36 g of water?" in shown
    assert "math" not in shown
    script = {"challenger": [("chemistry", [asking(example, 2)])], "solver": []}
    roles = policies(recipe, random_model, script)
    assert call(recipe, "write", prompt, roles=roles).problem == "copied_from_prompt"


def test_r_diverses_and_prisms_check_values():
    assert memory_penalty([0.9, 0.2, 0.1]) == approx(0.275)
    worth = [zone(p) * (1 + 5 * rarity([1, 1], 0)) for p in (0.75, 0.6, 0.4)]
    assert worth == approx([2.8394, 1.7746, 0], abs=1e-4)


def test_anchors_are_kept_by_their_true_success_and_weigh_double():
    pool, band = [PoolEntry(0, "given-1", PRIMES, "10")], {"low": 0.3, "high": 0.7}
    recipe = paper("r_zero", pool=pool, anchors={"enabled": True}, filter=band)
    questions = [Question(1, f"{n}", PRIMES, "10", None, "", "", "given") for n in (2, 3, 7, 8)]
    votes = {
        f"{n}": vote(attempts(*["10"] * n, *["9"] * (10 - n)), truth="10") for n in (2, 3, 7, 8)
    }
    _, kept, _, _ = decisions = select(recipe, questions, votes)
    assert [one.kept for one in decisions] == [False, True, True, False]
    assert (kept.label, recipe.solver_reward("10", kept).weight) == ("10", 2)


def test_three_in_ten_of_the_solvers_questions_are_replayed():
    pool = [PoolEntry(1, f"old{n}", "?", "1", joined=1) for n in range(9)]
    recipe, ids = paper("r_zero", 2, pool, memory={"enabled": True}), "abcdefg"
    decisions = select(recipe, [*map(question, ids)], {id_: agreeing(0.5, id_) for id_ in ids})
    assert [decision.reason for decision in decisions] == ["kept"] * 7 + ["replayed"] * 3
    assert all(decision.question_id.startswith("old") for decision in decisions[7:])
    assert len(recipe.tables.pool) == 16
