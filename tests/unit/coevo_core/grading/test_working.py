"""A calculator corrects slips in sound working, and leaves all other working alone."""

import random

import pytest

from coevo_core.grading.working import bare_sums, recalculated

SHOP = "Ann has $1,200 and buys 3 lamps at $45 each. What is left?"


def boxed(working, answer):
    return f"{working} The answer is \\boxed{{{answer}}}."


def test_a_slip_is_corrected_in_every_later_step():
    reply = boxed("They cost 3 x $45 = $145, so $1,200 - $145 = $1,055 is left.", "1,055")
    right = boxed("They cost 3 x $45 = $135, so $1,200 - $135 = $1065 is left.", 1065)
    assert recalculated(SHOP, reply) == (right, "1065", True)
    assert bare_sums(right) == "3 * 45 = 135. 1,200 - 135 = 1065."


@pytest.mark.parametrize(
    ("question", "working", "answer", "is_complete"),
    [
        (SHOP, "So 1200 - (3 * 45) = 1065.", "1065", True),
        (SHOP, "So 3 lamps * 45 dollars = 135 dollars.", "135", False),
        ("Share 2.5 kg among four.", "So 2.5 / 4 = 0.625.", "0.625", True),
        ("Two boys have 30, and lose 15.", "So 30 - 15 = 15.", "15", True),
    ],
)
def test_sound_working_is_complete_if_no_figure_is_left(question, working, answer, is_complete):
    reply = boxed(working, answer)
    assert recalculated(question, reply) == (reply, answer, is_complete)


@pytest.mark.parametrize(
    ("question", "working", "answer"),
    [
        (SHOP, "So 4 * 45 = 180.", 180),  # a number from nowhere
        (SHOP, "So 45 + 45 = 90.", 90),
        (SHOP, "So 45 - 1200 = 1155.", 1155),
        (SHOP, "So 1200 / 45 = 26.", 26),
        (SHOP, "So 3 * 45 = 135.", 7),
        (SHOP, "So (3 * 45 = 135.", 135),
        (SHOP, "So y = 3, and 3 * 45 = 135.", 135),
        ("It takes 3 hours and 30 minutes.", "So 3 hours + 30 minutes = 210 minutes.", 210),
        ("Add 3 to 20% of 50.", "So 20% of 50 + 3 = 13.", 13),
        ("Take 2 and 3.", "So y - 2 + 3 = 9.", 9),
        ("Share 1.0 among 3.", "So 1.0 / 3 = 0.33.", 0.33),
        ("Share 3 among 0.", "So 3 / 0 = 1.", 1),
    ],
)
def test_working_that_is_unsound_or_may_mean_more_is_never_corrected(question, working, answer):
    assert recalculated(question, boxed(working, answer)) is None


def test_any_text_is_read_without_an_error_and_a_correction_needs_no_second_one():
    rng, pieces = (
        random.Random(0),
        [*"()+-*/x=$ ", "3", "45", "1,200", "007", " + ", " = ", "9" * 30],
    )
    for _ in range(3000):
        claimed = rng.choice(["48", "50"])
        noise = "".join(rng.choices(pieces, k=rng.randint(0, 6)))
        if sound := recalculated(SHOP, boxed(f"So {noise}3 + 45 = {claimed}.", claimed)):
            assert recalculated(SHOP, sound.text) == sound
