"""A judge's reply becomes a rating, or is unreadable."""

from pytest import approx

from coevo_core.evaluation.health import measure_health, with_judge
from coevo_core.grading.tags import box_format, tag_format
from coevo_core.judging.ratings import UNREADABLE, rating_of, read_score, read_verdict
from coevo_core.records import PoolEntry, Verdict
from coevo_core.sampling.reply import Reply

RIGHT = "So \\boxed{7}"


def scores(*numbers):
    return [f"<score>{number}</score>" for number in numbers]


def test_only_a_tagged_score_on_the_scale_is_a_verdict():
    assert [read_score(text) for text in scores(1, 10, "4/10")] == [0, 1, approx(1 / 3)]
    assert {read_score(text) for text in ("I give it 9", "<score>9", *scores(0, 85, ""))} == {None}
    lost = rating_of([Reply((), text="9")])
    assert (lost.value, lost.error, lost.reaches(0.3)) == (0.5, UNREADABLE, False)
    assert [tag_format("<a>x</a>" * n, "a") for n in (0, 1, 2)] == [0, 1, 0.5]
    assert [box_format(RIGHT * n) for n in (0, 1, 2)] == [0, 1, 0.5]


def test_a_weighed_judge_gives_its_mean_score_unless_it_would_write_none():
    def verdict(*odds):
        return read_verdict(Reply((), text="<score>1</score>", odds=odds))

    assert verdict(("9", 0.3), (" 9", 0.3), ("3", 0.2), ("no", 0.2)) == approx(6.5 / 9)
    assert (verdict(("9", 0.4), ("no", 0.6)), verdict()) == (None, 0)
    assert verdict(("1", 0.9), ("9", 0.1)) is None  # it may have meant 10


def test_a_judge_is_checked_against_true_answers():
    cases = (("q", "7", 1.0), ("q", "9", 1.0), ("q", None, 0.0), ("q", "7", None), ("x", "7", 1.0))
    verdicts = [Verdict(1, id_, "answer", answer, "", score) for id_, answer, score in cases]
    health = with_judge(measure_health(1, *[[]] * 6), verdicts, [PoolEntry(0, "q", "?", "7")])
    assert (health.unreadable, health.verdicts_checked) == (0.2, 3)
    assert health.judge_agreement == approx(2 / 3)
