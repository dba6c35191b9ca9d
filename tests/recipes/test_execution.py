"""The recipes with tools and code: check values, and play with scripted replies."""

import json

import pytest
from helpers import needs_bwrap
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from recipes.playing import call, play, policies, select
from recipes.scenarios.execution import TESTING, TOOL_R0, TWICE, case, programs
from recipes.scenarios.parts import NONSENSE, block, on
from scripted import paper

from coevo_core import scheduler
from coevo_core.config.sandbox import SandboxSettings
from coevo_core.data.held_out import QuestionSet
from coevo_core.evaluation.eval_sets import EvalSet
from coevo_core.grading.calls import Call, find_calls
from coevo_core.grading.code_blocks import find_program
from coevo_core.grading.programs import Check, checks_in, read_assertions
from coevo_core.recipes.execution.cure import read_test
from coevo_core.recipes.execution.duels import Duel, MistakeBook, Suite
from coevo_core.recipes.execution.puzzle_prompts import KINDS, proposal
from coevo_core.recipes.execution.puzzles import Proposal, as_puzzle, is_right
from coevo_core.recipes.execution.tool_r0 import TOPICS, balanced
from coevo_core.records import ANSWER, CODE, Attempt, Decision, HeldOut, PoolEntry, Question, Vote
from coevo_core.sampling.reply import Reply
from coevo_core.task import inventions
from coevo_core.task.inventions import Invention
from coevo_core.training.rollouts import advantages, advantages_in, population_advantages

MENU = [{"name": "book", "parameters": {"city": "string", "nights": "int"}, "required": ["city"]}]
GOLD = [{"name": "book", "arguments": {"city": "Oslo", "nights": 2}}]


def invention(request="Book two nights in Oslo.", menu=MENU, calls=GOLD):
    parts = {"reasoning": "Hm.", "question": request, "tools": json.dumps(menu)}
    parts["calls"] = json.dumps(calls)
    return "".join(f"<{tag}>{text}</{tag}>" for tag, text in parts.items())


def in_sandbox(step, cases):
    return scheduler.run(scheduler.gather(step(SandboxSettings(), *own) for own in cases))


def test_agent0s_check_values():
    question = Question(1, "q", "?", "1", None, "", "w")
    split = Vote(1, "q", "1", 0.6, 10, 0, False, 0, mean_calls=2)
    agent0, as_coded = paper("agent0"), paper("agent0", reward={"form": "code", "tool_bonus": 0.05})
    earned = [one.challenger_reward(question, split, 0.125).value for one in (agent0, as_coded)]
    assert earned == approx([0.735, 0.375])
    rewards = [agent0.solver_reward(a, Decision(1, "q", True, "", "?", "1", 0.5)) for a in "1122"]
    assert advantages_in(rewards) == approx([0.6582] * 2 + [-0.6582] * 2, abs=1e-4)
    assert agent0.settings.train_solver.clip_high + rewards[0].extra_clip == approx(0.26)


def test_tool_r0s_check_values():
    bands = [inventions.in_band(right / 8, 0.25, 0.75, 0.12) for right in (0, 1, 4, 7, 8)]
    assert bands == approx([0, 0.5813, 1, 0.5813, 0.1142], abs=1e-4)
    gold, made = [Call("f", {"a": 1, "b": 2})], [Call("f", {"a": "1", "b": 3, "c": 4})]
    assert inventions.accuracy(made, gold) == approx(0.69)
    assert inventions.accuracy([Call("g", {}), *made], gold) == approx(0.552)
    assert inventions.accuracy(gold, gold * 2) == 0.5
    assert not inventions.is_exact([Call("f", {"a": True, "b": 2})], gold)
    formats = [
        inventions.reply_format(f"<calls>{c}</calls>") for c in ("", "no", "[]", json.dumps(GOLD))
    ]
    assert formats == approx([0, 0.3, 0.6, 1])
    task = Decision(1, "q", True, "", "?", json.dumps(GOLD))
    replies = [f"<{tag}>So.</{tag}><calls>{task.label}</calls>" for tag in ("reasoning", "x")]
    assert [paper("tool_r0").solver_reward(text, task).value for text in replies] == [2, 1]


@pytest.mark.parametrize(
    ("changes", "validity"),
    [
        ({}, 1),
        ({"request": "Book 2 nights in Osloville."}, 0.8),
        ({"calls": [{"name": "book", "arguments": {"nights": 2}}]}, 0.6),
        ({"menu": [{"name": "book", "parameters": {"required": ["when"]}}]}, 0.6),
        ({"menu": [{"name": "cancel"}]}, 0.2),
    ],
)
def test_an_invented_call_is_valid_in_three_ways(changes, validity):
    assert Invention.read(invention(**changes)).validity == approx(validity)


def test_tool_r0_keeps_confirmed_distinct_tasks_in_balance():
    recipe, label = paper("tool_r0"), json.dumps(GOLD)
    questions = [Question(1, f"{n}", text, label, None, "", "w") for n, text in enumerate("aab")]
    near = json.dumps([{"name": "book", "arguments": {}}])
    votes = {
        q.question_id: call(
            recipe, "verify", q, [Attempt(1, "", 0, "", a, False, 1, "w") for a in own]
        )
        for q, own in zip(questions, ([label, near], [label] * 2, [label, None]), strict=True)
    }
    decisions = select(recipe, questions, votes)
    assert [d.reason for d in decisions] == ["kept", "duplicate", "unconfirmed"]
    assert decisions[0].confidence == 0.5
    topics = [TOPICS[0]] * 400 + TOPICS[1:] * 2
    many = [Question(1, f"{n}", "", "", None, "", "", topic=t) for n, t in enumerate(topics)]
    kept = balanced(many, {q.question_id: 0.5 for q in many}, 64)
    assert (len(kept), {q.topic for q in many if q.question_id in kept}) == (64, set(TOPICS))


def test_a_call_and_its_purpose_imply_the_tool_and_ungrounded_tasks_can_be_dropped():
    def written(request):
        text = f"<question>{request}</question><calls>{json.dumps(GOLD)}</calls>"
        return Invention.read(f"{text}<purpose>Books a room.</purpose>")

    tasks = [written("Book 2 nights in Oslo."), written("Book me a room somewhere.")]
    assert [(task.format, task.validity) for task in tasks] == [(1, 1), (1, approx(0.8))]
    assert tasks[0].menu[0]["parameters"]["properties"]["nights"]["type"] == "integer"
    questions = [Question(1, f"{n}", *task.parsed, "", "w") for n, task in enumerate(tasks)]
    votes = {q.question_id: Vote(1, "", q.claimed_answer, 1, 2, 0, False, 0) for q in questions}
    for grounded, reason in ((False, "kept"), (True, "ungrounded")):
        decisions = select(paper("tool_r0", filter={"grounded": grounded}), questions, votes)
        assert [decision.reason for decision in decisions] == ["kept", reason]


def test_tool_r0_drops_the_tasks_past_its_quota(random_model):
    whole = play(TOOL_R0, random_model).reasons
    played = play(TOOL_R0.changed(filter={"questions": 2}), random_model)
    assert (whole["kept"], whole["past_quota"]) == (3, 0)
    assert played.reasons == {**whole, "kept": 2, "past_quota": 1}
    assert len({one.reward.question_id for one in played.rollouts["solver"]}) == 2


def test_cures_check_values():
    assert population_advantages([1, 1, 0.5, 0]) == approx(
        [0.9045, 0.9045, -0.3015, -1.5076], abs=1e-4
    )
    cure, right = paper("cure"), [True, True, False, False]
    columns = zip(
        *([c == "1" for c in row] for row in ("1100", "1110", "0110", "0010")), strict=True
    )
    earned = [cure.tester_reward(right, column).value for column in columns]
    assert earned == [1, 0.5, -1, 0]
    assert population_advantages(earned) == approx([1.1832, 0.5071, -1.5213, -0.1690], abs=1e-4)
    assert [cure.tester_reward([True], [p]).value for p in (True, False)] == [1, -1]
    assert cure.tester_reward([False], [True]).problem == "no_right_program"
    assert read_test(case("3 4", "7"), None) == Check("script", "3 4\n", "7")
    assert read_test(case("len([1])", "1"), "twice") is None


def test_code_a1s_check_values():
    recipe, passes = paper("code_a1"), [False] * 3 + [True] * 4
    suite = Suite(Reply((), text="assert"), [None] * 7, 2, passes)
    duel = Duel(Reply(()), True, [False, True, True, True], [suite])
    reward = recipe.tester_reward(duel, suite)
    assert (reward.parts["validity"], reward.parts["attack"]) == (0.75, 0.5625)
    assert reward.value == 0.65625
    assert recipe.solver_reward(duel).value == approx(0.6607, abs=1e-4)
    assert recipe.tester_reward(duel._replace(loads=False), suite).value == 0


def test_the_mistake_book_counts_failures_and_forgets_what_is_mastered():
    counts, (one, two), reply = {}, checks_in(TWICE.label), Reply(())
    failed = Suite(reply, [one, two, two], 0, [False] * 3)
    MistakeBook(counts, 1).update("p", [Duel(reply, True, [], [failed])])
    assert (MistakeBook(counts, 1).worst("p"), MistakeBook(counts, 1).worst("q")) == ([two], [])
    MistakeBook(counts, 2).update("p", [Duel(reply, True, [p, True], []) for p in (True, False)])
    assert (MistakeBook(counts, 2).worst("p"), [*counts.values()]) == ([two], [1])


def test_absolute_zeros_check_values():
    earned = [paper("absolute_zero").challenger_reward(solved / 8) for solved in (0, 1, 6, 8)]
    assert earned == [-0.5, 0.875, 0.25, -0.5]
    assert advantages([1, -0.5, -0.5, -1]) == approx([1.4434, -0.2887, -0.2887, -0.8660], abs=1e-4)


@needs_bwrap
def test_only_a_repeatable_program_with_a_result_makes_a_puzzle():
    cases = {
        None: ("def f(x):\n    return {x: (x, 1.5)}", "3"),
        "malformed": ("def f(x):\n    return x", "len('a')"),
        "syntax_error": ("def f(x:", "3"),
        "banned_name": ("from random import random\ndef f(x):\n    return x", "3"),
        "crashed": ("def f(x):\n    return 1 / x", "0"),
        "no_result": ("def f(x):\n    print(x)", "3"),
        "not_repeatable": ("seen = []\ndef f(x):\n    seen.append(x)\n    return len(seen)", "3"),
    }
    proposals = [[Proposal.read("deduction", proposal(*own), None, 0)] for own in cases.values()]
    assert [one.problem for one in in_sandbox(as_puzzle, proposals)] == list(cases)


@needs_bwrap
def test_each_kind_of_puzzle_hides_its_answer_and_is_checked_by_running():
    program = "def f(x):\n    return x * x"
    replies = [proposal(program, "12")] * 2 + [block("2\n12", "input") + block("Hm.", "hint")]
    proposals = [Proposal.read(kind, r, program, 2) for kind, r in zip(KINDS, replies, strict=True)]
    made = in_sandbox(as_puzzle, zip(proposals))
    assert not any(
        secret in one.text for one, secret in zip(made, ("144", "12", "144"), strict=True)
    )
    assert "x * x" not in made[2].text
    answers = (
        [block(value, "output") for value in ("144", "145", "f(12)")],
        [block(given, "input") for given in ("-12", "11", "12) or (144")],
        [block(f"def f(n):\n    return {body}") for body in ("n ** 2", "n + 2")] + [NONSENSE],
    )
    for kind, puzzle, own in zip(KINDS, made, answers, strict=True):
        task = PoolEntry(1, "q", puzzle.text, puzzle.answer, program, kind=kind)
        assert in_sandbox(is_right, [(task, text) for text in own]) == [True, False, None]


@needs_bwrap
def test_cure_chooses_the_sample_that_passes_most_of_its_own_tests(random_model):
    recipe, item = paper("cure"), HeldOut(0, "test", "set", "1", TWICE.text, "twice", CODE)
    script = {"solver": [(on(TESTING), [case("twice(3)", 6), case("twice(2)", 4), NONSENSE])]}
    samples = [Reply((), text=text) for text in programs("twice", "x * x", None, "2 * x")]
    assert call(recipe, "pick", item, samples, roles=policies(recipe, random_model, script)) == 2


PIECES = [*'[]{}(),:="\n\x00', "```", "python\n", "input\n", "assert f(", "1e999"]
PIECES += ["9" * 5000, "(" * 300]
PIECES += [f"<{end}{tag}>" for tag in ("calls", "tools", "input", "output") for end in ("", "/")]


@given(st.lists(st.sampled_from([*PIECES, invention(), json.dumps(GOLD)])).map("".join))
def test_no_reply_breaks_a_reader(text):
    task = Invention.read(text)
    assert 0 <= task.format <= 1 and (task.parsed.problem or 0 <= task.validity <= 1)
    assert 0 <= inventions.accuracy(find_calls(text), [Call("f", {"a": 1})]) <= 1
    assert all(check.kind == "call" for check in read_assertions(find_program(text) or ""))
    assert Proposal.read("deduction", text, None, 2).flaw in (None, "malformed", "syntax_error")
    assert read_test(text, "f") is None or "f(" in text


def test_scores_compare_only_under_the_same_tools_and_time_limit():
    def protocol(kind, **changes):
        item = HeldOut(0, "test", "word_problems", "1", "?", "1", kind)
        return EvalSet(
            paper("agent0", **changes), QuestionSet("test", "", "", "", 0), [item]
        ).protocol

    assert protocol(ANSWER) == protocol(ANSWER) != protocol(ANSWER, tools={"turns": 1})
    assert (
        protocol(CODE, tools={"turns": 1})
        == protocol(CODE)
        != protocol(CODE, sandbox={"seconds": 1.0})
    )
