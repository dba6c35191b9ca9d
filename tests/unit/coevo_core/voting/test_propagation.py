"""Texts are labelled together, from made-up scores whose true labels are known."""

import numpy as np
import pytest

from coevo_core.voting.calibration import calibrated
from coevo_core.voting.propagation import propagated

LABELS = ["first", "second", "third", "fourth"]


def corpus(counts, strength, is_spelled_alike=True):
    """Makes texts from each label's own words, and scores with a signal of that strength."""
    rng, truth = np.random.default_rng(0), np.repeat(range(len(counts)), counts)
    words = [["".join(rng.choice([*"abcdefghijk"], 6)) for _ in range(8)] for _ in counts]
    topics = truth if is_spelled_alike else rng.permutation(truth)
    texts = [" ".join(rng.choice(words[topic], 4)) for topic in topics]
    scores = strength * np.eye(len(counts))[truth] + rng.normal(size=(len(truth), len(counts)))
    scores += [0, 9, -5, 2][: len(counts)]
    return texts, [dict(zip(LABELS, row, strict=False)) for row in scores], truth


def accuracy(chances, truth):
    return np.mean([LABELS.index(max(row, key=row.get)) for row in chances] == truth)


@pytest.mark.parametrize("counts", [[60] * 4, [140, 60, 25, 15], [200, 30]])
def test_texts_that_are_spelled_alike_correct_a_weak_model(counts):
    texts, rows, truth = corpus(counts, 1.2)
    assert accuracy(propagated(texts, rows), truth) > accuracy(calibrated(rows), truth) + 0.05


@pytest.mark.parametrize("counts", [[60] * 4, [140, 60, 25, 15], [200, 30]])
def test_a_strong_model_is_swayed_neither_by_spelling_nor_by_uneven_labels(counts):
    texts, rows, truth = corpus(counts, 6, is_spelled_alike=False)
    assert accuracy(propagated(texts, rows), truth) > 0.99


def test_spelling_that_says_nothing_of_the_label_does_not_harm_a_weak_model():
    texts, rows, truth = corpus([60] * 4, 2, is_spelled_alike=False)
    assert accuracy(propagated(texts, rows), truth) > accuracy(calibrated(rows), truth) - 0.02


@pytest.mark.parametrize("count", [0, 1, 10, 11, 30])
@pytest.mark.parametrize("text", ["the same", "?", "退款"])
def test_texts_and_scores_that_are_all_equal_still_get_chances(count, text):
    chances = propagated([text] * count, [{"a": -1.0, "b": -3.0}] * count)
    assert [sum(row.values()) for row in chances] == pytest.approx([1] * count)
