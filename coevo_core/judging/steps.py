"""Cuts a solution into steps, and plants a mistake in one by rule."""

import random
import re
from decimal import Decimal
from itertools import pairwise

from coevo_core.grading.working import NUMBER, STEP, calculate
from coevo_core.judging.rulings import Claim

MOST_STEPS = 32
IS_SOUND = "The last step is correct."
_BREAKS = (r"\n\s*\n\s*", r"\n\s*", r"(?<=[.!?])\s+")  # paragraphs, lines and sentences
_SIGN = re.compile(r"(?<=[\w)] )[-+*/x](?= )")


def steps_in(text: str, most: int = MOST_STEPS) -> list[str]:
    """Cuts at the coarsest kind of break that the text has. The steps join into the text again.

    Past `most`, neighbours are merged evenly.
    """
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    found = ([one.end() for one in re.compile(kind).finditer(text, start, end)] for kind in _BREAKS)
    cuts = [0, *next(filter(None, found), ()), len(text)]
    count = min(len(cuts) - 1, most) * (start < end)
    kept = [cuts[number * (len(cuts) - 1) // max(count, 1)] for number in range(count + 1)]
    return [text[first:last] for first, last in pairwise(kept)]


def step_claim(
    question_id: str, question: str, steps: list[str], criterion: str = IS_SOUND
) -> Claim:
    """Claims something of the last of these steps."""
    shown = {"Task": question, "Work": "".join(steps[:-1]).strip(), "Last step": steps[-1].strip()}
    return Claim("step", question_id, criterion, {k: text for k, text in shown.items() if text})


def with_mistake(step: str, rng: random.Random) -> str | None:
    """Changes a number, or returns None if the step has none.

    A plain sum may instead get another sign or operand and be worked out anew, as in a real slip.
    """
    sums = [*STEP.finditer(step)]
    if sums and rng.random() < 2 / 3:
        found = rng.choice(sums)
        change = _with_other_sign if rng.random() < 2 / 3 else _with_other_number
        written = change(found["sum"], rng) or found["sum"]
        value = calculate(written)
        if value and value != calculate(found["sum"]) and value > 0 and not value * 100 % 1:
            middle = step[found.end("sum") : found.start("result")]
            result = f"{Decimal(value.numerator) / value.denominator:f}"
            return f"{step[: found.start()]}{written}{middle}{result}{step[found.end() :]}"
    return _with_other_number(step, rng)


def _with_other_sign(text: str, rng: random.Random) -> str | None:
    if not (signs := [*_SIGN.finditer(text)]):
        return None
    sign = rng.choice(signs)
    others = [one for one in "+-*/" if one != sign[0].replace("x", "*")]
    return f"{text[: sign.start()]}{rng.choice(others)}{text[sign.end() :]}"


def _with_other_number(text: str, rng: random.Random) -> str | None:
    if not (numbers := [*re.finditer(NUMBER, text)]):
        return None
    number = rng.choice(numbers)
    value, shift = Decimal(number[0].replace(",", "")), rng.choice([1, 1, 2, 3, 4, 10])
    value += -shift if value > shift and rng.random() < 0.5 else shift
    return f"{text[: number.start()]}{value:f}{text[number.end() :]}"
