"""From replies to scores, intervals and verdicts."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_models, make_policy, r_zero
from scripted import KeyedSampler

from coevo_core.config.evaluation import CREDITS
from coevo_core.errors import InputError
from coevo_core.evaluation import intervals
from coevo_core.evaluation.eval_sets import eval_sets, marks
from coevo_core.evaluation.gains import gain_of
from coevo_core.evaluation.intervals import Stratum
from coevo_core.evaluation.scores import Scorecard, headline, pass_at, score
from coevo_core.evaluation.verdicts import METRICS, range_warnings
from coevo_core.records import HeldOut

RIGHT, WRONG, OTHER = "\\boxed{14}", "\\boxed{3}", "\\boxed{5}"


@pytest.fixture(scope="module")
def sit(random_model):
    models = make_models(random_model)

    def sit(replies, question="q", **settings):
        """Each question has its greedy reply, then its samples. Every answer is 14."""
        recipe = r_zero(eval={"validation": [], "samples": len(replies[0]) - 1, **settings})
        items = [
            HeldOut(0, "test", "word_problems", str(n), f"{question}{n}", "14")
            for n in range(len(replies))
        ]
        (one,) = eval_sets(recipe, items)
        script = {"solver": [(rf"{question}{n}\b", own) for n, own in enumerate(replies)]}
        policy = make_policy(models, KeyedSampler(models.prompter, script), max_tokens=30)
        return Scorecard("a", [one.protocol], marks(one.evaluate({"solver": policy})))

    return sit


def by_metric(scores, grading="lenient"):
    return {row.metric: row for row in scores if row.grading == grading}


def side(*seeds):
    return [Stratum(1, np.array(seeds, dtype=float))]


def moved(gained, lost, items):
    rest = [0] * (items - gained - lost)
    return side([1] * gained + [0] * lost + rest), side([0] * gained + [1] * lost + rest)


def test_every_metric_worked_by_hand(sit):
    card = sit(
        [
            [WRONG, RIGHT, "\\boxed{28/2}", WRONG, OTHER, "so it is 14"],
            [RIGHT, WRONG, WRONG, OTHER, "long " * 40, "I really do not know what it could be"],
        ]
    )
    strict = by_metric(score([card]), "strict")
    assert {metric: row.score for metric, row in strict.items()} == pytest.approx(
        {"accuracy": 0.5, "greedy": 0.5, "majority": 0.5}
        | {"pass@1": 0.2, "pass@2": 0.35, "pass@4": 0.5, "pass@5": 0.5}
    )
    assert (strict["pass@1"].no_answer, strict["pass@1"].truncated) == pytest.approx((0.25, 1 / 12))
    assert by_metric(score([card]))["pass@1"].score == pytest.approx(0.3)


def test_a_checkers_scores_beyond_its_range_count_in_full(sit):
    plain = sit([[RIGHT, RIGHT]] * 20)

    def card(rewards):
        credits = [{"score": one, "reward": one} if one else {"score": 0.0} for one in rewards]
        pairs = (pair for own in plain.marks.values() for pair in zip(own, credits, strict=True))
        return Scorecard("a", plain.protocols, (replace(m, credit=own) for m, own in pairs))

    before, after = card([-100, -80] * 10), card([-40, -20] * 9 + [-30, None])
    row = by_metric(score([after], [before]))["score"]
    # The unscored reply counts as the worst of all.
    assert (row.score, row.change) == pytest.approx((-33.5, 56.5))
    assert row.low < row.score < row.high and 0 < row.change_low < row.change < row.change_high
    assert row.verdict == "better"


def test_every_metric_has_its_own_words():
    assert {*CREDITS} <= METRICS.keys()


def test_pass_at_k_needs_k_samples():
    assert pass_at(2, 5, 2) == pytest.approx(0.7)
    with pytest.raises(InputError, match="pass@8 needs 8 samples"):
        pass_at(8, 5, 2)


def test_time_outs_stay_in_the_denominator(sit, monkeypatch):
    monkeypatch.setattr(
        "coevo_core.task.base.same_answer", lambda answer, _: {"14": True, "3": False}.get(answer)
    )
    card = sit([[RIGHT]] * 6 + [[WRONG]] * 2 + [[OTHER]] * 2)
    assert by_metric(score([card]))["accuracy"].score == 0.6


def test_a_question_that_fills_the_context_counts_as_wrong(sit, caplog):
    row = by_metric(score([sit([[RIGHT]], question="why " * 2000)]))["accuracy"]
    assert (row.items, row.score, row.truncated) == (1, 0, 1)
    assert "fill the context" in caplog.text


@pytest.mark.parametrize(
    ("before", "after", "verdict", "kind"),
    [
        (["It is 14"] * 3, [RIGHT] * 3, "inconclusive", "format"),
        ([RIGHT, RIGHT, WRONG], [RIGHT] * 3, "better", "sharpening"),
        ([WRONG, RIGHT, WRONG], [RIGHT] * 3, "better", "sharpening"),
        ([WRONG] * 3, [RIGHT] * 3, "better", "new ability"),
        (["I do not know what it could be"] * 3, [RIGHT] * 3, "better", "format"),
        (["It is 14"] * 3, [WRONG] * 3, "worse", "nothing"),
        ([WRONG] * 3, [OTHER] * 3, "inconclusive", "nothing"),
    ],
)
def test_a_change_is_called_by_its_name(sit, before, after, verdict, kind):
    first, last = (sit([replies] * 20, metric="pass@1") for replies in (before, after))
    scores = score([last], [first])
    (top,) = headline(scores, "test")
    assert (top.metric, top.grading, top.verdict) == ("pass@1", "lenient", verdict)
    assert (gain := gain_of(top, scores)).kind == kind and kind in gain.reason.lower()


def test_a_gain_is_split_into_readable_replies_and_right_answers(sit):
    mute = "I do not know what it could be"
    first = sit([[mute]] * 5 + [[WRONG]] * 10 + [[RIGHT]] * 5)
    last = sit([[RIGHT]] * 13 + [[WRONG]] * 2 + [[mute]] + [[RIGHT]] * 4)
    (top,) = headline(scores := score([last], [first]), "test")
    assert (top.change, top.in_answers) == pytest.approx((12 / 20, 8 / 20))
    kind, reason = gain_of(top, scores)
    assert kind == "new ability or sharpening"
    assert "+60.0 points, +40.0 (" in reason and "+20.0 from replies that became readable" in reason


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"max_tokens": 512}, "the max_tokens of word_problems (4096 and 512)"),
        ({"prompt": "other"}, "the prompt of"),
        ({"questions": "other"}, "the questions of"),
        ({"grader": 0}, "the grader of"),
        ({"dataset": "gsm8k"}, "their data sets"),
    ],
)
def test_scores_under_two_protocols_are_refused(sit, changes, named):
    card = sit([[RIGHT]])
    with pytest.raises(InputError, match="different protocols") as refusal:
        score([card], [Scorecard("b", [replace(card.protocols[0], **changes)], [])])
    assert named in str(refusal.value)


def test_the_r_zero_suite_averages_as_its_paper_does(random_model):
    models = make_models(random_model)
    recipe = r_zero(eval={"datasets": ["r_zero"], "validation": []})
    names = [one.set.name for one in eval_sets(recipe, [])]
    sizes = dict.fromkeys(names, 1) | {"gsm8k": 9}
    items = [
        HeldOut(0, "test", name, str(n), f"q{n}", "14")
        for name in names
        for n in range(sizes[name])
    ]
    scripts = {"gsm8k": [RIGHT], "aime24": [WRONG, *[RIGHT] * 8, *[WRONG] * 24], "bbeh": [RIGHT]}
    sets, evals = eval_sets(recipe, items), []
    for one in sets:
        script = {"solver": [("", scripts.get(one.set.name, [WRONG]))]}
        evals += one.evaluate(
            {"solver": make_policy(models, KeyedSampler(models.prompter, script))}
        )
    scores = score([Scorecard("a", [one.protocol for one in sets], marks(evals))])
    found = {row.dataset: row.score for row in scores if row.headline}
    assert len(evals) == 18 + 3 * 32
    assert (found["aime24"], found["maths"]) == pytest.approx((8 / 32, 1.25 / 7))
    assert headline(scores, "test")[0].score == pytest.approx((1.25 / 7 + 1) / 4)


@pytest.mark.parametrize(("right", "word"), [(0, "too hard"), (10, None), (19, "too easy")])
def test_a_validation_set_at_the_floor_or_the_ceiling_is_flagged(sit, right, word):
    scores = score([sit([[RIGHT]] * right + [[WRONG]] * (20 - right))])
    warnings = range_warnings([replace(row, round=0, split="validation") for row in scores])
    assert [word in warning for warning in warnings] == [True] * bool(word)


@pytest.mark.parametrize(
    ("gained", "lost", "items", "expected"),
    [
        (2, 0, 30, "inconclusive"),
        (0, 0, 64, "inconclusive"),
        (3, 0, 3, "inconclusive"),
        (5, 0, 10, "inconclusive"),
        (20, 3, 200, "better"),
        (3, 20, 200, "worse"),
    ],
)
def test_noise_is_not_sold_as_gain(gained, lost, items, expected):
    assert intervals.verdict(intervals.change(*moved(gained, lost, items))) == expected


def test_an_interval_and_a_p_value_worked_by_hand():
    # 2.5 up and 0.5 down of 32: 0.0625 +- 1.96 * sqrt(3 - 4/32) / 32
    expected = (2 / 30, -0.04135, 0.16635)
    assert intervals.change(*moved(2, 0, 30)) == pytest.approx(expected, abs=1e-5)
    assert intervals.sign_test(*moved(2, 0, 30)) == pytest.approx(0.5)


def test_seeds_that_disagree_widen_the_interval():
    base, small, large = ([1] * right + [0] * (400 - right) for right in (100, 104, 180))
    assert intervals.verdict(intervals.change(side(large, large), side(base))) == "better"
    assert intervals.verdict(intervals.change(side(small, large), side(base))) == "inconclusive"


def test_seeds_that_swamp_the_questions_give_students_interval():
    seeds = side(*([score] * 10**6 for score in (0.4, 0.5, 0.6)))
    assert intervals.level(seeds) == pytest.approx((0.5, 0.2516, 0.7484), abs=1e-3)


def test_documents_that_agree_never_narrow_an_interval():
    values = np.array([[0.0, 1.0] * 20])
    grouped = intervals.level([Stratum(1, values, [f"d{n // 2}" for n in range(40)])])
    assert grouped.low <= intervals.level([Stratum(1, values)]).low


@pytest.mark.parametrize(
    ("questions", "samples", "seeds"), [(30, 1, 1), (200, 4, 1), (200, 4, 3), (30, 32, 2)]
)
def test_intervals_hold_the_true_change_about_95_times_in_100(questions, samples, seeds):
    rng, hits = np.random.default_rng(0), 0
    for _ in range(1000):
        chance = rng.uniform(0.2, 0.7, questions)
        gain = 0.05 + rng.uniform(-0.15, 0.15, questions)
        luck = rng.uniform(-0.04, 0.04, (seeds, 1)) * (seeds > 1)
        before, after = (rng.binomial(samples, p) / samples for p in (chance, chance + gain + luck))
        _, low, high = intervals.change(side(*after), side(before))
        hits += low <= 0.05 <= high
    assert hits >= 930
    assert hits <= 990 or samples > 4  # with many samples, the made-up questions widen it
