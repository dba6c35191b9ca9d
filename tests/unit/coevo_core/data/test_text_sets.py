"""Short answers, multiple choice, instructions and rubrics: their files, graders and intervals."""

import json
from dataclasses import replace
from pathlib import Path

import nltk
import numpy as np
import pytest
from helpers import SHARED, grade, make_models, make_policy, needs_shared, r_zero
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scripted import KeyedSampler

from coevo_core.data.held_out import load_held_out
from coevo_core.data.sources import load_items
from coevo_core.errors import InputError
from coevo_core.evaluation import intervals
from coevo_core.evaluation.eval_sets import eval_sets, marks
from coevo_core.evaluation.gains import gain_of
from coevo_core.evaluation.scores import Scorecard, score
from coevo_core.evaluation.verdicts import sentence
from coevo_core.grading.grader import same_answer
from coevo_core.grading.instructions import follows, rule_in
from coevo_core.grading.short_answers import (
    find_short,
    occurs_in,
    overlap,
)
from coevo_core.grading.squad import squad_scores
from coevo_core.judging.rulings import read_list, read_ruling
from coevo_core.recipes.documents.seif import CHECKABLE
from coevo_core.recipes.documents.turns import read_turns
from coevo_core.records import TEXT, HeldOut, Item
from coevo_core.sampling.reply import Reply
from coevo_core.task.prose import read_prose

RIVER = {"title": "Rivers", "context": "The Rhine ends at Rotterdam."}
ASKED = {"id": "1", "question": "Where does it end?"}
LAYOUTS = {
    "nested": {
        "data": [
            {
                "title": "Rivers",
                "paragraphs": [
                    {
                        "context": RIVER["context"],
                        "qas": [
                            ASKED | {"answers": [{"text": "Rotterdam"}, {"text": "at Rotterdam"}]}
                        ],
                    }
                ],
            }
        ]
    },
    "by passage": [RIVER | {"questions": [ASKED | {"answer": ["Rotterdam", "at Rotterdam"]}]}],
    "flat": RIVER | ASKED | {"answers": {"text": ["Rotterdam", "Rotterdam", "at Rotterdam"]}},
}


@pytest.fixture
def sit(random_model):
    models = make_models(random_model, prompts=None)
    models.prompter.context = None

    def sit(rows, replies, verdicts=(), **settings):
        """`replies` and `verdicts` map a pattern in the prompt to the reply that it gets."""
        Path("set.json").write_text(json.dumps(rows))
        recipe = r_zero(eval={"datasets": ["set.json"], "validation": [], "samples": 0, **settings})
        solver, judge = (
            make_policy(
                models,
                KeyedSampler(models.prompter, {"solver": [(k, [v]) for k, v in dict(own).items()]}),
            )
            for own in (replies, verdicts)
        )
        (one,) = eval_sets(recipe, load_held_out(recipe.settings.eval), lambda: judge)
        sit.evals = one.evaluate({"solver": solver})
        sit.read = models.prompter.decode(solver.sampler.requests[0].prompt)
        return Scorecard("a", [one.protocol], marks(sit.evals))

    return sit


def figures(card):
    return {(row.grading, row.metric): row.score for row in score([card])}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_squad_reads_the_same_in_each_of_its_layouts(layout):
    Path("set.json").write_text(json.dumps(LAYOUTS[layout]))
    assert load_items("set.json", {}) == [
        Item(
            "1", ASKED["question"], "Rotterdam\nat Rotterdam", "", TEXT, RIVER["context"], "Rivers"
        )
    ]


@pytest.mark.parametrize(
    ("answer", "accepted", "exact", "f1", "recall"),
    [
        ("The  Denver Broncos!", "denver broncos", True, 1, 1),
        ("Broncos", "Denver Broncos", False, 2 / 3, 0.5),
        ("it was the Denver Broncos", "Denver Broncos\nBroncos", False, 2 / 3, 1),
        ("no no no", "no", False, 0.5, 1),
        ("2.5", "25", False, 0, 0),
        ("-40 degrees", "40 degrees", False, 0.5, 0.5),
        ("?", "A", False, 0, 0),
        ("theatre", "atre", False, 0, 0),
        (None, "Denver", False, 0, 0),
    ],
)
def test_exact_match_and_f1(answer, accepted, exact, f1, recall):
    assert same_answer(answer or "", accepted) == exact
    assert overlap(answer, accepted) == approx({"f1": f1, "recall": recall})


def test_an_answer_occurs_only_as_whole_words():
    assert [occurs_in(one, "The Blue Danube.") for one in ("blue danube", "Dan")] == [True, False]


@needs_shared
def test_they_agree_with_squads_own_script_as_lm_eval_ships_it():
    from lm_eval.tasks.qasper.metrics import f1_abstractive, normalize_answer

    items = load_items(str(SHARED / "qa/squad_dev.json"), {})
    assert (len(items), len({item.document for item in items})) == (10570, 48)
    for item in items[::3]:
        place = item.passage.find(item.answer)
        for answer in (item.answer.upper(), item.passage[max(place - 7, 0) : place + 20]):
            is_exact = normalize_answer(answer) == normalize_answer(item.answer)
            f1 = f1_abstractive([answer], [item.answer])
            expected = {"squad_em": float(is_exact), "squad_f1": f1}
            assert squad_scores(answer, item.answer) == approx(expected)


def test_squads_rule_is_reported_only_for_its_layout_and_decides_no_grade():
    own = HeldOut(0, "test", "set", "1", "How far?", "25", TEXT)
    squad = replace(own, passage="It is 25 miles.", document="Roads")
    work = [(item, Reply((), text=r"\boxed{2.5}")) for item in (own, squad)]
    ours, theirs = grade(r_zero(), work)
    assert not (ours.is_right or theirs.is_right)
    assert ours.credit == {"f1": 0, "recall": 0}
    assert theirs.credit == ours.credit | {"squad_em": 1, "squad_f1": 1}


def test_short_answers_are_scored_strictly_and_leniently_with_or_without_their_passage(sit):
    rows = [RIVER | {"question": f"Where {n}?", "answer": "at Rotterdam"} for n in range(2)]
    replies = {
        "Where 0": "\\boxed{\\text{Rotterdam}}",
        "Where 1": "Hm.\nThe answer is: at Rotterdam.",
    }
    found = figures(closed := sit(rows, replies))
    assert "Rhine" not in sit.read
    assert (found["strict", "accuracy"], found["lenient", "accuracy"]) == (0, 0.5)
    assert (found["strict", "f1"], found["lenient", "f1"]) == approx((1 / 3, 5 / 6))
    opened = sit(rows, replies, context="passage")
    assert "Rhine" in sit.read
    with pytest.raises(InputError, match="different protocols"):
        score([opened], [closed])
    with pytest.raises(InputError, match=r"'1' in set\.json has none"):
        sit([{"question": "Where?", "answer": "Bern"}], {}, context="passage", answers="text")


def test_a_gain_in_f1_comes_with_the_recall_that_shortening_cannot_raise(sit):
    rows = [{"question": f"Where {n}?", "answer": "Bern"} for n in range(20)]
    long, short = (
        sit(rows, {"": text}, answers="text", metric="f1") for text in ("It is in Bern", "in Bern")
    )
    scores = score([short], [long])
    (top,) = (row for row in scores if row.headline)
    assert (top.metric, top.change, top.verdict) == ("f1", approx(2 / 3 - 0.4), "better")
    said = gain_of(top, scores).reason
    assert "words given, which they cannot raise, moved by +0.0" in said


def test_multiple_choice_stays_a_choice_of_letters_among_text_answers(sit):
    rows = [
        {"question": f"Where {n}?", "choices": ["Bern", "Linz"], "answer": "Bern"} for n in "12"
    ]
    found = figures(
        sit(rows, {"Where 1": "\\boxed{A}", "Where 2": "\\boxed{B}"}, answers="text", metric="f1")
    )
    assert found["strict", "accuracy"] == found["strict", "f1"] == 0.5


def test_intervals_agree_with_resampling_whole_documents():
    rng = np.random.default_rng(0)
    gains = rng.normal(0.05, 0.1, (40, 1)) + rng.normal(0, 0.1, (40, 25))
    names = [f"d{n}" for n in range(40) for _ in range(25)]
    after, before = (intervals.Stratum(1, v.reshape(1, -1), names) for v in (gains, 0 * gains))
    found = intervals.change([after], [before])
    drawn = gains.mean(axis=1)[rng.integers(40, size=(20_000, 40))].mean(axis=1)
    assert (found.low, found.high) == approx(np.quantile(drawn, [0.025, 0.975]), abs=0.003)
    naive = intervals.change([after._replace(documents=())], [before])
    assert found.high - found.low > 3 * (naive.high - naive.low)


@pytest.mark.parametrize(
    ("constraint", "meets", "fails"),
    [
        ("Use no commas.", "One two", "One, two"),
        ("Use fewer than 3 words.", "One two", "One two three"),
        ("use at least 3 words", "One two three", "One two"),
        ('Include the word "owl".', "An Owl flew", "A bat flew"),
        ("Do not use the word owl.", "A bowl", "An owl"),
        ("Write in lowercase.", "the house is by the river", "The house is by the river"),
        ("Write in capitals.", "THE HOUSE IS BY THE RIVER", "The house is by the river"),
        ("Give exactly 2 bullet points.", "- a\n- b", "- a"),
        ('End with "Bye now".', "So. Bye now", "Bye now. So"),
        ("Wrap it in double quotes.", '"Hello"', "Hello"),
    ],
)
def test_a_constraint_that_a_rule_can_check(constraint, meets, fails):
    assert [follows(text, rule_in(constraint)) for text in (meets, fails, "")] == [
        True,
        False,
        False,
    ]


def test_only_whole_known_wordings_are_rules():
    assert all(map(rule_in, CHECKABLE.split(" / ")))
    unknown = ("Be brief.", "Use no commas, unless you must.", 'Include the word "(a+)+$".')
    assert not any(map(rule_in, unknown))


def test_instructions_are_scored_by_prompt_and_by_constraint(sit):
    rules = {"instruction_id_list": ["punctuation:no_comma", "keywords:existence"]}
    rows = [
        {"prompt": f"Write {n}.", "kwargs": [{}, {"keywords": ["owl"], "letter": None}], **rules}
        for n in "123"
    ]
    found = figures(
        sit(rows, {"Write 1": "An owl", "Write 2": "Sure, here:\nAn owl", "Write 3": "A bat"})
    )
    assert (found["strict", "accuracy"], found["lenient", "accuracy"]) == approx((1 / 3, 2 / 3))
    assert (found["strict", "constraints"], found["lenient", "constraints"]) == approx(
        (4 / 6, 5 / 6)
    )
    for names, arguments, cause in (
        (["punctuation:no_coma"], [{}], "Did you mean 'punctuation:no_comma'"),
        (["keywords:existence"], [{"keywords": ["("]}], "does not take"),
        (["keywords:existence"], [{"keywords": None}], "needs keywords"),
        (["keywords:existence"], [], "lists of one length"),
    ):
        with pytest.raises(InputError, match=cause):
            sit([{"prompt": "Write.", "instruction_id_list": names, "kwargs": arguments}], {})


@needs_shared
def test_ifeval_reads_whole_or_says_which_data_it_lacks():
    source = str(SHARED / "instructions/ifeval.parquet")
    try:
        nltk.data.find("tokenizers/punkt_tab")
    except LookupError:
        with pytest.raises(InputError, match="downloader punkt_tab"):
            load_items(source, {})
    else:
        assert sum(len(json.loads(item.answer)) for item in load_items(source, {})) == 834


def test_rubric_scores_are_marked_as_model_judged_and_keep_every_verdict(sit):
    rows = [{"prompt": f"Explain {n}.", "rubric": "- It is clear.\n- It is short."} for n in "123"]
    yes, no = "<verdict>Yes</verdict>", "<verdict>no</verdict>"
    replies = {"Explain 1": "A.", "Explain 2": "B.", "Explain 3": " "}
    verdicts = {
        "Explain 1": yes,
        "Explain 2.*It is clear": no,
        "Explain 2.*It is short": "Perhaps.",
    }
    card = sit(rows, replies, verdicts, metric="rubric")
    assert [row.credit["rubric"] for row in sit.evals] == [1, 0, 0]
    assert [row.error for row in sit.evals] == [None, "unreadable_verdict", None]
    assert json.loads(sit.evals[1].verdicts) == [
        {"criterion": "It is clear.", "reply": no, "score": 0},
        {"criterion": "It is short.", "reply": "Perhaps.", "score": None},
    ]
    (top,) = (row for row in score([card]) if row.headline)
    assert sentence(top) == "The base model's model-judged share of the rubric met on set is 33.3%."


def test_a_small_judge_is_read_from_its_odds():
    assert read_ruling(
        Reply((), odds=(("yes", 0.3), (" Yes", 0.3), ("no", 0.2), ("I", 0.2)))
    ) == approx(0.75)
    assert (
        read_ruling(Reply((), text="<verdict>yes</verdict>", odds=(("yes", 0.3), ("I", 0.7))))
        is None
    )


PIECES = ["```search\n", "```output\n", "```\n", "\\boxed{", "}", "\n", "- ", "a", " ", "9" * 99]
PIECES += [f"<{end}{tag}>" for tag in ("reasoning", "answer", "verdict") for end in ("", "/")]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.integers(0, 2))
def test_no_reply_breaks_a_reader(text, calls):
    turns = read_turns(text, calls)
    assert 0 <= turns.reasoned <= 1 and 0 <= turns.searches <= calls and turns.slips >= 0
    assert 0 <= overlap(find_short(text), "a 9")["f1"] <= 1
    assert (read_prose(text) or "") in text and all(read_list(text, "answer"))
    assert read_ruling(Reply((), text=text)) is None
