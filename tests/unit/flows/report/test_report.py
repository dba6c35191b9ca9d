"""What the report says, on the stored workspaces and on made-up replies in them."""

import json
import os
import random
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import change, run_here
from hypothesis import given
from hypothesis import strategies as st
from mlflow import MlflowClient
from reports import (
    OUTCOMES,
    check_against_tables,
    enter_stored,
    parse,
    read,
    rescore,
    results_of,
    rewrite,
    stored,
    texts,
    tiles,
    twin,
)

from coevo_core.recipes.catalog import RECIPES
from coevo_core.records import Alarm
from flows.pipeline import Pipeline
from flows.report import practice
from flows.report.expected import expected
from flows.report.glimpse import glimpse
from flows.report.glossary import Glossary
from flows.report.opening import Opening
from flows.report.page import MOST_CHARACTERS, clipped
from flows.results.identity import plan_of
from flows.results.rounds import finished_here
from flows.results.timings import FAILED, FINISHED, Invocation, StageSpan
from flows.workspace import Params
from flows.workspace.servers import tracking_uri
from tasks.files import ALARMS, ATTEMPTS, CURRICULUM

slow = pytest.mark.slow
GAIN = [(0, 1)] * 20 + [(1, 0)] * 2 + [(1, 1)] * 5 + [(0, 0)] * 13


@pytest.fixture
def workspace():
    enter_stored()


@pytest.mark.parametrize("recipe", ["r_zero", pytest.param("darc", marks=slow)])
def test_a_stored_run_says_what_was_trained_and_counts_as_its_tables_do(recipe):
    enter_stored(recipe)
    page = read(results := finished_here())
    check_against_tables(page, results.tables.rows)
    drawn = results.tables.rows("select distinct question_id from rollouts where role = 'solver'")
    (trained,) = texts(page, "#trained")
    assert f"trained for 1 round on {len(drawn)} questions that it wrote itself" in trained
    assert ("from the documents in documents" in trained) == (recipe == "darc")
    assert texts(page, "#method") == [RECIPES[recipe].description]
    assert {"Challenger.", "Label.", "Round.", "95% interval."} <= set(texts(page, "aside dt"))
    assert not page.select("header .notice")


def test_the_terminal_shows_a_lost_answer_beside_the_won_ones_and_none_that_stayed(workspace):
    lead, *examples = glimpse(rescore({"sums": ("answer", GAIN)})).strip().split("\n\n")
    assert "20 became right and 2 became wrong" in lead
    grades = [[line.split()[:2] for line in one.splitlines()[1:]] for one in examples]
    won = [["before", "wrong"], ["after", "right"]]
    assert grades == [won, won, [["before", "right"], ["after", "wrong"]]]
    assert glimpse(rescore({"sums": ("answer", [(1, 1), (0, 0)] * 5)})) == ""


def test_a_gain_shows_its_won_and_lost_questions_and_is_green_unless_a_control_matches(workspace):
    results = rescore({"sums": ("answer", GAIN)})
    page = read(results)
    assert tiles(page) == {"won": 20, "lost": 2, "right": 5, "wrong": 13}
    assert texts(page, "#verdict .bar b") == ["17.5%", "62.5%"] and page.select(".card.better")
    assert "7 right before training and 25 after" in texts(page, "#relation")[0]
    assert "17.5% and 62.5%" in texts(page, "#relation")[0]
    assert texts(page, "#unanswered")[0].startswith("Of the 20 questions won, 2 had no readable")
    assert texts(page, "#won h3, #lost h3") == ["Won 5 of 20 shown", "Lost 2 of 2 shown"]
    for example in page.select("#lost .example"):
        number = texts(example, "summary")[0].split()[1]
        assert GAIN[int(number)] == (1, 0) and texts(example, ".expected") == ["Expected: 42"]
        assert texts(example, ".box") == [f"Reply None of round {r} to {number}." for r in (0, 1)]
        assert texts(example, ".tag") == ["right", "wrong"]

    page = read(results, [twin(results, control="format_only"), twin(results, seed=1)])
    assert texts(page, "#verdict h2") == ["Verdict: no clear gain over its control"]
    assert not page.select(".better")
    assert texts(page, "#verdict .bar b") == ["17.5%", "62.5%", "62.5%", "62.5%"]
    assert texts(page, "#verdict .bar span")[2:] == [
        "Average of 2 runs",
        "A control that rewards any answer that is laid out as asked",
    ]
    assert "format_only" not in page.select_one("main > #comparison").text


@slow
@pytest.mark.parametrize("seed", range(12))
def test_any_sets_metric_and_grading_count_as_the_marks_do(workspace, seed):
    rng = random.Random(seed)
    kinds = rng.sample(["answer", "text", "code", "calls", "instructions", "rubric"], 1 + seed % 3)
    sets = {f"{k}s": (k, rng.choices([*OUTCOMES], k=rng.randint(3, 30))) for k in kinds}
    metric = ["accuracy", "pass@1", "f1", "pass@2"][seed % 4]
    grading, unseen = rng.choice(["strict", "lenient"]), rng.randint(0, 2)
    results = rescore(sets, metric, grading, unseen)
    page = read(results)
    check_against_tables(page, results.tables.rows, grading)
    assert sum(tiles(page).values()) == sum(len(pairs) for _, pairs in sets.values()) - unseen
    (relation,) = texts(page, "#relation")
    said = {
        "rests on sampled replies": metric.startswith("pass"),
        "partial credit": metric == "f1" and "text" in kinds,
        "averages the sets": len(sets) > 1,
    }
    said |= {"Those are the scores above": not any(said.values()), "leave out": bool(unseen)}
    assert {words: words in relation for words in said} == said
    for outcome, count in (+Counter(tiles(page))).items():
        examples = page.select(f"#{outcome} .example")
        assert f"{len(examples)} of {count} shown" in texts(page, f"#{outcome}")[0]
        for example in examples:
            assert OUTCOMES[tuple(t == "right" for t in texts(example, ".reply .tag"))] == outcome


@pytest.mark.parametrize(
    ("kind", "answer", "parts"),
    [
        ("answer", "[1, 2]", ["[1, 2]"]),
        ("text", "Paris\nLutetia", ["Paris", "Lutetia"]),
        ("code", [["call", "f(1)", "2"]], ["f(1) gives 2"]),
        ("code", [["script", "1\n", "2"]], [r"the input '1\n' prints '2'"]),
        ("calls", [{"go": {"to": ["Å", 2], "n": [""]}}], ['go(to = "Å" or 2, n = left out)']),
        ("calls", [], []),
        ("instructions", [["punctuation:no_comma", {}]], ["punctuation: no comma"]),
        ("rubric", ["Is polite."], ["Is polite."]),
    ],
)
def test_an_expected_answer_is_spelled_out(kind, answer, parts):
    assert expected(kind, answer if isinstance(answer, str) else json.dumps(answer)).parts == parts


@given(st.integers(0, 5 * MOST_CHARACTERS))
def test_a_long_text_keeps_its_ends_and_says_how_much_is_missing(length):
    shown = clipped(text := "<" + "x" * length + ">")
    assert shown[0] + shown[-1] == "<>" and len(shown) < 1.2 * MOST_CHARACTERS
    assert shown == text or f" {length - shown.count('x'):,} characters not shown" in shown


def test_a_term_is_explained_once_in_the_open_page_and_never_for_quoted_text():
    glossary = Glossary()
    assert [*glossary.terms_in("<p class=vote>Entropy</p><bdi>a label</bdi>", True)] == ["Entropy"]
    assert [*glossary.terms_in("its entropy and pass@16", False)] == ["pass@1, pass@4", "Entropy"]
    assert not glossary.terms_in("entropy", True)


def test_parts_of_long_lists_say_so_and_unknown_codes_read_as_words(workspace, monkeypatch):
    monkeypatch.setattr(practice, "MOST_QUESTIONS", 9)
    attempts = stored(ATTEMPTS)
    rewrite(ATTEMPTS, 1, [*attempts, *(replace(one, sample=one.sample + 6) for one in attempts)])
    odd = [replace(one, reason="kept" if one.kept else "too_dull") for one in stored(CURRICULUM)]
    rewrite(CURRICULUM, 1, odd)
    rewrite(ALARMS, 1, [Alarm(1, "one_label", "A message.")] * 5)
    page = read(results_of())
    assert "9 of the 16 questions" in texts(page, "#questions p")[0]
    assert "The first 10 of 12 attempts" in texts(page, ".attempts")
    assert "Dropped: too dull" in texts(page, ".funnel span")
    (alarm,) = texts(page, "#why .notice")
    assert alarm.startswith("Most questions have the same answer.") and "last 3 of 5" in alarm
    assert "too_dull" not in page.text


@given(st.lists(st.integers(0, 60), max_size=200))
def test_a_funnel_lists_few_reasons_and_loses_no_question(reasons):
    funnel = practice.Funnel()
    for reason in reasons:
        funnel.add(not reason, f"rated_{reason}", 2)
    assert len(funnel.reasons) <= practice.MOST_REASONS + 1
    assert funnel.kept + sum(count for _, count in funnel.reasons) == 2 * len(reasons)


def record(status, *stages, cause=""):
    plan = plan_of(Pipeline(Params.read()))
    Invocation(
        plan=plan, rounds=1, pid=0, born=0, status=status, cause=cause, stages=[*stages]
    ).save()


@slow
def test_the_date_is_when_these_weights_were_first_scored(workspace):
    assert "results saved on 27 December 2026" in texts(read(results_of()), "header p")[0]
    own = json.loads(Path("rounds/1/solver/coevo.json").read_text())["hash"]
    for weights, year in (("replaced", 2019), (own, 2020), ("restored over", 2021)):
        time = int((year - 1969.5) * 365.25 * 86_400_000)
        trained = StageSpan(
            round=1, name="round 1 train_solver", end=time, is_done=True, weights=weights
        )
        record(
            FINISHED,
            trained,
            StageSpan(round=1, name="round 1 evaluate", end=time + 1, is_done=True),
        )
    (line,) = texts(read(results_of()), "header p")
    assert "finished on" in line and "July 2020" in line


@slow
def test_the_top_says_if_a_run_is_unfinished_failed_stopped_early_or_a_branch(workspace):
    def notice(*assignments, last=1):
        return texts(read(results_of(*assignments, last=last)), "header .notice")[0]

    assert notice("rounds=3").startswith("This run has not finished. Round 2 of 3 is not done")
    record(FAILED, cause="the disk is full")
    assert notice(last=0).startswith("This run failed. Round 1 of 1 is not done")
    assert notice("rounds=3").endswith("the disk is full")
    rewrite(ALARMS, 1, [Alarm(1, "one_label", "A message.")])
    page = read(results_of("rounds=3", "early_stop.alarms=one_label", "inherited_rounds=1"))
    assert texts(page, "header .notice")[0].startswith("This run stopped early, after round 1 of 3")
    assert "one_label" not in texts(page, "#verdict")[0]
    assert "from another run" in texts(page, "#trained")[0]


def test_the_base_model_alone_has_its_right_and_wrong_answers(workspace):
    rescore({"sums": ("answer", GAIN)})
    page = read(results_of("rounds=0", "eval.datasets=sums.csv", "eval.metric=greedy", last=0))
    assert texts(page, "#verdict h2") == ["Verdict: no verdict yet"]
    assert tiles(page) == {"right": 7, "wrong": 33} and len(page.select(".reply")) == 6
    assert not page.select("#why, #rounds, header .notice")


@slow
def test_a_users_recipe_is_not_passed_off_as_the_one_that_it_extends(workspace, monkeypatch):
    Path("odd.py").write_text(
        "from coevo.extend import RZero\n"
        "class Quiet(RZero): pass\n"
        "class Told(RZero): summary = 'It counts cats.'\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    assert Opening(results_of("recipe=odd:Quiet")).method.startswith("A custom variant of this: ")
    assert Opening(results_of("recipe=odd:Told")).method == "It counts cats."
    assert Opening(results_of("control=random_reward")).method.endswith("the model at random.")


@slow
def test_the_command_names_a_missing_control_shows_a_real_one_and_logs_its_page(workspace, cli):
    change()
    run_here()
    assert "No control run is compared" in Path(cli("report").stdout.strip()).read_text()
    os.chdir(shutil.copytree(".", "../random"))
    change("control=random_reward")
    run_here()
    os.chdir("../workspace")
    html = Path(cli("report", "--against", "../random").stdout.strip()).read_text()
    assert "No control run" not in html
    assert "A control that rewards the model at random" in texts(parse(html), ".bar.other")[0]
    client = MlflowClient(tracking_uri())
    (run,) = client.search_runs(["1"], "params.recipe = 'r_zero'")
    assert Path(client.download_artifacts(run.info.run_id, "report.html")).read_text() == html
