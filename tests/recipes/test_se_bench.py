"""A library goes into the weights: its tasks, their filter, and a whole job on a tiny model."""

import json
import random
from itertools import product
from math import prod
from pathlib import Path

import pytest
from helpers import needs_bwrap, run_here
from recipes import taught
from recipes.playing import policies
from recipes.taught import THINGS, about, thing_in

from coevo_core.config.validation import merge
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.records import Question
from coevo_core.task.library import call_of

pytestmark = needs_bwrap
NAMES = dict(zip(THINGS, "abcd", strict=True))
ROUND = ("generate", "solve", "verify", "filter", "train_solver")


def recipe_on(source, rows=(), **changes):
    Path("zq.py").write_text(source)
    own = {"library": {"path": "zq.py"}, "rehearsal": {"prompts": 0}}
    values = merge(merge(preset_values("se_bench", "smoke"), own), changes)
    return in_memory(configure(values), **dict(rows))


SHOUT = '''def xol(text):\n    """Shout `text`."""\n    return text.upper() or None'''


def test_a_task_trains_without_the_documentation_if_its_call_runs_and_is_found_again(random_model):
    values = [" 'hi'", " 'lo'", " 'so'", " open('x')", " []", " ''"]
    worded = ["Yell `text` for me.", "Yell.", "Please whisper it."]
    script = {"writer": [("literal value", [f"{one}\n" for one in values]), ("", worded)]}
    script["solver"] = [("Yell 'hi'", ["zq.xol('Hi')", "'HI'"]), ("", ["'SO'"])]
    recipe = recipe_on(SHOUT, generate={"questions": 6})
    roles = policies(recipe, random_model, script)
    *_, decisions, rollouts = (play_phase(recipe, name, roles) for name in ROUND)
    assert [one.reason for one in decisions] == [
        *("kept", "kept", "kept", "too_short", "kept", "never_solved"),
        *("malformed", "call_failed", "no_result"),
    ]
    texts = [decisions[number].text for number in (0, 1, 5)]
    assert texts == ["Shout 'hi'.", "Yell 'hi' for me.", "Please whisper it. Use text = 'so'."]
    assert [one.reply.text for one in rollouts[:2]] == ["zq.xol('hi')"] * 2
    assert not any("xol" in roles["solver"].prompter.decode(one.reply.prompt) for one in rollouts)


def test_an_argument_is_passed_by_name_only_if_it_is_optional_or_must_be():
    source = 'def f(a, b=1, /, c=2, *rest, d, e=3):\n    """Does it."""'
    (function,) = recipe_on(source).task.functions
    assert [one.name for one in function.parameters if one.is_required] == ["a", "d"]
    values = {one.name: 7 for one in function.parameters}
    assert call_of(function, values) == "zq.f(7, c=7, d=7, e=7)"


def test_five_samples_yield_an_example_as_often_as_the_method_says(random_model):
    outcomes = [*product((0, 1), repeat=5)]
    asked = [Question(1, str(n), f"Case {n}.", "zq.xol('a')", None, "", "") for n in range(32)]
    replies = ([("1", "zq.xol('A')")[passes] for passes in one] for one in outcomes)
    script = {
        "solver": [(one.text[:-1] + r"\.", own) for one, own in zip(asked, replies, strict=True)]
    }
    recipe = recipe_on(SHOUT, {"questions": asked}, vote={"samples": 5})
    roles = policies(recipe, random_model, script)
    *_, decisions = (play_phase(recipe, name, roles) for name in ROUND[1:4])
    chances = (prod(0.2 if passes else 0.8 for passes in one) for one in outcomes)
    kept = sum(chance for chance, one in zip(chances, decisions, strict=True) if one.kept)
    assert kept == pytest.approx(0.6723, abs=1e-4)


@pytest.mark.slow
def test_it_teaches_a_library_that_the_model_cannot_guess(cli, select, tmp_path, monkeypatch):
    def writing(role, prompt, rng):
        if role != "writer":
            return None
        return about(thing_in(prompt.user), rng)

    taught.script(monkeypatch, writing)
    defined = (f'def {NAMES[one]}():\n    """Get {one}."""\n    return "{one}"' for one in THINGS)
    recipe, rng = recipe_on("\n".join(defined)), random.Random(0)
    rows = ({"task": f"Say {about(t, rng)[4:]}", "call": f"zq.{NAMES[t]}()"} for t in THINGS * 6)
    Path("test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    own = ("generate.questions=160", "vote.samples=0", "solver.max_tokens=10", "eval.keep=[]")
    texts = [recipe.solver_prompt("").system, "zq."]
    flags = taught.tiny_flags(tmp_path / "model", texts, *own, "rehearsal.prompts=0")
    cli("init", "w", "--task", "library", "--data", "zq.py", "--eval", "test.jsonl", *flags)
    run_here()
    base, trained = taught.headlines(select)
    assert base == 0 and trained > 0.85
    assert "best-matching documentation" in Path(cli("report").stdout.strip()).read_text()
    cli("export", "../out")
    assert taught.control_score(select) < 0.6
