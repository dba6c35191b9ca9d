from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coevo_core.grading.accepted import any_of
from coevo_core.grading.answers import final_answer, last_box, solution_answer
from coevo_core.grading.grader import same_answer
from coevo_core.grading.notation import normalise
from coevo_core.grading.numbers import exact_value


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (r"\boxed{2} no, \boxed{\frac{1}{8}}", r"\frac{1}{8}"),
        (r"\boxed {\{1, 2\}}", r"\{1, 2\}"),
        (r"\boxed{0}", "0"),
        (r"\boxed{31", None),
        (r"\boxed{2} or rather \boxed{31", None),
        (r"\boxed{ }", None),
        (r"\boxed{\text{}}", None),
        ("It is 14", None),
        ("\\boxed{" + "9" * 501 + "}", None),
    ],
)
def test_only_a_closed_last_box_is_an_answer(reply, answer):
    assert last_box(reply) == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("It is 14", "14"),
        (r"\boxed{2}, although 3 was close", "2"),
        (r"First 7, so \boxed{31", None),
        ("The answer is 12. That took 3 steps.", "12"),
        ("**Final answer:** 1,250 apples", "1,250"),
        ("She pays $5 and gets $1.50 back.", "1.50"),
        ("We get $x = 2$, and so the area is $3\\sqrt{2}$.", r"3\sqrt{2}"),
        ("The answer is:\n\\[\n\\frac{1}{2}\n\\]\nDone in 2 steps.", r"\frac{1}{2}"),
        ("9 + 14 = 23\n23 - 6 = 17", "17"),
        ("He has 10-3 left, which is -7", "-7"),
        ("Working\n#### 18", "18"),
        ("The answer is (B) 14.", "B"),
        ("The answer is B.", "B"),
        ("Answer: no solution", "no solution"),
        ("(2, 7)", "(2,7)"),
        ("y = 2x + 3", "y=2x+3"),
        ("There is really no way for anyone to tell.", None),
        ("", None),
    ],
)
def test_lenient_reading_also_finds_a_plain_final_answer(reply, answer):
    found = final_answer(reply)
    assert found is None if answer is None else same_answer(found, answer)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1/2", "0.5"),
        (r"\text{58}", "58"),
        ("3{,}400", "3400"),
        (r"1\frac{1}{4}", "1.25"),
        (r"-\dfrac{3}{4}", "-0.75"),
        (r"\$12.50", "12.5"),
        (r"\sqrt{8}", r"2\sqrt{2}"),
        ("(x+1)^2", "x^2+2x+1"),
        ("xy", "y x^1"),
        (r"\text{No solution}", "no solution"),
        (r"11,\! 111,\! 100", "11111100"),
        (r"1\,000", "1000"),
        ("007", "7.0"),
        ("2 1/2", r"\frac52"),
        ("1e3", r"1\times10^{3}"),
        ("1.5 million", "1,500,000"),
        ("0.6666666667", r"\frac{2}{3}"),
        ("0.30000000000000004", "0.3"),
        ("1.41421", r"\sqrt2"),
        ("0.1x", r"\frac{x}{10}"),
        ("1,250 apples", "1250"),
        (r"864 \mbox{ inches}^2", "864"),
        (r"15\,\mathrm{cm}^2", "15 square centimetres"),
        (r"5\text{m}", "5 meters"),
        (r"\frac{270}7\text{ degrees}", r"\frac{270}{7}^\circ"),
        (r"3\pi \text{ units}", r"3 π"),
        (r"25\%", "25"),
        (r"25\%", "0.25"),
        ("52_8", "52_{8}"),
        (r"\text{4:30 p.m.}", r"4:30 \text{ PM}"),
        ("(1+i)^2", "2i"),
        (r"\left( 3, \frac{\pi}{2} \right)", r"(3.0,\pi/2)"),
        (r"\{1\pm\sqrt{5},-2\}", r"-2, 1-\sqrt5, 1+\sqrt{5}"),
        (r"4 \text{ and } 9", "9, 4"),
        (r"\pm 6", "x = 6 or x = -6"),
        (r"\{5\}", "5"),
        (r"\emptyset", r"\{ \}"),
        (r"(-\infty, 2) \cup (3, \infty)", r"(3,+\infty)\cup(-\infty,2)"),
        (r"x \in [-2,7]", "[-2, 7]"),
        (r"-2 \le x \le 7", "[-2,7]"),
        ("x > 2", "2 < x"),
        ("x=5", "5"),
        ("y = 2x + 3", "2x - y + 3 = 0"),
        (r"\begin{pmatrix} 1/5 \\ -2 \end{pmatrix}", "(0.2, -2)"),
        (r"\begin{pmatrix}1&0\\0&1\end{pmatrix}", r"\begin{bmatrix}1 & 0\\0 & 1.0\end{bmatrix}"),
        (r"\text{(C)}", "C"),
        (r"\textbf{(C)}\ 12", "C"),
        ("C) Paris", "(c)"),
        (r"\text{Evelyn}", "evelyn."),
    ],
)
def test_equal_answers(first, second):
    assert same_answer(first, second) is same_answer(second, first) is True


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("3^{-70}", "3^{-71}"),
        ("0.0000002", "0.0000004"),
        ("5", r"5\sqrt{3}"),
        ("x+y=0", "x-y=0"),
        ("4", r"4 \text{ and } 9"),
        ("6", r"\pm 6"),
        ("(2,7)", "(7,2)"),
        ("[1,4)", "[1,4]"),
        ("no solution", "no more than 3"),
        ("on", "no"),
        ("1/0", "2"),
        ("9007199254740995", "9007199254740996"),
        ("10^{50}+1", "10^{50}"),
        ("7^{7^{7^{7}}}", "3"),
        ("0.33", "1/3"),
        ("3.14", r"\pi"),
        ("0.0000002x", "0.0000004x"),
        ("(0.0000002, 1)", "(0.0000004, 1)"),
        ("5 cm", r"5\text{ m}"),
        (r"5\text{ cm}^2", "5 cm"),
        ("5 million", "5"),
        ("5 or more", "5"),
        ("3 squared", "3"),
        ("4 t", "4"),
        ("2 xy", "2"),
        (r"2\mathrm{i}", "2"),
        (r"0.25\%", "25"),
        ("52_8", "52_9"),
        ("4:30", "2:15"),
        ("4:30 a.m.", "4:30 p.m."),
        ("1,2", "12"),
        ("1,2", "(1,2)"),
        ("1,1,2", "1,2,2"),
        ("(1,2,3)", "(1,2)"),
        (r"\{1,2\}", "[1,2]"),
        ("x > 2", r"[2,\infty)"),
        ("x > 2", "2"),
        ("x=5", "y=5"),
        ("2x+y=5", "5"),
        ("x=1, y=2", "x=2, y=1"),
        ("3R^2", "3r^2"),
        (r"\begin{pmatrix}1&2\\3&4\end{pmatrix}", r"\begin{pmatrix}1&3\\2&4\end{pmatrix}"),
        ("(A)", "(B)"),
        ("(A) or (B)", "A"),
        ("A, B", "A"),
        ("(a)(b+1)", "A"),
        ("ant, bee", "bee, ant"),
    ],
)
def test_different_answers(first, second):
    assert same_answer(first, second) is same_answer(second, first) is False


def test_model_text_is_never_executed(tmp_path):
    proof = tmp_path / "ran"
    for code in (f"open('{proof}','w')", rf"\variable{{open('{proof}','w')}}"):
        assert same_answer(code, "1") is False
    assert not proof.exists()


def test_grading_works_off_the_main_thread():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(same_answer, "0.75", r"\frac34").result() is True


def test_a_hang_is_a_time_out_and_the_next_call_works():
    assert same_answer("999999999!", "3") is None
    assert same_answer(r"\sqrt{4}", "2") is True


@given(st.fractions(), st.integers(1, 50))
def test_a_fraction_is_read_exactly_in_any_terms(value: Fraction, scale):
    top, bottom = value.numerator * scale, value.denominator * scale
    assert exact_value(f"{top}/{bottom}") == exact_value(rf"\frac{{{top}}}{{{bottom}}}") == value


@given(
    st.lists(st.sampled_from(["\\boxed", "{", "}", "\\", "1", ".", "/", "\\frac", " ", "²", "٣"]))
)
def test_any_reply_gives_a_real_answer_or_none(pieces):
    reply = "".join(pieces)
    answer = last_box(reply)
    assert answer is None or normalise(answer)
    assert isinstance(exact_value(normalise(reply)), Fraction | None)


PIECES = [*"()[]{},=12x.:%&", r"\{", r"\}", r"\pm", r"\cup", " cm", " or ", r"\text{m}", "A", "_"]
ANSWERS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@given(ANSWERS, ANSWERS)
def test_any_two_answers_get_a_verdict(first, second):
    assert same_answer(first, first) is True
    assert isinstance(same_answer(first, second), bool)
    assert isinstance(final_answer(first), str | None)


def test_a_reference_may_accept_several_answers():
    reference = any_of(["1/2", "one\nhalf", "", "1/2"])
    assert reference == "1/2\none half"
    verdicts = [same_answer(answer, reference) for answer in ("0.5", "One half", "half")]
    assert verdicts == [True, True, False]


@pytest.mark.parametrize(
    ("solution", "right", "wrong"),
    [
        (r"So $x = \boxed{30}$ or $x = \boxed{2}$.", "2, 30", "2"),
        (r"The roots are $\boxed{5}$, $\boxed{-1}$ and $\boxed{0}$.", "0, 5, -1", "0"),
        (r"One root is $\boxed{4}$. The other is $\boxed{12}$.", "12, 4", "12"),
        (r"Then $x=\boxed{3}$ and $y=\boxed{2}$.", "3, 2", "2, 3"),
        (r"Either $\boxed{x<1}$ or $\boxed{x>3}$.", r"(-\infty,1)\cup(3,\infty)", "x>3"),
        (r"It is $\boxed{1\frac12}$, or $\boxed{\frac32}$.", "1.5", "1"),
        (r"We have $\boxed{12}$ rows. So the total is $\boxed{60}$.", "60", "12, 60"),
        (r"So $x=\boxed{3}$. No, wait: $x=\boxed{4}$.", "4", "3, 4"),
        ("It is 2 * 9.\n#### 18", "18", "9"),
    ],
)
def test_a_solution_asks_for_every_root_that_it_boxes(solution, right, wrong):
    reference = solution_answer(solution)
    assert same_answer(right, reference) and not same_answer(wrong, reference)


@given(st.lists(st.sampled_from(["0", "1", "yes", "no", "A", "BC"]), min_size=2), st.randoms())
def test_a_list_of_flags_or_words_accepts_only_its_own_order(parts, rng):
    shuffled = rng.sample(parts, len(parts))
    assert same_answer(",".join(shuffled), ", ".join(parts)) is (shuffled == parts)


@given(st.dates(), st.dates())
def test_dates_are_equal_only_on_the_same_day(first, second):
    first, second = (day.replace(year=2020) for day in (first, second))
    assert same_answer(f"{first:%B %d, %Y}", first.isoformat())
    assert same_answer(first.isoformat(), second.isoformat()) is (first == second)
