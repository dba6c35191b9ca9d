"""Compares answers, in one way for votes, rewards and evaluation alike.

The reference's type decides how an answer is read and compared, and what is in doubt is unequal.
docs/grading.md states the policy.
"""

import re
from decimal import Decimal
from functools import lru_cache

from coevo_core.grading.accepted import accepted_by
from coevo_core.grading.algebra import is_algebra, may_be_algebra
from coevo_core.grading.choices import Choice, read_choice
from coevo_core.grading.dates import Date, Time, read_date, read_time
from coevo_core.grading.kinds import Ratio, Relation, Text, classify, read_ratio
from coevo_core.grading.notation import normalise, without_spacing
from coevo_core.grading.numbers import MIN_ROUNDED_PLACES, exact_value
from coevo_core.grading.relations import Named, Range
from coevo_core.grading.structure import LIST, SET, Compound, split
from coevo_core.grading.units import Quantity, is_percent, read_quantity, same_unit
from coevo_core.grading.values import Calculator
from coevo_core.grading.wording import same_words

VERSION = 2  # raise it, with the stages that grade, when any verdict changes
MAX_LENGTH, MAX_DEPTH = 500, 8

_UNROUNDED = re.compile(rf"-?\d+(?:\.\d{{1,{MIN_ROUNDED_PLACES - 1}}})?")


def same_answer(answer: str, reference: str) -> bool | None:
    """Says whether the reference accepts the answer. None means that time ran out."""
    if _UNROUNDED.fullmatch(answer) and _UNROUNDED.fullmatch(reference):
        return Decimal(answer) == Decimal(reference)
    verdicts = [_verdict(answer, one) for one in accepted_by(reference)]
    return answer == reference or any(verdicts) or (None if None in verdicts else False)


@lru_cache(maxsize=2**16)
def _verdict(answer: str, reference: str) -> bool | None:
    if max(len(answer), len(reference)) > MAX_LENGTH:
        return answer.split() == reference.split()
    try:
        return _Comparison().same(normalise(answer), normalise(reference))
    except TimeoutError:
        return None


class _Comparison:
    """Compares two normalised answers within one time limit, however many parts they have."""

    def __init__(self) -> None:
        self._equal, self._depth = Calculator().equal, 0

    def same(self, answer: str, reference: str) -> bool:
        if without_spacing(answer) == without_spacing(reference):
            return True
        if self._depth > MAX_DEPTH:
            return False
        self._depth += 1
        verdict = self._same_statement(answer, reference)
        self._depth -= 1
        return verdict

    def _same_statement(self, answer: str, reference: str) -> bool:
        """Reduces `x = 5` to its value and `x > 2` to its interval, if the names allow it."""
        match classify(answer), classify(reference):
            case _, Choice() as choice if given_choice := read_choice(answer):
                return self._same_choice(given_choice, choice)
            case Named(name, values), Named(wanted, [*_, value]) if _same_name(name, wanted):
                return all(self.same(one, value) for one in values)
            case Range(name, given), Range(wanted, intervals):
                return _same_name(name, wanted) and self.same(given, intervals)
            case Named() | Relation(), Named() | Relation():
                return all(map(is_algebra, (answer, reference))) and self._equal(answer, reference)
            case Named(_, values), _:
                return all(self.same(one, reference) for one in values)
            case _, Named(_, [*_, value]) | Range(_, value):
                return self.same(answer, value)
            case Range(_, value) | Compound("set", [value]), _:
                return self.same(value, reference)
            case (Relation(), _) | (_, Relation()) | (Compound(), Quantity()):
                return False
        return self._same_by_type(answer, reference)

    def _same_by_type(self, answer: str, reference: str) -> bool:
        match classify(reference):
            case Date() as date:
                return date.matches(read_date(answer))
            case Time() as time:
                return time.matches(read_time(answer))
            case Choice(letter):
                return answer.upper() == letter
            case Compound() as compound:
                return self._same_parts(answer, compound) or (
                    _is_phrase(compound) and same_words(answer, reference)
                )
            case Ratio(terms):
                return self._same_ratio(answer, terms)
            case Quantity() as quantity if given := read_quantity(answer):
                return self._same_quantity(given, quantity) or (
                    bool(given.unit) != bool(quantity.unit)
                    and self._same_product(answer, reference)
                )
            case Quantity(value, "") if isinstance(ratio := classify(answer), Ratio):
                return self._same_ratio(value, ratio.terms)
        return same_words(answer, reference) or self._same_product(answer, reference)

    def _same_choice(self, given: Choice, choice: Choice) -> bool:
        if given.letter != choice.letter:
            return False
        return not (given.option and choice.option) or self.same(given.option, choice.option)

    def _same_parts(self, answer: str, reference: Compound) -> bool:
        given = split(answer) or Compound(LIST, [answer])
        names, wanted = _unknowns(given), _unknowns(reference)
        if len(names) > 1 and not wanted:  # x = 1, y = 2 is the point (1, 2)
            is_point = reference.kind == "()" and all(len(name) == 1 for name in names)
            given = Compound("()", sorted(given.parts)) if is_point else given
        if not reference.fits(given):
            return False
        is_named_once = (len(names) > 1) != (len(wanted) > 1)
        unmatched = list(given.parts)
        for part in reference.parts:
            candidates = unmatched[:1] if reference.is_ordered or is_named_once else unmatched
            match = next((other for other in candidates if self.same(other, part)), None)
            if match is None:
                return False
            unmatched.remove(match)
        return True

    def _same_ratio(self, answer: str, terms: list[str]) -> bool:
        """Ratios are equal if they are in proportion. One of two terms also equals its quotient."""
        ratio = read_ratio(answer)
        given = ratio.terms if ratio else [answer, "1"] * is_algebra(answer)
        if "0" in terms:  # a score such as 3:0 is no proportion
            return given == terms
        return len(given) == len(terms) and all(
            self._equal(rf"\frac{{{ours}}}{{{given[-1]}}}", rf"\frac{{{theirs}}}{{{terms[-1]}}}")
            for ours, theirs in zip(given[:-1], terms[:-1], strict=True)
        )

    def _same_quantity(self, given: Quantity, wanted: Quantity) -> bool:
        """A unit counts only if both have one. A percentage also equals its fraction."""
        if given.unit and wanted.unit:
            is_equal = self._equal(given.value, wanted.value)
            return is_equal and (given.unit == wanted.unit or same_unit(given.unit, wanted.unit))
        if is_percent(given.unit or wanted.unit):
            percent, plain = (given, wanted) if given.unit else (wanted, given)
            value = exact_value(percent.value)
            if value is not None and value / 100 == exact_value(plain.value):
                return True
        return self._equal(given.value, wanted.value)

    def _same_product(self, *texts: str) -> bool:
        """Letters that could be a word or a unit are variables, if the other side is algebra."""
        may_be = all(re.search("[A-Za-z]", text) and may_be_algebra(text) for text in texts)
        return may_be and any(map(is_algebra, texts)) and self._equal(*texts)


def _same_name(first: str, second: str) -> bool:
    return not (first and second) or re.sub("[ {}]", "", first) == re.sub("[ {}]", "", second)


def _unknowns(compound: Compound) -> set[str]:
    """Returns the names of its parts. The roots `x_1` and `x_2` are of one unknown."""
    kinds = map(classify, compound.parts)
    return {kind.name.partition("_")[0] for kind in kinds if isinstance(kind, Named) and kind.name}


def _is_phrase(compound: Compound) -> bool:
    """Says whether a list may be ordinary text with a comma in it, such as `Paris, France`."""
    is_bare = compound.kind in (LIST, SET)
    return is_bare and any(isinstance(classify(part), Text) for part in compound.parts)
