"""What a form or `--set` asks for, and what the pages say of it, with no server."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from coevo_core.config import params_file
from coevo_core.errors import InputError
from coevo_core.recipes.catalog import RECIPES, configure, preset_values
from flows.results.markdown import as_prose, as_text, table
from flows.ui import forms
from flows.workspace import PARAMS, Params

EMPTY = {"rounds": None, "seed": None, "control": "unchanged", "model": " "}


@pytest.fixture
def settings():
    found = configure(preset_values("r_zero", "smoke")).settings
    PARAMS.write_text(params_file.render(found))
    return found


def changes(*assignments):
    return [*map(str, Params.read(assignments, Path()).changes)]


def test_a_form_sends_what_was_filled_in_and_nothing_else(settings):
    assert forms.assignments_of(EMPTY, "") == []
    filled = EMPTY | {"seed": 0, "control": "none", "model": "my models/a b"}
    assert forms.assignments_of(filled, " ") == [
        "seed=0",
        "control=none",
        "model.name=my models/a b",
    ]
    fields = forms.evolve_form(settings).schema["properties"]
    assert {one.get("default") for one in fields.values()} == {None, "unchanged"}
    assert fields["rounds"]["description"].startswith("Now **1**")


@pytest.mark.parametrize(
    ("text", "assignments"),
    [
        ("a.b=1  c=2\nd=3", ["a.b=1", "c=2", "d=3"]),
        ("topic=prime numbers seed=2", ["topic=prime numbers", "seed=2"]),
        ("'stop=the end' \"topic=x y=z\"", ["stop=the end", "topic=x y=z"]),
        ('topic=\'solve x=2\' a="b \\"c\\""', ["topic=solve x=2", 'a=b "c"']),
        ("topic=Euler's sums a=Gauss's", ["topic=Euler's sums", "a=Gauss's"]),
        ('sets=[a, "b c"] n=1', ['sets=[a, "b c"]', "n=1"]),
        ('examples=["If x=2, what is [x]?"]', ['examples=["If x=2, what is [x]?"]']),
        ("low = 0.4 high = 0.8", ["low=0.4", "high=0.8"]),
        ("topic= seed=1", ["topic=", "seed=1"]),
        ("topic=\\frac and 分数 #1", ["topic=\\frac and 分数 #1"]),
    ],
)
def test_other_settings_are_read_as_people_type_them(text, assignments):
    assert forms.assignments_of(EMPTY, text) == assignments


@pytest.mark.parametrize(
    "text",
    ["rounds 3", "rounds: 3", "--set a=1", "'a=1", "a='b c", "=1", "'b'", "a=" + "b " * 10**5],
    ids=lambda text: text[:12],
)
def test_other_text_is_refused_in_the_forms_words(text):
    with pytest.raises(InputError, match=r"^Other settings"):
        forms.assignments_of(EMPTY, text)


@given(st.text("a.= '\"\\[]\n", max_size=30))
def test_any_other_settings_are_assignments_or_one_error(text):
    try:
        assert all("=" in one for one in forms.assignments_of(EMPTY, text))
    except InputError as error:
        assert str(error).startswith("Other settings")


def test_each_change_has_its_old_and_its_new_value(settings):
    assert changes("seed=4", "rounds=1", "tuning.rank=8", "challenger.topic=prime numbers") == [
        "seed from 0 to 4",
        "tuning.rank from 16 to 8",
        'challenger.topic from null to "prime numbers"',
    ]
    assert Params.read(["tuning.rank=16", "seed=0"]).text == PARAMS.read_text()
    PARAMS.write_text(PARAMS.read_text().replace("seed: 0", "seed: many"))
    assert changes("seed=1") == ["seed from many to 1"]


@pytest.mark.parametrize("recipe", RECIPES)
def test_another_recipe_is_taken_or_gets_one_message(settings, recipe):
    try:
        assert Params.read([f"recipe={recipe}"]).recipe.settings.recipe == recipe
    except InputError as error:
        assert str(error) == (
            f"the settings of r_zero do not fit {recipe}, so it needs a workspace of its own. "
            f"`coevo init DIR --recipe {recipe}` makes one."
        )


@given(
    st.lists(st.sampled_from([*"\\`*_[]()<>|~&#!-+=1. a\n", "&lt;", "http://a.b", "`coevo ui`"]))
)
def test_any_text_stays_text_in_markdown(pieces):
    text, parser = "".join(pieces), MarkdownIt().enable(["table", "strikethrough"])
    line = " ".join(text.split())
    for markdown in (as_text(text), f"- {as_text(text)}", table([{"": text}])):
        tokens = parser.parse(markdown)
        spans = [span for token in tokens for span in token.children or ()]
        assert {span.type for span in spans} <= {"text"}
        assert "".join(span.content for span in spans) == line
    prose = [span for token in parser.parse(as_prose(text)) for span in token.children or ()]
    assert {span.type for span in prose} <= {"text", "code_inline"}
