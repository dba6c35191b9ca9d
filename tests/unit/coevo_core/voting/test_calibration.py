"""Calibration and the vote on fields, which label texts for the recipes in `jobs`."""

import numpy as np
import pytest

from coevo_core.data.schemas import Schema
from coevo_core.voting.calibration import calibrated
from coevo_core.voting.fields import Candidate, agreed, assigned, quoted

TEXT = "Book 4 seats to New York with tea and cake, quickly"
FIELDS = {
    "city": {"type": "string"},
    "state": {"type": "string"},
    "seats": {"type": "integer"},
    "extras": {"type": "array", "items": {"type": "string"}},
    "speed": {"enum": ["express", "slow"]},
    "paid": {"type": "boolean"},
}


def test_calibration_takes_out_a_liking_and_leaves_a_common_label_common():
    truth = np.repeat([0, 1, 2], [160, 20, 20])
    logprobs = 4 * np.eye(3)[truth] + [0, 9, -5] + np.random.default_rng(0).normal(size=(200, 3))
    chances = calibrated([dict(enumerate(row)) for row in logprobs])
    assert np.mean(logprobs.argmax(1) == truth) < 0.2
    assert np.mean((logprobs - logprobs.mean(0)).argmax(1) == truth) < 0.8
    assert np.mean([max(row, key=row.get) for row in chances] == truth) > 0.95
    assert [sum(row.values()) for row in chances] == pytest.approx([1] * 200)


def test_an_option_whose_scores_swing_widely_gets_no_more_than_its_share():
    truth = np.repeat([0, 1, 2, 3], 100)
    noise = np.random.default_rng(0).normal(size=(400, 4))
    logprobs = (2.5 * np.eye(4)[truth] + noise) * [1, 1, 1, 3]
    chosen = [max(row, key=row.get) for row in calibrated([dict(enumerate(r)) for r in logprobs])]
    assert np.mean(chosen == truth) > np.mean((logprobs - logprobs.mean(0)).argmax(1) == truth)


def test_only_whole_words_of_the_text_are_quotations():
    replies = [
        {"place": "new york", "city": "New York", "n": 4},
        {"a": "Boston", "b": "Yor", "c": ","},
    ]
    assert quoted(replies, TEXT) == {"New York": 1, "4": 1}


def test_each_field_and_each_word_is_used_once_and_a_value_fits_its_field():
    candidates = [
        Candidate("New York", 3, {"city": 0.6, "state": 0.4}),
        Candidate("York", 1, {"city": 0.1, "state": 0.9}),
        Candidate("tea", 1, {"city": 0.9, "state": 0.1}),
        Candidate("cake", 9, {"seats": 1.0}),
        Candidate("4", 1, {"seats": 0.7, "city": 0.3}),
    ]
    choices = assigned(Schema({"properties": FIELDS}), TEXT, candidates)
    assert [*choices.items()] == [("seats", (4, 0.7)), ("city", ("New York", 0.6))]


def test_other_values_need_a_majority_and_their_texts_must_stand_in_the_text():
    schema = Schema({"properties": FIELDS})
    reply = {"extras": ["tea", "cake"], "speed": "express", "paid": False, "seats": 7}
    choices = agreed(schema, TEXT, [reply, reply, {"speed": "fast", "paid": True}, {"paid": True}])
    assert choices == {"extras": (["tea", "cake"], 1), "speed": ("express", 2 / 3)}
    assert not agreed(schema, TEXT, [{"extras": ["tea", "wine"]}] * 3)
