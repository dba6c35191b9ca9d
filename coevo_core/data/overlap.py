"""Finds the training texts that copy a held-out question. docs/data.md states the rules."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from coevo_core.data.run_index import RUN, RunIndex, found_in
from coevo_core.data.wording import (
    figures,
    fingerprint,
    runs,
    sentences,
    shared_sentences,
    split_choices,
    trimmed,
    words_of,
)
from coevo_core.images.marks import image_in

MANY_HELD_OUT, MANY_TRAINING = 3, 10  # rows that hold a sentence, for it to count as shared
SHORT, LONG = 8, 25  # runs in common: for a near copy, and for one with other numbers
_APPENDED = re.compile(r"\n\n(?:Tools:\n|Name the function \w+\.$)")  # by coevo's own readers


def overlapping(questions: Iterable[str], held_out: Iterable[str]) -> set[str]:
    """Returns the questions that copy a held-out one, word for word or nearly."""
    return {text for text, originals in _originals(questions, held_out) if any(originals)}


def copied(held_out: Iterable[str], questions: Iterable[str]) -> set[str]:
    """Returns the held-out questions of which one of these questions is a copy."""
    pairs = _originals(questions, held_out)
    return {text for _, originals in pairs for one in originals for text in one.texts}


def _originals(
    questions: Iterable[str], held_out: Iterable[str]
) -> Iterator[tuple[str, Iterator["_Question"]]]:
    """A question on an image copies every question on that image, and no other."""
    images, held_out = {text: image_in(text) for text in questions}, tuple(held_out)
    for text, image in images.items():
        if image and (texts := _by_image(held_out).get(image)):
            yield text, iter([_Question(text, frozenset(), (), texts)])
    if rows := {text: sentences(text) for text, image in images.items() if not image}:
        index, shared = _index(held_out), shared_sentences(rows.values(), MANY_TRAINING)
        for text, row in rows.items():
            same = _with_choices_of(text, [*index.equal(row, shared), *index.within(row)])
            yield text, chain(same, index.nearly_within(row, shared))


@lru_cache(maxsize=1)
def _by_image(held_out: tuple[str, ...]) -> dict[str | None, list[str]]:
    texts = defaultdict(list)
    for text in held_out:
        texts[image_in(text)].append(text)
    return texts


def quoting(
    passages: Iterable[str], held_out: Iterable[str], exactly: Iterable[str] = ()
) -> set[str]:
    """Returns the passages that hold a held-out question, or one of `exactly` word for word.

    A question often lifts its words from a statement, so a near copy of one must ask something.
    """
    index, strict = _Index(tuple(held_out)), _Index(tuple(exactly))

    def quotes(text: str) -> bool:
        row, asks = sentences(text), _asks(text)
        near = (asks or not _asks(one.stem[-1:]) for one in index.nearly_within(row, set()))
        return any(strict.within(row)) or any(index.within(row)) or any(near)

    return set(filter(quotes, passages))


class _Question(NamedTuple):
    """Holds a held-out question.

    `own` are its stem's sentences, less the shared ones at either end.
    """

    stem: str
    choices: frozenset[int]
    own: Sequence[str]
    texts: Sequence[str]  # as the held-out rows have it


class _Index:
    def __init__(self, held_out: Sequence[str]) -> None:
        stems: dict[tuple[tuple[str, ...], frozenset[int]], str] = {}
        texts = defaultdict(list)
        for text in held_out:
            stem, choices = split_choices(_APPENDED.split(text)[0].strip())
            stems[identity := (tuple(sentences(stem)), choices)] = stem
            texts[identity].append(text)
        shared = shared_sentences((row for row, _ in stems), MANY_HELD_OUT)
        self._questions: list[_Question] = []
        self._wholes, self._parts, self._spans = (
            defaultdict[int, list[_Question]](list) for _ in range(3)
        )
        self._lengths = defaultdict[tuple[str, ...], set[int]](set)  # of spans, by their last words
        for (row, choices), stem in stems.items():
            question = _Question(stem, choices, trimmed(row, shared), texts[row, choices])
            self._questions.append(question)
            self._wholes[fingerprint(row)].append(question)
            parts = [[one] for one in question.own if one not in shared and one.count(" ") >= RUN]
            for key in set(map(fingerprint, [question.own, *parts])):
                self._parts[key].append(question)
            words = words_of(question.own)
            if len(span := tuple(words if len(words) >= RUN else words_of(row))) >= RUN:
                self._spans[hash(span)].append(question)
                self._lengths[span[-RUN:]].add(len(span))
        self._runs = RunIndex([words_of(question.own) for question in self._questions])

    def equal(self, row: Sequence[str], shared: set[str]) -> Iterator[_Question]:
        """Yields the questions of which the row is the whole, the own part or a sentence."""
        own = trimmed(row, shared)
        for part in (row,) if len(own) == len(row) else (row, own):
            yield from self._wholes.get(key := fingerprint(part), ())
            if part is row or len(words_of(part)) >= RUN:
                yield from self._parts.get(key, ())

    def within(self, row: Sequence[str]) -> Iterator[_Question]:
        """Yields the questions that the row holds word for word."""
        if not self._spans:
            return
        words, breaks = words_of(row), {0, *accumulate(one.count(" ") + 1 for one in row)}
        for end, last in enumerate(zip(*(words[n:] for n in range(RUN)), strict=False), RUN):
            for length in self._lengths.get(last, ()):
                if length <= end and _stands_apart(words, end - length, end, breaks):
                    yield from self._spans.get(hash(tuple(words[end - length : end])), ())

    def nearly_within(self, row: Sequence[str], shared: set[str]) -> Iterator[_Question]:
        """Yields the questions with which the row has most of its runs in common, or of theirs."""
        theirs = runs(words := words_of(row), RUN)
        for number in self._runs.resembling(theirs, max(SHORT, len(theirs) / 3)):
            question = self._questions[number]
            ours = runs(own := words_of(question.own), RUN)
            weights, common = self._runs.weights(ours), found_in(ours, theirs)
            # What many training rows share says no more than what many held-out ones do.
            telling = np.zeros_like(weights)
            rare = found_in(ours, runs(words_of(trimmed(question.own, shared)), RUN))
            telling[rare] = weights[rare]
            evidence, extra = telling[common].sum(), len(theirs) - len(common)
            if 2 * evidence <= telling.sum() and evidence < max(extra, SHORT):
                continue
            asked, given = figures(own), figures(words)
            if (
                evidence >= LONG
                or (
                    weights[common].sum() >= SHORT
                    and (_among(asked, given) or _among(given, asked))
                )
                # A template's words tell little, but with all the same numbers they suffice.
                or (len(common) >= SHORT and len(asked) > 1 and _among(asked, given))
            ):
                yield question


_index = lru_cache(maxsize=1)(_Index)  # play asks about the same questions in every batch


def _with_choices_of(text: str, found: Sequence[_Question]) -> Iterator[_Question]:
    """One choice in common suffices, unless the stem asks several, as "Which is true?" does."""
    choices = split_choices(text)[1] if found else frozenset()
    least = 1 if len({one.choices for one in found}) == 1 else len(choices) // 2 + 1
    return (q for q in found if not (choices and q.choices) or len(choices & q.choices) >= least)


def _stands_apart(words: Sequence[str], start: int, end: int, breaks: set[int]) -> bool:
    """A question stays the same after "Tell me", but not after "3 +" or before "times 2"."""
    starts = start in breaks or (
        end - start >= 5
        and words[start].isalpha()
        and (words[start - 1].isalpha() or words[start + 1].isalpha())
    )
    return starts and (
        end in breaks or (end - start >= 8 and not figures(words[end - 1 : end + 2]))
    )


def _among(some: Sequence[str], others: Sequence[str]) -> bool:
    """Says whether all these figures are among the others, with or without their marks."""
    return Counter(some) <= Counter(others) or _digits(some) == _digits(others) != ""


def _digits(figures: Sequence[str]) -> str:
    return "".join(filter(str.isdigit, "".join(figures)))


def _asks(text: str) -> bool:
    return "?" in text or "\uff1f" in text
