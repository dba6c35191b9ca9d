import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

from coevo_core.rewards.repetition import bleu_distances, cluster_shares

PAGE = [
    "find the sum of all primes below 20",
    "find the sum of all primes below 30",
    "find the product of all primes below 30",
    "how many diagonals does a hexagon have",
]


def test_the_method_pages_distances():
    distances = bleu_distances(PAGE)
    assert [distances[0, 1], distances[0, 2], distances[1, 2]] == pytest.approx(
        [0.1591, 0.5889, 0.4054], abs=1e-4
    )
    assert distances[3].tolist() == [1, 1, 1, 0]


def test_the_method_pages_shares_come_from_the_mean_distance():
    assert cluster_shares(PAGE, 0.5) == [0.75, 0.75, 0.75, 0.25]
    assert cluster_shares(PAGE, 0.4972) == [0.75, 0.75, 0.75, 0.25]
    assert cluster_shares(PAGE, 0.4970) == [0.5, 0.5, 0.25, 0.25]


def test_a_distance_equal_to_the_threshold_does_not_merge():
    assert cluster_shares(["a b", "c d"], 1.0) == [0.5, 0.5]


def test_malformed_questions_are_singletons_that_count_in_the_batch():
    assert cluster_shares([None, PAGE[0], None, PAGE[1]], 0.5) == [0.25, 0.5, 0.25, 0.5]


def test_small_batches():
    assert cluster_shares([PAGE[0]], 0.5) == [1]
    assert cluster_shares([None, None], 0.5) == [0.5, 0.5]
    assert cluster_shares(["two words", "two words"], 0.5) == [1, 1]


def test_templates_merge_only_when_asked():
    pair = ["Add 3 and 8", "Add 5 and 6"]
    assert cluster_shares(pair, 0.5) == [0.5, 0.5]
    assert cluster_shares(pair, 0.5, merge_templates=True) == [1, 1]


def test_chinese_questions_one_digit_apart_share_a_cluster():
    pair = [f"小明有{n}个苹果他把其中的一半分给了同学请问还剩下多少个" for n in (8, 6)]
    assert cluster_shares(pair, 0.5) == [1, 1]


SENTENCE = st.lists(st.sampled_from("abcA"), min_size=1, max_size=9).map(" ".join)


@given(st.lists(SENTENCE, min_size=2, max_size=5, unique=True))
def test_distances_equal_nltks(texts):
    distances = bleu_distances(texts)
    for j, reference in enumerate(texts):
        for i, hypothesis in enumerate(texts[:j]):
            bleu = sentence_bleu(
                [reference.split()],
                hypothesis.split(),
                smoothing_function=SmoothingFunction().method1,
            )
            assert distances[i, j] == distances[j, i] == pytest.approx(1 - bleu)
