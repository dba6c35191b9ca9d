from helpers import attempts
from hypothesis import given
from hypothesis import strategies as st

from coevo_core.voting.vote import void_reason, vote


def test_the_method_pages_vote():
    result = vote(attempts("1/2", "1/2", "1/2", "0.5", "3", *[None] * 5))
    assert (result.label, result.agreement, result.abstentions) == ("1/2", 0.4, 5)


def test_abstentions_count_and_never_win():
    result = vote(attempts(*[None] * 5, "7", "7", "7", "9", "2"))
    assert (result.label, result.agreement, result.tied) == ("7", 0.3, False)


def test_with_no_answers_there_is_no_label():
    result = vote(attempts(None, None))
    assert (result.label, result.agreement, result.tied) == (None, 0, False)
    assert void_reason(result, max_abstentions=1) == "no_label"


def test_the_cap_on_abstentions_is_inclusive():
    assert void_reason(vote(attempts(*[None] * 4, *"111111")), 0.4) is None
    assert void_reason(vote(attempts(*[None] * 5, *"11111")), 0.4) == "too_many_abstentions"


@given(st.permutations(["0.2", "1/5", r"\frac{2}{10}", "3", "3"]))
def test_equal_answers_unite_in_any_order(answers):
    result = vote(attempts(*answers))
    assert (result.label, result.agreement, result.tied) == ("0.2", 0.6, False)


@given(st.permutations("4466"))
def test_a_tie_is_flagged_and_broken_the_same_way(answers):
    result = vote(attempts(*answers))
    assert (result.label, result.tied) == ("4", True)


def test_a_shared_word_does_not_unite_answers():
    assert vote(attempts("no solution", "no more than 3")).agreement == 0.5


def test_time_outs_are_counted():
    assert vote(attempts("a", "b", "c"), same=lambda *_: None).timeouts == 3
