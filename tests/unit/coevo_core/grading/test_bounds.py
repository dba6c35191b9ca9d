from hypothesis import given, settings
from hypothesis import strategies as st

from coevo_core.grading.bounds import VARIABLES, bounds, surely_differ
from coevo_core.grading.symbolic import _parse

FORMS = [
    *("A+B", "A-B", "-A", "AB", "A B", r"A\cdot B", r"A\times B", "A/B", "(A)", "A(B)"),
    *(r"\frac{A}{B}", r"\sqrt{A}", r"A\sqrt{B}", "A^{B}", "A^2", "(A)^3", "A^B"),
]
EXPRESSIONS = st.recursive(
    st.sampled_from(["0", "1", "2", "4", "12", "0.5", r"\pi ", "e", "i", *VARIABLES]),
    lambda parts: st.builds(
        lambda form, a, b: form.replace("A", a).replace("B", b),
        st.sampled_from(FORMS),
        parts,
        parts,
    ),
    max_leaves=6,
)


@given(EXPRESSIONS)
@settings(max_examples=300)
def test_the_bounds_hold_the_value_that_sympy_reads(text):
    if (found := bounds(text)) is not None:
        parsed = _parse(text)
        values = {symbol: float(bounds(symbol.name).mid) for symbol in parsed.free_symbols}
        value = complex(parsed.doit().subs(values).evalf())
        assert abs(value - float(found.mid)) <= 1e-9 * (1 + abs(value)) + float(found.delta)


def test_only_a_proven_difference_counts():
    assert surely_differ(r"3\sqrt{2}", r"\frac{4\pi}{3}", 0)
    assert surely_differ("2x^2+1", "2y^2+1", 0)
    for first, second in [
        (r"\sqrt{8}", r"2\sqrt{2}"),
        ("(10^{40}+1)-10^{40}", "1"),
        (r"\frac{1}{x-x}", "1"),
        (r"\sqrt{-4}", "1"),
        (r"2\frac{1}{2}", "2.5"),
        ("9^{9^{9^{9}}}", "1"),
        ("(" * 59 + "1" + ")" * 59, "1"),
    ]:
        assert not surely_differ(first, second, 0)
    assert not surely_differ(r"\pi", "3.141593", 5e-7)
