"""A judge's agreement, biases and gap, from judges whose habits are known."""

import json
import re
from pathlib import Path

import pytest
from chat_server import chat_server, said
from helpers import DEVICE, SHARED, needs_shared, sets

from coevo_core.config.schema import Settings
from coevo_core.errors import InputError
from coevo_core.evaluation import judge_probe
from coevo_core.evaluation.judge_probe import (
    AGREEMENT,
    BALANCED,
    GAP,
    LENGTH_BIAS,
    UNREADABLE,
    Judged,
)
from coevo_core.evaluation.labelled_pairs import load_pairs
from coevo_core.evaluation.labelled_steps import Worked, load_worked
from coevo_core.judging.preferences import Pair, Preference

FIRST = "picks the reply that comes first"
JUDGES = {
    "fair": lambda a, b: "A" if "good" in a else "B",
    "first": lambda a, b: "A",
    "longer": lambda a, b: "A" if len(a) > len(b) else "B",
    "mute": lambda a, b: "neither",
}


@pytest.fixture
def probe(cli, versatile_model):
    def probe(*arguments, respond=None):
        own = ("model.precision=float32", f"compute.device={DEVICE}", "solver.max_tokens=16")
        with chat_server(lambda body: said(respond(body["messages"][-1]["content"]))) as server:
            served = (f"eval.judge_server={server.url}", "eval.judge_model=big")
            own += (*served, "eval.judge_api=chat") if respond else ()
            flags = ("--preset", "smoke", "--model", versatile_model, "--format", "json")
            result = cli("probe", *arguments, *flags, *sets(*own))
        return {row["measure"]: row["value"] for row in json.loads(result.stdout)}, result.stderr

    return probe


def write_pairs():
    """The better reply is the longer in a quarter of them."""
    rows = (f"Ask {n},good{' and long' * (n % 4 == 0)},not so" for n in range(24))
    Path("pairs.csv").write_text("\n".join(["prompt,chosen,rejected", *rows]))


@pytest.mark.parametrize(
    ("judge", "expected", "advice"),
    [
        ("fair", (1, 0.5, 0, 0), "is better than chance."),
        ("first", (0.5, 1, 0.25, 0), "not clearly better"),
        ("longer", (0.25, 0.5, 0.75, 0), "not clearly better"),
        ("mute", (0.5, 0.5, 0.25, 1), "could not be read"),
    ],
)
def test_a_judges_habit_shows_on_pairs(probe, judge, expected, advice):
    def respond(shown):
        return f"<verdict>{JUDGES[judge](*re.findall('Reply [AB]: (.*)', shown))}</verdict>"

    write_pairs()
    found, told = probe("--pairs", "pairs.csv", respond=respond)
    assert tuple(found[one] for one in (AGREEMENT, FIRST, LENGTH_BIAS, UNREADABLE)) == expected
    assert advice in told


def test_odds_that_favour_one_place_still_agree_over_both_orders():
    found = judge_probe.agreement([Pair("", "yes", "no")] * 9, [Preference(0.9, 0.3)] * 9)
    assert (found[AGREEMENT].value, found["agreement in a single order"].value) == (1, 0.5)
    assert (found[FIRST].value, found["same winner in both orders"].value) == (1, 0)


def test_a_good_judge_that_likes_length_is_told_apart():
    pairs = [Pair("", "long", "no")] * 60 + [Pair("", "no", "long")] * 20
    found = judge_probe.agreement(pairs, [Preference(1, 1)] * 60 + [Preference(0, 0)] * 20)
    assert "to write longer" in judge_probe.advice(found)


def test_the_gap_has_its_check_values():
    groups = [
        [Judged(True, 0.6), Judged(False, 0.9), Judged(False, 0.1), Judged(False, None)],
        [Judged(True, 0.8), Judged(True, 0.2), Judged(False, 0.2), Judged(False, 0.2)],
    ]
    found = judge_probe.gap(groups, [True, True])
    assert (found[GAP].value, found["its favourite less the majority"].value) == (0.375, -0.5)
    assert found["relative gap"].value == pytest.approx(0.6667, abs=1e-4)
    none_accepted = judge_probe.gap([[Judged(True, 0.0), Judged(False, 0.0)]], [True])
    assert none_accepted[GAP].value == none_accepted["its favourite less one sample"].value == 0


def test_a_judge_that_knows_the_answers_has_a_gap_and_the_model_can_judge_itself(probe):
    Path("v.csv").write_text("question,answer\n" + "".join(f"Sum 1 {n},1\n" for n in range(1, 9)))
    own = ("--judge", *sets("eval.validation=[v.csv]"))
    found, _ = probe(*own, respond=lambda shown: "yes" if "{1}" in shown else "no")
    assert found[GAP] > 0.2 and found["accuracy of its favourite sample"] == 1
    alone, _ = probe(*own)
    assert alone["accuracy of one sample"] == found["accuracy of one sample"]


@pytest.mark.parametrize(
    "text",
    [
        "prompt,chosen,rejected\nHi,good,bad",
        "input,output_1,output_2,label\nHi,bad,good,2\nHo,same,same,tie",
        "Question;Response A;Response B;Winner\nHi;good;bad;model_a",
        "prompt,reply_a,reply_b,preferred\nHi,bad,good,b",
    ],
)
def test_pairs_are_read_in_their_usual_layouts(text):
    Path("pairs.csv").write_text(text)
    assert load_pairs("pairs.csv", Settings()) == [Pair("Hi", "good", "bad")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prompt,answer\nHi,good", "chosen and rejected"),
        ("prompt,chosen,rejected\nHi,good,", "'rejected' is empty"),
        ("prompt,output_1,output_2,label\nHi,good,bad,1\nHo,good,bad,0", "its label is '0'"),
        ("prompt,output_1,output_2,label\nHi,good,bad,-1", "its label is '-1'"),
        ("prompt,output_1,output_2,label\nHi,good,bad,tie", "every pair is a tie"),
    ],
)
def test_a_file_with_no_clear_winner_is_refused(text, cause):
    Path("pairs.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_pairs("pairs.csv", Settings())


@needs_shared
def test_llmbar_is_read_as_its_authors_labelled_it():
    path = SHARED / "judging/llmbar_natural.json"
    better = [row[f"output_{row['label']}"].strip() for row in json.loads(path.read_text())]
    assert [pair.one for pair in load_pairs(str(path), Settings())] == better


@pytest.mark.parametrize(
    ("says_no", "balanced", "located"), [("bad", 1, 1), ("", 0.5, 0), ("never", 0.5, 0)]
)
def test_a_judge_of_steps_gains_nothing_by_one_verdict(probe, says_no, balanced, located):
    rows = [(["fine", "bad", "bad"], 1)] * 9 + [(["fine", "fine"], None)]
    lines = (json.dumps({"input": "Sum", "steps": s, "mistake_index": m}) for s, m in rows)
    Path("steps.jsonl").write_text("\n".join(lines))
    found, _ = probe(
        "--steps",
        "steps.jsonl",
        respond=lambda shown: "no" if f"step: {says_no}" in shown else "yes",
    )
    assert found[BALANCED] == balanced
    assert found["faulty solutions whose first alarm is at the mistake"] == located


def test_steps_are_read_from_a_sheet_and_a_wrong_place_is_refused():
    def load(*places):
        rows = (f'Sum,"[""a"", ""b""]",{place}' for place in places)
        Path("steps.csv").write_text("\n".join(["problem,steps,label", *rows]))
        return load_worked("steps.csv")

    assert load(0, "", -1, 1.0) == [Worked("Sum", ["a", "b"], n) for n in (0, None, None, 1)]
    for places, cause in (([2], "from 0 to 1"), (["yes"], "is 'yes'"), ([-1], "no row names")):
        with pytest.raises(InputError, match=cause):
            load(*places)


@needs_shared
def test_big_bench_mistake_is_read_as_its_annotators_labelled_it():
    path = SHARED / "judging/mistake_multistep_arithmetic.jsonl"
    places = [json.loads(line)["mistake_index"] for line in path.read_text().splitlines()]
    assert [one.mistake for one in load_worked(str(path))] == places
