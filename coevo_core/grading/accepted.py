"""Stores the answers that a reference accepts as one string, with a line for each."""

from collections.abc import Sequence


def any_of(answers: Sequence[str]) -> str:
    """Returns the reference that accepts any one of the answers.

    Pass a single answer through it too, so that a line break in it is not read as a second answer.
    """
    lines = (" ".join(answer.split()) for answer in answers)
    return "\n".join(dict.fromkeys(filter(None, lines)))


def accepted_by(reference: str) -> list[str]:
    """Returns the answers that a reference accepts."""
    return reference.split("\n")
