"""The loop of revision, and each relative's check values, on scripted replies."""

import math
from collections import Counter
from difflib import SequenceMatcher

import pytest
from helpers import needs_bwrap
from recipes.families import answered, one_item, played, read, recipe_of, rewards
from recipes.scenarios.parts import block, boxed, calling
from tiny import END_OF_TURN

from coevo_core.grading.programs import Check, as_label
from coevo_core.recipes.revision import b_star, cleaner, cocos, reveal
from coevo_core.recipes.revision.exit import Start
from coevo_core.recipes.revision.loop import REDRAWN
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import Reward

# A revision keeps a 7 that came first or a 2, mends a 1, and breaks a 7 that came with doubt.
REVISING = [
    (r"Hm \\boxed\{7", boxed(3)),
    (r"So \\boxed\{[17]", boxed(7)),
    (r"So \\boxed\{2", boxed(2)),
    ("", [*boxed(1, 7, 2), "Hm \\boxed{7}"]),
]
ADDING = "Write g(n).\nassert g(1) == 2"
TESTS = as_label([Check("call", "g(1)", "2"), Check("call", "g(5)", "6")])
CODE = {"task": "code", "prompts": {"style": "paper"}}


def program(body):
    return block(f"def g(n):\n    return {body}")


def attempt(number, rollouts):
    return [one for one in rollouts if one.reward.parts["attempt"] == number]


def test_cocos_has_its_check_values():
    assert [cocos.progress(one, 0.5) for one in ([1, 3], [3, 3], [3, 1])] == [2.5, 1.5, -0.5]


def test_cocos_sets_a_fix_above_a_kept_answer_and_a_break_last(random_model):
    recipe = recipe_of("cocos", train_solver=one_item(4), reward={"revisions": 1})
    rollouts = played(recipe, random_model, {"solver": REVISING})
    assert rewards(attempt(1, rollouts)) == [0, 1, 0, 1]
    assert rewards(second := attempt(2, rollouts)) == [1, 0.5, 0, -0.5]
    assert [one.advantage for one in second] == pytest.approx([1, 1 / 3, -1 / 3, -1])


def test_only_first_attempts_vote(random_model):
    script = {"solver": [("mistake", boxed(9)), ("", boxed(1, 1, 2, 3))]}
    rollouts = played(
        recipe_of("cocos", label=None, train_solver=one_item(4)), random_model, script
    )
    assert {one.reward.label for one in rollouts} == {"1"}


@needs_bwrap
def test_a_revision_hears_of_the_problems_own_example_and_never_of_a_hidden_test(random_model):
    own = {"revise": {"always": False}, "reward": {"revisions": 1}, "train_solver": one_item(3)}
    recipe = recipe_of("cocos", [ADDING], TESTS, **CODE, **own)
    script = [("Correct that", [program("n + 1")]), ("", [*map(program, ("n", "2", "n +"))])]
    second = attempt(2, played(recipe, random_model, {"solver": script}))
    wrong, broken = (read(recipe, random_model, one)[0] for one in second)
    assert "`g(1)` should give 2, but it gives 1" in wrong and "SyntaxError" in broken
    assert "g(5)" not in wrong + broken


def test_the_test_shows_each_attempt_and_a_control_of_the_same_cost(random_model):
    recipe = recipe_of("cocos", revise={"attempts": 3})
    script = [("mistake", boxed(2, 3)), ("", boxed(1, 5, 5))]
    reply, others = answered(recipe, random_model, {"solver": script})
    answers = {name: recipe.task.read(one) for name, one in others.items()}
    assert answers == {"attempt 1": "1", "attempt 2": "2", REDRAWN: "5"}
    assert reply.cost == others[REDRAWN].cost == 3 * others["attempt 1"].cost


def test_score_has_its_check_values_in_stage_two(random_model):
    recipe = recipe_of("score", round=2, train_solver=one_item(4))
    rollouts = played(recipe, random_model, {"solver": REVISING})
    assert rewards(attempt(2, rollouts)) == [11, 1, 0, -10]
    assert rewards(attempt(1, rollouts)) == [0, 1, 0, 1]


def test_score_only_anchors_the_draft_in_stage_one(random_model):
    recipe = recipe_of("score", train_solver={**one_item(4), "batches": 2})
    rollouts = played(recipe, random_model, {"solver": REVISING, "scores": {"reference": -3}})
    assert rewards(attempt(2, rollouts)) == [1, 1, 0, 0]
    assert {*attempt(1, rollouts)[0].token_advantages} == {0.1 * (-3 - -1)}


def test_reveal_has_its_check_values():
    assert reveal.returns([0.2, 0.9], [0.75], True) == pytest.approx([6.5, 9.75, 9.0])
    assert reveal.returns([1.0], [0.5], False) == [9.0, 4.5]


@needs_bwrap
def test_reveal_revises_only_for_tests_that_the_reference_passes(random_model):
    recipe = recipe_of("reveal", [], train_solver=one_item(2), tester={"max_tokens": 99}, **CODE)
    solution = "def g(n):\n    return n + 1"
    recipe.tables.pool.append(PoolEntry(0, "0", "Write g(n).", TESTS, solution, kind="code"))
    tests = block("assert g(3) == 4\nassert g(0) == 9")
    solver = [("should give 4", [program("n + 1")]), ("", [program("2"), program("1 + n")])]
    rollouts = played(recipe, random_model, {"solver": solver, "tester": [("may have a", [tests])]})
    found = Counter((one.role, one.reward.value) for one in rollouts)
    assert found == {("solver", 8.5): 2, ("tester", 9.0): 1, ("solver", 11): 1, ("tester", 6.5): 1}


def test_exit_draws_starts_by_their_variance_and_stores_deeper_ones(random_model):
    own = {"buffer": {"share": 1.0, "size": 9}, "train_solver": {"prompts": 700, "samples": 2}}
    recipe = recipe_of("exit", **own)
    starts = [("First", 0.25), ("Second", 0.1875)]
    recipe.tables.starts += [Start("0", "Sum it", "7", text, 1, spread) for text, spread in starts]
    script = [("First", boxed(7, 1)), ("Second", boxed(2))]
    rollouts = played(recipe, random_model, {"solver": script})
    share = sum(one.reply.text != boxed(2)[0] for one in rollouts) / len(rollouts)
    assert share == pytest.approx(0.5714, abs=0.05)
    kept = {(one.attempt, one.depth) for one in recipe.tables.starts}
    assert kept == {("First", 1), *((text, 2) for text in boxed(7, 1))}


def test_self_rewarding_teaches_its_three_kinds_and_never_a_false_verdict(random_model):
    recipe = recipe_of("self_rewarding", train_solver={"steps": 1, "examples": 24})
    script = {"solver": [("was wrong", ["Now \\boxed{7}"]), ("", boxed(1, 7))]}
    episodes = {}
    for one in played(recipe, random_model, script):
        episodes.setdefault(one.episode_id, set()).add(one.reply.text)
    assert {*map(frozenset, episodes.values())} == {
        frozenset({"[VERIFY] wrong", "Now \\boxed{7}"}),
        frozenset({"Now \\boxed{7}"}),
        frozenset({"[VERIFY] correct", *boxed(7)}),
    }


CRITIC = [(r"attempt:\nSo \\boxed\{1|Now \\boxed\{2", ["[VERIFY] wrong"])]
CRITIC += [("attempt:", ["[VERIFY] correct"])]
PLAIN = {"prompts": {"style": "paper"}, "critic": {"max_tokens": 40}}


def test_self_rewarding_pays_every_turn_for_the_last_answer(random_model):
    recipe = recipe_of("self_rewarding", round=2, train_solver_grpo=one_item(2), **PLAIN)
    solver = [("was wrong", ["Now \\boxed{7}"]), ("", boxed(1, 3))]
    rollouts = played(recipe, random_model, {"solver": solver, "critic": CRITIC})
    paid = {one.reply.text for one in rollouts if one.advantage > 0}
    assert paid == {*boxed(1), "[VERIFY] wrong", "Now \\boxed{7}"}


@pytest.mark.parametrize(("label", "kept"), [("7", ["Now \\boxed{7}"]), ("2", [])])
def test_self_refine_learns_a_revision_as_a_draft_if_a_fresh_critique_passes_it(
    random_model, label, kept
):
    own = {"practice": {"checking": 0.0}, "train_solver": {"steps": 1, "examples": 1}}
    recipe = recipe_of("self_refine", label=label, **own, **PLAIN)
    solver = [("was wrong", [f"Now \\boxed{{{label}}}"]), ("", boxed(1))]
    rollouts = played(recipe, random_model, {"solver": solver, "critic": CRITIC})
    assert [one.reply.text for one in rollouts] == kept
    assert all("was wrong" not in read(recipe, random_model, one)[0] for one in rollouts)


def test_toolace_r_stops_when_two_answers_in_a_row_are_equal(random_model):
    recipe = recipe_of("toolace_r", revise={"attempts": 6})
    reply, others = answered(
        recipe, random_model, {"solver": [("mistake", boxed(2)), ("", boxed(1))]}
    )
    assert reply.cost == 3 * others["attempt 1"].cost and others["attempt 5"] is reply


@pytest.mark.parametrize(("answers", "lessons"), [((7, 7, 1, 2), 2), ((7, 8, 9, 10), 0)])
def test_toolace_r_keeps_a_sure_answer_as_a_draft_and_as_a_revision(random_model, answers, lessons):
    recipe = recipe_of("toolace_r", label=None, train_solver={"steps": 1, "examples": 1})
    rollouts = played(recipe, random_model, {"solver": [("", boxed(*answers))]})
    assert [one.reply.text for one in rollouts] == boxed(7) * lessons
    assert len({one.reply.prompt for one in rollouts}) == lessons


@pytest.mark.parametrize(
    ("steps", "pair"),
    [
        (["Add.\n", "Guess.\n"], {"Add.\nSo \\boxed{7}", "Guess.\nSo \\boxed{1}"}),
        (["Guess.\n"], {"Add.\nSo \\boxed{7}", "Guess.\nSo \\boxed{1}"}),
        (["Add.\n"], {"Add.\nSo \\boxed{7}", "Slip.\nSo \\boxed{2}"}),
    ],
)
def test_sphere_finds_a_right_and_a_wrong_chain_however_the_first_two_end(
    random_model, steps, pair
):
    endings = [(r"Add\.\n$", boxed(7)), (r"Guess\.\n$", boxed(1)), (r"Slip\.\n$", boxed(2))]
    script = {"solver": [*endings, ("mistake", ["Add.\n"]), ("", steps)]}
    script["reference"] = [*endings, ("", ["Slip.\n"])]
    recipe = recipe_of("sphere", train_solver={"steps": 1, "examples": 1})
    rollouts = played(recipe, random_model, script)
    assert {one.reply.text for one in rollouts} == pair
    assert all((one.advantage > 0) == ("{7}" in one.reply.text) for one in rollouts)
    assert len({one.reply.prompt for one in rollouts}) == 1


BROKEN, MENDED = "print(sum(range(10))", "print(sum(range(10)))"


def test_cleaner_has_its_check_value():
    assert SequenceMatcher(None, BROKEN, MENDED).ratio() == pytest.approx(0.9756, abs=1e-4)
    old = f"Add.\n{calling('python', BROKEN)}"
    assert cleaner.repaired(old, f"Oops.\n{calling('python', MENDED)}") == old.replace(
        BROKEN, MENDED
    )
    assert cleaner.repaired(old, other := f"No.\n{calling('python', 'x = 45')}") == other


@needs_bwrap
@pytest.mark.parametrize("retry", [MENDED, BROKEN])
def test_cleaner_erases_an_error_only_if_a_retry_works(random_model, retry):
    own = {"erase": {"retries": 1}, "tools": {"turns": 1, "result_tokens": 200}}
    recipe = recipe_of("cleaner", label="45", train_solver=one_item(2), **own)
    script = [
        (r"output\n45\n```\n$", boxed(45)),
        (r"Add\..*Error", [f"Oops.\n{calling('python', retry)}"]),
        ("", [f"Add.\n{calling('python', BROKEN)}"]),
    ]
    rollout, _ = played(recipe, random_model, {"solver": script})
    assert ("Error" in rollout.reply.text) == (retry == BROKEN) and not rollout.reply.logprobs
    if retry == MENDED:
        trained = f"Add.\n{calling('python', MENDED)}{boxed(45)[0]}{END_OF_TURN}"
        assert read(recipe, random_model, rollout)[1] == trained and rollout.reward.value == 1


@needs_bwrap
@pytest.mark.parametrize(("parts", "lessons"), [(7, 1), (2, 0)])
def test_smart_learns_a_later_success_as_a_first_try_if_two_agree(random_model, parts, lessons):
    script = [("steps\n$", boxed(1)), ("parts\n$", boxed(parts)), ("", [block("print(3 + 4)")])]
    recipe = recipe_of("smart", label=None, train_solver={"steps": 1, "examples": 1})
    rollouts = played(recipe, random_model, {"solver": script, "scores": {"solver": -1}})
    assert len(rollouts) == lessons
    assert all(one.reply.text.startswith(("parts\n", "program\n")) for one in rollouts)
    reply, _ = answered(recipe, random_model, {"solver": [("", [f"program\n{block('print(7)')}"])]})
    assert recipe.task.read(reply) == "7"


def test_b_star_has_its_check_value():
    kept = [b_star.Sample(Reply(()), Reward(float(n < 4)), 0.9) for n in range(5)]
    dropped = [b_star.Sample(Reply(()), Reward(0.0), 0.1)]
    assert b_star.balance([kept + dropped, dropped], 0.5) == pytest.approx(0.4)


def test_b_star_does_not_keep_one_easy_question_for_its_balance():
    easy, *others = (
        [b_star.Sample(Reply(()), Reward(1.0), s)] * n for s, n in ((0.9, 8), *[(0.5, 1)] * 9)
    )
    assert b_star.best_threshold([easy, *others], wanted=8) == 0.5
    assert b_star.best_threshold([easy, *others], wanted=40) == 0


def test_b_star_raises_its_threshold_until_only_right_samples_train(random_model):
    recipe = recipe_of("b_star", train_solver={"steps": 1, "examples": 2})
    rollouts = played(recipe, random_model, {"solver": [("", [*boxed(7, 1, 7), "Or \\boxed{7}"])]})
    assert [one.reply.text for one in rollouts] == [*boxed(7), "Or \\boxed{7}"]
    *tried, trained = recipe.tables.balances
    assert [one.temperature for one in tried] == [0.7, 1.0]
    assert trained.threshold == pytest.approx(math.exp(-1), abs=0.01) and trained.best == 0.25
