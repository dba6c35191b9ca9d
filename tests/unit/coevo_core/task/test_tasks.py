"""Each task's check says right, wrong or could not be scored, and recipes run across tasks."""

import json

import pytest
from helpers import needs_bwrap
from recipes.playing import policies

from coevo_core import scheduler
from coevo_core.config.schema import Settings
from coevo_core.config.validation import merge
from coevo_core.grading.programs import Check, as_label
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.task.catalog import TASKS
from coevo_core.task.maths import Maths


def calls(hour):
    return f'<calls>[{{"name": "wake", "arguments": {{"hour": {hour}}}}}]</calls>'


def program(body):
    return f"```python\ndef f(n):\n    return {body}\n```"


TESTS = as_label([Check("call", "f(1)", "2"), Check("call", "f(2)", "4")])
# A label, a right reply and a wrong one.
CASES = {
    "maths": ("0.5", "\\boxed{\\frac12}", "\\boxed{2}"),
    "documents": ("the Danube", "\\boxed{Danube}", "\\boxed{the Rhine}"),
    "tools": (json.dumps([{"wake": {"hour": [7]}}]), calls(7), calls(8)),
    "instructions": (json.dumps([["punctuation:no_comma", {}]]), "Yes indeed.", "Yes, indeed."),
    "code": (TESTS, program("2 * n"), program("n - 9")),
}
NAMES = [pytest.param(name, marks=[needs_bwrap] * (name == "code")) for name in CASES]


def checked(name, label, text):
    question = PoolEntry(0, "q", "Do it.", label)
    return scheduler.run(TASKS[name](Settings()).check(question, Reply((), text=text)))


@pytest.mark.parametrize("name", NAMES)
def test_a_check_tells_right_from_wrong_and_keeps_the_label_out_of_its_feedback(name):
    label, *texts = CASES[name]
    right, wrong, silent = (checked(name, label, text) for text in (*texts, ""))
    assert [(one.value, one.weight) for one in (right, wrong, silent)] == [(1, 1), (0, 1), (0, 1)]
    assert (right.parts["format"], silent.parts["format"]) == (1, 0)
    assert wrong.feedback != right.feedback and label not in wrong.feedback


def test_a_comparison_that_times_out_is_not_scored(monkeypatch):
    monkeypatch.setattr(Maths, "same", lambda *_: None)
    reward = checked("maths", "1", "\\boxed{2}")
    assert (reward.weight, reward.problem) == (0, "grader_timeout")


def on_task(recipe, task, model, script, label=None, **changes):
    values = merge(preset_values(recipe, "paper"), {"task": task, **changes})
    pool = [PoolEntry(0, "given-0", "Do it.", label, kind=TASKS[task].kind)]
    recipe = in_memory(configure(values), pool=pool)
    return recipe, policies(recipe, model, script)


@pytest.mark.parametrize("name", NAMES)
def test_adastar_imitates_only_the_right_reply_on_every_task_with_a_checker(random_model, name):
    label, right, wrong = CASES[name]
    recipe, roles = on_task(
        "adastar", name, random_model, {"solver": [("", [wrong, right])]}, label
    )
    weights = [(one.reply.text, one.advantage) for one in play_phase(recipe, "train", roles)]
    assert weights == [(wrong, 0), (right, 1)]


@pytest.mark.parametrize("name", ["maths", "documents", "tools"])
def test_ttrl_follows_the_majority_on_every_task_with_votes(random_model, name):
    _, common, rare = CASES[name]
    script, shape = {"solver": [("", [common, rare, common])]}, {"prompts": 1, "samples": 3}
    recipe, roles = on_task(
        "ttrl", name, random_model, script, vote={"samples": 3}, train_solver=shape
    )
    assert [one.reward.value for one in play_phase(recipe, "train", roles)] == [1, 0, 1]


def test_r_zero_writes_and_votes_on_tool_requests(random_model):
    invented = f"<question>Wake me up at 7.</question>{calls(7)}<purpose>Sets an alarm.</purpose>"
    script = {
        "challenger": [("", [invented])],
        "solver": [("wake", [calls(7), calls(7), calls(8)])],
    }
    changes = {"generate": {"questions": 1}, "vote": {"samples": 3}}
    recipe, roles = on_task("r_zero", "tools", random_model, script, **changes)
    *_, (kept,) = (play_phase(recipe, n, roles) for n in ("generate", "solve", "verify", "filter"))
    assert kept.kept and json.loads(kept.label) == [{"name": "wake", "arguments": {"hour": 7}}]
