"""Makes small coding problems, whose expected values come from our own one-line solutions."""

from coevo_core.grading.programs import Check, as_label
from coevo_core.records import CODE, Item

_INPUTS = {
    "n": ("0", "1", "4", "7", "12", "305"),
    "a, b": ("1, 2", "7, 3", "4, 4", "-5, 2", "12, 8"),
    "numbers": ("[1, 2, 3]", "[7]", "[4, -2, 4, 0]", "[9, 5, 8, 1, 6]", "[-3, -1]"),
    "text": ("'a'", "'level'", "'Hello World'", "'go to bed now'", "'R2 D2'"),
}
# A signature, what the function returns, and a solution.
_TEST = (
    ("cube(n)", "n to the power of three", "n ** 3"),
    ("last_digit(n)", "the last digit of n", "n % 10"),
    ("digit_sum(n)", "the sum of the digits of n", "sum(map(int, str(n)))"),
    ("triangle(n)", "1 + 2 + ... + n", "n * (n + 1) // 2"),
    ("countdown(n)", "a list from n down to 1", "list(range(n, 0, -1))"),
    ("ones(n)", "how many ones n has in binary", "bin(n).count('1')"),
    ("distance(a, b)", "how far apart a and b are", "abs(a - b)"),
    ("midpoint(a, b)", "the mean of a and b", "(a + b) / 2"),
    ("same_sign(a, b)", "whether both are positive or both negative", "a * b > 0"),
    ("in_order(a, b)", "a tuple of the two, smaller first", "(min(a, b), max(a, b))"),
    ("spread(numbers)", "the largest less the smallest", "max(numbers) - min(numbers)"),
    ("odd_ones(numbers)", "a list of those that are odd", "[n for n in numbers if n % 2]"),
    ("squares_sum(numbers)", "the sum of their squares", "sum(n * n for n in numbers)"),
    ("has_repeat(numbers)", "whether any comes twice", "len(set(numbers)) < len(numbers)"),
    ("rotate(numbers)", "the list with its first moved to the end", "numbers[1:] + numbers[:1]"),
    ("peak_index(numbers)", "the index of the first largest", "numbers.index(max(numbers))"),
    ("is_palindrome(text)", "whether it reads the same backwards", "text == text[::-1]"),
    (
        "initials(text)",
        "the first letter of each word, joined",
        "''.join(w[0] for w in text.split())",
    ),
    ("longest_word(text)", "the first of its longest words", "max(text.split(), key=len)"),
    ("count_digits(text)", "how many of its characters are digits", "sum(map(str.isdigit, text))"),
    ("no_spaces(text)", "it without its spaces", "text.replace(' ', '')"),
    ("flip_words(text)", "its words in reverse order, with spaces", "' '.join(text.split()[::-1])"),
    ("every_other(text)", "its first, third, fifth ... characters", "text[::2]"),
    ("word_lengths(text)", "a list of the lengths of its words", "[len(w) for w in text.split()]"),
)
_STARTER = (
    ("triple(n)", "three times n", "3 * n"),
    ("is_even(n)", "whether n is even", "n % 2 == 0"),
    ("digit_count(n)", "how many digits n has", "len(str(n))"),
    ("successor(n)", "the number after n", "n + 1"),
    ("larger(a, b)", "the larger of a and b", "max(a, b)"),
    ("product(a, b)", "a times b", "a * b"),
    ("difference(a, b)", "a minus b", "a - b"),
    ("divides(a, b)", "whether a is a multiple of b", "a % b == 0"),
    ("total(numbers)", "their sum", "sum(numbers)"),
    ("smallest(numbers)", "the smallest of them", "min(numbers)"),
    ("positives(numbers)", "how many are above zero", "sum(n > 0 for n in numbers)"),
    ("descending(numbers)", "them sorted, largest first", "sorted(numbers, reverse=True)"),
    ("shout(text)", "it in capital letters", "text.upper()"),
    ("backwards(text)", "its characters in reverse order", "text[::-1]"),
    ("word_count(text)", "how many words it has", "len(text.split())"),
    ("last_word(text)", "its last word", "text.split()[-1]"),
)


def code_problems() -> list[Item]:
    return [_problem(*row) for row in _TEST]


def starter_code() -> list[Item]:
    return [_problem(*row) for row in _STARTER]


def _problem(signature: str, result: str, solution: str) -> Item:
    name, _, parameters = signature.removesuffix(")").partition("(")
    checks = [
        Check("call", f"{name}({given})", repr(eval(f"(lambda {parameters}: {solution})({given})")))
        for given in _INPUTS[parameters]
    ]
    question = f"Write {signature}, which returns {result}."
    return Item(name, question, as_label(checks), f"def {signature}:\n    return {solution}", CODE)
