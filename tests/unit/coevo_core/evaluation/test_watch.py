"""Signs of collapse, the choice of `best`, early stopping and the probe's advice."""

from dataclasses import replace

import pytest
from helpers import attempts

from coevo_core.config.evaluation import EarlyStop
from coevo_core.evaluation.alarms import raise_alarms
from coevo_core.evaluation.health import measure_health, variety
from coevo_core.evaluation.probe import suggest_band
from coevo_core.evaluation.selection import best_round, stop_of
from coevo_core.records import Alarm, Decision, Gate, Health, Mark, Question, Score, Step, Vote

HEALTHY = Health(1, 0.9, 0.9, 20, "4", 0.2, 0.6, 20, 50, 0.1, 1.0, 1.0, 0.7, 20)
STEP = Step(1, "solver", 1, 0.0, 1.0, None, 0.0, 0.5, 1.0, 1.0, 0.0, 0.0, 1.0)
SHOP = "A shop sells {} pens on Monday and {} on Tuesday. How many pens is that?"
TRAIN = "How far does a train go in three hours at ninety kilometres an hour?"


def curve(split, *values):
    return [
        replace(
            Score(round, split, split, "accuracy", "lenient", True, 100, value, 0, 1, 0, 0),
            change=value - values[0] if round else None,
        )
        for round, value in enumerate(values)
    ]


def test_questions_that_differ_only_in_numbers_are_copies_within_and_across_rounds():
    written = [SHOP.format(3, 8), SHOP.format(5, 6), SHOP.format(70, 1), TRAIN]
    assert variety(written, []) == (0.5, None)
    assert variety(written, [SHOP.format(2, 2)]) == (0.5, 0.25)
    assert variety([], written) == (None, None)


def test_health_counts_equal_labels_as_one_and_checks_only_votes_like_the_kept_ones():
    labels = {"a": "1", "b": "1.0", "c": "2", "d": "2"}
    questions = [Question(1, id_, TRAIN, "1", None, "", "w") for id_ in labels]
    votes = [Vote(1, k, v, 1 if k == "d" else 0.5, 4, 0, False, 0) for k, v in labels.items()]
    kept = [Decision(1, k, k != "d", "", TRAIN, v) for k, v in labels.items()]
    marks = [
        Mark(0, split, "set", "item", "strict", True, 4, 0, right, agreement, 0, 0)
        for split, agreement, right in (
            ("validation", 0.5, True),
            ("validation", 0.5, False),
            ("validation", 1.0, True),
            ("test", 0.5, True),
        )
    ]
    health = measure_health(1, questions, attempts("1", None), votes, kept, [STEP], marks)
    assert (health.top_label, health.top_label_share) == ("1", pytest.approx(2 / 3))
    assert (health.vote_accuracy, health.votes_checked) == (0.5, 2)
    assert (health.truncated, health.solver_entropy, health.diversity) == (0.5, 1, 0.25)
    for origin in ({"checked": True}, {"samples": 0}):
        others = [replace(vote, **origin) for vote in votes]
        assert measure_health(1, questions, [], others, kept, [], marks).vote_accuracy is None


@pytest.mark.parametrize(
    ("health", "step", "expected"),
    [
        ({}, {}, []),
        ({"diversity": 0.2}, {}, ["repetition"]),
        ({"novelty": 0.0}, {}, ["no_novelty"]),
        ({"top_label_share": 1.0}, {}, ["one_label"]),
        ({"top_label_share": 1.0, "kept": 2}, {}, []),
        ({"vote_accuracy": 0.3}, {}, ["wrong_labels"]),
        ({"truncated": 0.6}, {}, ["length"]),
        ({"question_words": 90}, {}, ["length"]),
        ({"reply_tokens": 9}, {}, ["length"]),
        ({}, {"entropy": 0.1}, ["entropy"]),
        ({}, {"entropy": 0.1, "sampler_gap": None}, []),  # a step of SFT
        ({}, {"signal": 0}, ["no_signal"]),
    ],
)
def test_each_sign_raises_its_own_alarm(health, step, expected):
    now, steps = replace(HEALTHY, round=2, **health), [STEP, replace(STEP, round=2, **step)]
    assert [alarm.name for alarm in raise_alarms(now, HEALTHY, steps, [])] == expected


@pytest.mark.parametrize(("round", "gap", "raised"), [(1, None, 0), (1, 0.0, 1), (2, None, 1)])
def test_a_challenger_needs_no_signal_before_the_solvers_first_sft(round, gap, raised):
    own = {"challenger": {"signal": 0}, "solver": {"sampler_gap": gap}}
    steps = [replace(STEP, round=round, role=role, **more) for role, more in own.items()]
    assert len(raise_alarms(replace(HEALTHY, round=round), HEALTHY, steps, [])) == raised


@pytest.mark.parametrize(("split", "expected"), [("validation", ["regression"]), ("test", [])])
def test_only_validation_can_raise_a_regression(split, expected):
    (row,) = curve(split, 0.1)
    fall = replace(row, round=1, change=-0.1, change_low=-0.15, change_high=-0.05, verdict="worse")
    assert [alarm.name for alarm in raise_alarms(HEALTHY, HEALTHY, [STEP], [fall])] == expected


def test_best_is_chosen_on_validation_alone_and_may_be_the_base_model():
    tested = curve("test", 0.1, 0.2, 0.3, 0.9)
    assert best_round(curve("validation", 0.40, 0.46, 0.44, 0.31) + tested) == 1
    assert best_round(curve("validation", 0.40, 0.40, 0.39, 0.31) + tested) == 0
    assert best_round(tested) is None
    base, on_fewer = curve("validation", 0.40, 0.60)
    assert best_round([base, replace(on_fewer, change=-0.05)]) == 0


def test_a_run_stops_only_for_what_its_rule_names():
    scores, alarms = curve("validation", 0.40, 0.46, 0.44, 0.31), [Alarm(3, "one_label", "")]
    assert "best in round 1" in stop_of(EarlyStop(patience=2), 3, scores, [], []).cause
    assert "one_label" in stop_of(EarlyStop(alarms=["one_label"]), 3, scores, alarms, []).cause
    assert not stop_of(EarlyStop(patience=3, alarms=["entropy"]), 3, scores, alarms, [])
    assert best_round(scores, [Gate(1, 0, "it forgot")]) != 1


@pytest.mark.parametrize(
    ("right_of_ten", "band"),
    [
        ({2: 7, 3: 8, 4: 10}, (0.375, 0.875)),
        ({2: 2, 3: 8, 4: 10}, (0.625, 0.875)),
        ({2: 1, 3: 5, 4: 10}, (0.625, 1.0)),
        ({2: 1, 3: 2, 4: 3}, None),
    ],
)
def test_the_suggested_band_is_the_widest_with_good_labels(right_of_ten, band):
    outcomes = {votes / 4: [n < right for n in range(10)] for votes, right in right_of_ten.items()}
    assert suggest_band(outcomes, 4) == band
