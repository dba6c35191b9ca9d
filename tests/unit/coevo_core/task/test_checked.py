"""A user's checker and TRL's reward functions score replies, and a broken one says why."""

import json
import sys
from pathlib import Path

import pytest

from coevo_core import scheduler
from coevo_core.errors import InputError, RunError
from coevo_core.evaluation.eval_sets import no_judge
from coevo_core.recipes.catalog import configure
from coevo_core.records import HeldOut, PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.task.checked import _process

CHECKERS = """
import os, time

def check(prompt, reply, row):
    print("noise")
    odd = {"raise": lambda: 1 / 0, "nan": lambda: float("nan"), "pass": lambda: None,
           "hang": lambda: time.sleep(600), "die": lambda: os._exit(1), "text": lambda: "1"}
    return odd[reply]() if reply in odd else prompt == "Say it." and reply == row["word"]

def length(completions, completion_ids, **kwargs):
    return [-len(ids) for ids in completion_ids]

async def thinks(prompts, completions, word):
    assert [turn["role"] for turn in prompts[0]] == ["system", "user"] and word == ["hi"] * 2
    return [5.0 if "<think>" in one[0]["content"] else None for one in completions]

def rank(completions, **kwargs):
    said = [one[0]["content"] for one in completions]
    return [sorted(said).index(one) for one in said]

both = [length, thinks]

def short(prompt):
    return 1
"""
CHAT = [{"role": "system", "content": "Obey."}, {"role": "user", "content": "Say it."}]


@pytest.fixture
def task(monkeypatch):
    Path("mine.py").write_text(CHECKERS)
    Path("rows.jsonl").write_text(json.dumps({"prompt": CHAT, "word": "hi"}))
    monkeypatch.syspath_prepend(Path.cwd())
    made = []

    def make(name, **own):
        made.append(configure({"recipe": "grpo", "task": f"mine:{name}", "checker": own}).task)
        return made[-1]

    yield make
    for one in made:
        _process(one.settings.task, one.settings.checker.seconds, Path.cwd()).close()
    sys.modules.pop("mine")


def checks(task, *texts):
    (item,) = task.load("rows.jsonl", {})
    question = PoolEntry(0, item.id, item.question, item.answer)
    replies = (Reply((), (7,) * len(text), text=text) for text in texts)
    return scheduler.run(scheduler.gather(task.check(question, reply) for reply in replies))


def test_a_failure_leaves_only_its_own_reply_unscored_with_the_reason(task, capfd):
    odd = ["raise", "nan", "text", "die", "pass"]
    found = checks(task("check"), *odd, "hi", "<think>no</think>hi", "no", "<think>hi")
    assert [(one.value, one.weight) for one in found[5:]] == [(1, 1), (1, 1), (0, 1), (0, 1)]
    reasons = ["ZeroDivisionError: division by zero (mine.py, line 8)", "returned nan"]
    reasons += ["returned '1'", "its process died", "returned None"]
    assert all(why in one.problem and not one.weight for why, one in zip(reasons, found))  # noqa: B905
    assert "noise" not in capfd.readouterr().out


def test_a_checker_that_hangs_is_given_up_on_and_started_again(task):
    hung, after = checks(task("check", seconds=1.0), "hang", "hi")
    assert "took over 1 s" in hung.problem and after.value == 1


def test_the_run_stops_if_most_replies_fail_or_none_is_scored(task):
    with pytest.raises(RunError, match=r"failed on 3 of 4 replies.*ZeroDivisionError"):
        checks(task("check"), "raise", "raise", "nan", "hi")
    with pytest.raises(RunError, match="no score to any of 16"):
        checks(task("check"), *["pass"] * 16)


def test_replies_that_end_early_are_judged_with_their_whole_batch(task):
    def play(own, texts):
        (item,) = own.load("rows.jsonl", {})
        question = PoolEntry(0, item.id, item.question, item.answer)

        def model(texts):
            for number, text in enumerate(texts):
                scheduler.hand_over(number, text)
            return texts

        async def episode(text):
            text = await scheduler.batched(model, text, scheduler.Turn.MODEL)
            return (await own.check(question, Reply((), text=text))).value

        return scheduler.run(scheduler.gather(map(episode, texts)))

    assert sum(play(task("check"), ["raise"] * 8 + ["hi"] * 24)) == 24
    assert play(task("rank"), ["a", "c", "b"]) == [0, 2, 1]


def test_reward_functions_of_trl_add_up_and_see_the_thinking(task):
    plain, thought = checks(own := task("both", worst=-10.0, best=0.0), "hi", "<think>")
    assert (plain.value, thought.value, thought.parts["thinks"]) == (-2, -2, 5)
    (item,) = own.load("rows.jsonl", {})
    held = HeldOut(0, "test", "rows", item.id, item.question, item.answer)
    grades = (own.grade(held, Reply((), (7,) * n, text="x"), no_judge) for n in (0, 15))
    found = scheduler.run(scheduler.gather(grades))
    assert [(one.is_right, one.credit["score"]) for one in found] == [(True, 1), (False, -0.5)]


@pytest.mark.parametrize(
    ("name", "cause"), [("short", "must take .prompt, reply, row."), ("os", "is not a Task")]
)
def test_something_that_is_no_checker_is_refused(task, name, cause):
    with pytest.raises(InputError, match=cause):
        task(name).validate()
