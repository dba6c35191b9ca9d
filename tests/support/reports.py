"""Makes up a run's test replies inside a stored workspace, and reads a report back."""

import json
import os
import re
import subprocess
import tarfile
from collections import Counter
from dataclasses import replace

from bs4 import BeautifulSoup
from paths import WORKSPACES

from coevo_core.evaluation.eval_sets import marks
from coevo_core.evaluation.scores import Scorecard, score
from coevo_core.evaluation.verdicts import percent
from coevo_core.records import Eval, HeldOut
from flows.pipeline import Pipeline
from flows.report.page import render
from flows.results.comparison import run_of
from flows.results.rounds import Results
from flows.results.verdict import conclude
from flows.results.words import ALARMS, REASONS, reason_in_words
from flows.workspace import Params
from tasks.files import EVALS, HELD_OUT, MARKS, PROTOCOLS, SCORES
from tasks.parquet import read_rows, write_rows

TRUTHS = {
    "answer": "42",
    "text": "Paris\nCity of Light",
    "code": json.dumps([["call", f"double({n})", str(2 * n)] for n in range(7)]),
    "calls": json.dumps([{"book": {"city": ["Oslo", "OSL"], "seats": [1, ""]}}]),
    "instructions": json.dumps([["length_constraints:number_words", {"num_words": 30}]]),
    "rubric": json.dumps(["Names a date.", "Is polite."]),
}
OUTCOMES = {(0, 1): "won", (1, 0): "lost", (1, 1): "right", (0, 0): "wrong"}


def enter_stored(recipe="r_zero"):
    with tarfile.open(WORKSPACES / f"format-1-{recipe}.tar.xz") as file:
        file.extractall(filter="data")
    os.chdir("workspace")
    subprocess.run(["git", "init", "--quiet"], check=True)


def rewrite(table, round, rows):
    table.path(round).unlink()
    write_rows(table.path(round), table.record, rows, {})


def stored(table, round=1):
    return [*read_rows(table.path(round), table.record)]


def results_of(*assignments, last=1):
    return Results(Pipeline(Params.read(assignments)), last)


def rescore(sets, metric="accuracy", grading="lenient", unseen=0, text=""):
    """`sets` maps a name to its kind, and to whether each question is right before and after.

    The last `unseen` questions of the first set are not scored after training. Both samples
    come out the other way, and so does strict grading, so that a mix-up shows.
    """
    items = [
        (
            HeldOut(0, "test", name, str(n), f"Question {n} of {name}?{text}", TRUTHS[kind], kind),
            pair,
        )
        for name, (kind, pairs) in sets.items()
        for n, pair in enumerate(pairs)
    ]
    rewrite(HELD_OUT, 0, [item for item, _ in items])
    first = len(next(iter(sets.values()))[1])
    protocol, cards = replace(stored(PROTOCOLS)[0], metric=metric, grading=grading, samples=2), []
    for round in (0, 1):
        own = items[: first - unseen * round] + items[first:]
        evals = [
            _eval(round, item, n, pair[round], text) for item, pair in own for n in (None, 0, 1)
        ]
        protocols = [replace(protocol, round=round, dataset=n, averaged_in=n) for n in sets]
        cards.insert(0, Scorecard("", protocols, marks(evals)))
        rewrite(EVALS, round, evals)
        rewrite(MARKS, round, marks(evals))
        rewrite(PROTOCOLS, round, protocols)
        rewrite(SCORES, round, score(cards[:1], cards[1:]))
    names = ",".join(f"{name}.csv" for name in sets)
    return results_of(
        f"eval.datasets=[{names}]", f"eval.metric={metric}", f"eval.grading={grading}"
    )


def _eval(round, item, sample, is_right, text):
    is_right = bool(is_right) == (sample is None)
    answer = None if not is_right and item.item_id.endswith("0") else "7"
    credit = {"f1": 0.25 + 0.75 * is_right} if item.kind == "text" else {}
    return Eval(
        *(round, "test", item.dataset, item.item_id, sample is None, sample, item.question, ""),
        f"Reply {sample} of round {round} to {item.item_id}.{text}",
        *("7", not is_right, answer, is_right, False, False, 5, "w", item.kind),
        credit=credit,
        lenient_credit=credit,
    )


def twin(results, seed=0, **method):
    """Makes another run that came out just as this one did."""
    own = run_of(results, results.last, "twin")
    return replace(own, seed=seed, method=own.method | method)


def read(results, others=()):
    return parse(render(results, conclude(results, others)))


def parse(html):
    return BeautifulSoup(html, "html.parser")


def texts(page, selector):
    return [" ".join(found.get_text().split()) for found in page.select(selector)]


def tiles(page):
    return {li["class"][0]: int(li.b.text.replace(",", "")) for li in page.select(".tiles li")}


def check_against_tables(page, select, grading="lenient"):
    """Recounts in Python, from whole tables, what the page counts in SQL."""
    last = max(row["round"] for row in select("select round from scores"))
    tested = f"where split = 'test' and grading = '{grading}'"
    _check_answers(
        page, select(f"from marks {tested}") + select(f"from baseline_marks {tested}"), last
    )
    _check_questions(page, select)
    for row in select("select role, round, avg(reward) r, count(*) n from rollouts group by all"):
        cells = texts(page, f"[data-role={row['role']}] tr:nth-child({row['round'] + 1}) td")
        assert abs(float(cells[1]) - row["r"]) < 0.00051 and cells[2] == f"{row['n']:,}"
        chart = page.select_one(f"[data-role={row['role']}]").find_previous("figure")
        high, low = map(float, texts(chart, ".scale span"))
        drawn = high - float(chart.select("line")[row["round"] - 1]["y1"]) / 100 * (high - low)
        assert abs(drawn - row["r"]) < 0.01
    top = select("from scores where headline and split = 'test'")[-1]
    figures = [percent(top["score"] - top["change"]), percent(top["score"])]
    assert texts(page, "#verdict .bar b")[bool(top["baseline"]) :][:2] == figures
    assert texts(page, "#rounds table:first-of-type tr:last-child td")[1] == figures[1]
    ours = " ".join(one for one in page.body.strings if not one.find_parent(["bdi", "pre", "code"]))
    assert not {code for code in (*REASONS, *ALARMS, "well_formed") if "_" in code and code in ours}


def _check_answers(page, marks, last):
    right = {(m["round"], m["dataset"], m["item_id"]): m["greedy_correct"] for m in marks}
    pairs = [(right[0, *key[1:]], after) for key, after in right.items() if key[0] == last]
    assert +Counter(tiles(page)) == Counter(OUTCOMES[pair] for pair in pairs)


def _check_questions(page, select):
    decisions = select("select round, question_id, kept, reason from curriculum")
    assert {row["reason"] for row in decisions} <= set(REASONS)
    totals = [int(re.search(r"\d+", text)[0]) for text in texts(page, ".funnel p")]
    assert sum(totals) == len(decisions) == len(page.select(".question"))
    dropped = Counter()
    for bar in page.select(".funnel .bar.before"):
        dropped[bar.span.text.removeprefix("Dropped: ")] += int(bar.b.text)
    assert dropped == Counter(reason_in_words(r["reason"]) for r in decisions if not r["kept"])
    assert sum(map(int, texts(page, "#funnel td:nth-child(3)"))) == len(decisions) - dropped.total()
    attempts = Counter((r["round"], r["question_id"]) for r in select("from attempts"))
    for question in page.select(".question"):
        total = attempts[int(question["data-round"]), question.code.text]
        said = [*map(int, re.findall(r"\d+", question.select_one(".attempts").text))] or [0]
        assert (said[0], said[-1]) == (len(question.select(".attempt")), total)
