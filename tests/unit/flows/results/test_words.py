"""Every code that a table can hold has its plain words."""

import ast
import re
from typing import get_args, get_type_hints

import pytest
from paths import ROOT

from coevo_core.config.evaluation import AlarmName
from coevo_core.recipes.catalog import RECIPES
from coevo_core.sandbox.runner import Execution
from flows.results.words import ALARMS, REASONS, alarm_in_words, counted, reason_in_words

DECIDING = ("recipe", "recipes", "task", "rewards", "voting", "judging", "sql")
FILES = [
    *(path for folder in DECIDING for path in (ROOT / "coevo_core" / folder).rglob("*.py")),
    *(ROOT / "tasks").glob("*.py"),
    ROOT / "coevo_core/grading/questions.py",
]
HOLDS_A_REASON = re.compile(r"problem|error|reason|(?<!de)fault|failed|unread", re.IGNORECASE)
MAY_GIVE_ONE = re.compile(r"str \| None|tuple\[.*, str \| None\]").fullmatch
CHANGES_AN_ENTRY = re.compile(r"(self|.*store)\.drop|self\.add").fullmatch
# The records that hold one, and every function that has a parameter for one.
TAKERS = {"Parsed", "Link", "Decision", "Reward", "Ruling", "Rating"} | {
    name
    for path in (*FILES, ROOT / "coevo_core/training/rollouts.py")
    for name in re.findall(
        r"def (\w+)\([^)]*\b(?:error|problem|reason|fault): str \|", path.read_text()
    )
}


def codes(node):
    """Yields the words that an expression can come to."""
    match node:
        case ast.Constant(str(text)) if re.fullmatch("[a-z_]+", text):
            yield text
        case ast.IfExp(_, one, other) | ast.BinOp(one, _, other) | ast.DictComp(one, other):
            yield from (*codes(one), *codes(other))
        case ast.BoolOp(_, parts) | ast.Tuple(parts):
            yield from (code for part in parts for code in codes(part))
        case ast.Call(ast.Attribute(attr="get" | "fromkeys") | ast.Name("next"), [_, default]):
            yield from codes(default)
        case ast.Subscript(ast.Name(name), key, ast.Store()) if HOLDS_A_REASON.match(name):
            yield from codes(key)


def reasons_in(source):
    for node in ast.walk(ast.parse(source)):
        places = []
        match node:
            case ast.Assign([target], value) | ast.AugAssign(target, _, value):
                keys = value.keys if isinstance(value, ast.Dict) else [value]
                places = [target, *keys] * bool(HOLDS_A_REASON.search(ast.unparse(target)))
            case ast.BoolOp(ast.Or(), [ast.Name("reason"), *others]):
                places = others
            case ast.keyword("problem" | "reason" | "dropped", value):
                places = [value]
            case ast.Call(ast.Name("gate"), _):
                claims = re.findall(r'Claim\("(\w+)"', source)
                yield from (f"failed_{subject}" for subject in claims if subject != "constraint")
            case ast.Call(function, [*_, last]) if CHANGES_AN_ENTRY(ast.unparse(function)):
                places = [last]
            case ast.Call(function, arguments) if ast.unparse(function).split(".")[-1] in TAKERS:
                places = arguments
            case ast.FunctionDef(returns=kind) if kind and MAY_GIVE_ONE(ast.unparse(kind)):
                places = [one.value for one in ast.walk(node) if isinstance(one, ast.Return)]
        yield from (code for place in places for code in codes(place))


def test_the_reasons_in_the_source_are_exactly_those_that_have_words():
    found = {reason for path in FILES for reason in reasons_in(path.read_text())}
    endings = set(get_args(get_type_hints(Execution)["ending"])) - {"finished"}
    assert found | endings == set(REASONS)


@pytest.mark.parametrize(
    "source",
    [
        'run.decide(question, None if fine else "brand_new")',
        'replace(question, problem=question.problem or "brand_new")',
        'reason = "brand_new" if dull else None',
        'reward.unless("brand_new" if slow else None)',
        'faults["brand_new"] = True',
        'def flaw(self) -> str | None:\n    return "brand_new" if dull else None',
        'def read(self) -> tuple[int, str | None]:\n    return 0, "brand_new"',
    ],
)
def test_a_new_reason_would_be_found(source):
    assert set(reasons_in(source)) == {"brand_new"}


def test_every_alarm_has_words_and_no_words_hold_a_code():
    assert set(ALARMS) == set(get_args(AlarmName))
    assert not re.search("_", str([*REASONS.values(), *ALARMS.values()]))
    assert len(set(REASONS.values())) == len(REASONS)


def test_a_code_of_a_users_own_recipe_is_read_as_words():
    assert reason_in_words("not__about_cats") == "not about cats"
    assert reason_in_words("Too rude!") == "Too rude!"
    assert alarm_in_words("too_slow").title == "Too slow"
    assert [counted(n, "reply") for n in (0, 1, 1200)] == ["0 replies", "1 reply", "1,200 replies"]


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_describes_its_method_without_jargon(name):
    others = [recipe.description for other, recipe in RECIPES.items() if other != name]
    assert RECIPES[name].description not in others
    assert not re.search(r"policy|GRPO|SFT|DPO|gradient|advantage|_", RECIPES[name].description)
