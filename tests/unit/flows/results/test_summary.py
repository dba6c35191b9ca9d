"""The table that ends a run."""

from dataclasses import replace

from reports import enter_stored, rescore, results_of, rewrite, stored

from flows.process.console import print_rows
from flows.results.summary import by_round
from tasks.files import SCORES


def test_a_keep_set_with_another_metric_shares_the_column_of_scores(capsys):
    enter_stored()
    rescore({"towns": ("text", [(0, 1), (0, 0)])}, metric="f1")
    (own,) = (row for row in stored(SCORES) if row.headline)
    kept = replace(own, split="keep", dataset="sums", metric="accuracy", score=0.5)
    rewrite(SCORES, 1, [own, kept])
    rows = by_round(results_of("eval.metric=f1", "eval.grading=lenient"))
    assert [row["lenient f1"] for row in rows] == ["25.0%", "62.5%", "50.0% accuracy"]
    print_rows(rows, "table")
    assert "sums (2, to keep)" in capsys.readouterr().out
