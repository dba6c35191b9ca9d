"""The report's figures for other ways to answer and for short replies, on made-up replies."""

from dataclasses import replace

from reports import enter_stored, read, rescore, results_of, rewrite, stored, texts

from coevo_core.evaluation.others import OWN, Other, as_json
from tasks.files import EVALS

SETS = {"sums": ("answer", [(1, 1), (1, 1), (0, 1), (0, 0)])}


def page_with(changes, *assignments):
    """`changes` takes a greedy reply's round and number, and gives its new fields."""
    enter_stored()
    rescore(SETS)
    for round in (0, 1):
        rows = stored(EVALS, round)
        rewrite(
            EVALS,
            round,
            [replace(r, **changes(round, int(r.item_id))) if r.greedy else r for r in rows],
        )
    return read(results_of("eval.datasets=[sums.csv]", "eval.grading=lenient", *assignments))


def test_each_way_has_its_score_and_cost_and_the_turnover_is_split_by_layout():
    firsts = [("7", True), ("1", False), (None, False), ("7", True)]

    def others(round, number):
        final = Other(OWN, "", "7", bool(round) and number < 3, 20, 2, 1 + number % 2)
        return {"others": as_json([final, Other("<b>attempt 1", "", *firsts[number], 8, 1, 1)])}

    page = page_with(others)
    own, first = (texts(row, "td, th") for row in page.select("#ways tr")[1:])
    assert own[1:] == ["0.0%", "75.0%", "20", "2.0", "1.50", ""]
    assert first[:6] == ["<b>attempt 1", "50.0%", "50.0%", "8", "1.0", "1.00"]
    assert first[6].startswith("+25.0 (-")
    assert [texts(row, "td, th")[1:] for row in page.select("#turnover tr")[1:]] == [
        ["was laid out as asked", "100.0% 1 of 1", "50.0% 1 of 2"],
        ["was not", "100.0% 1 of 1", ""],
    ]
    assert not page.select("#lengths")


def test_short_replies_are_set_beside_a_lower_limit_that_spends_as_much():
    lengths = [(10, 40, 20, 30), (20, 20, 15, 15)]
    page = page_with(lambda round, n: {"tokens": lengths[round][n]}, "train_solver.shorten=asrr")
    assert [texts(row, "td, th")[1:] for row in page.select("#tokens tr")[1:]] == [
        ["25.0", "50.0%"],
        ["17.5", "25.0%"],
        ["17.5", "75.0%"],
    ]
    assert page.select_one("#lengths .after")["points"].endswith(" 70.0,0.0")
    assert not page.select("#others")
