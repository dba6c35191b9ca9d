"""Defines the two failures that reach a user as one message, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

ERROR, WARNING = "error: ", "warning: "  # how their lines start


class InputError(Exception):
    """The user can fix this by changing a setting, a file or an argument."""

    exit_code = 2


class RunError(Exception):
    """The input was fine and the work failed."""

    exit_code = 1


class ChildError:
    """Collects what a child process of ours prints, from its error on."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def takes(self, line: str) -> bool:
        if self._lines or line.startswith(ERROR):
            self._lines.append(line.rstrip().removeprefix(ERROR))
        return bool(self._lines)

    def as_error(self, status: int, name: str = "", remedy: str = "") -> Exception:
        cause = "\n".join(self._lines).strip() or f"its process ended with status {status}"
        kind = InputError if status == InputError.exit_code else RunError
        return kind(f"{name}: " * bool(name) + cause + remedy)


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Puts the name of a file or a setting before the message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest known word, or else all of them."""
    choices = list(known)
    if near := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{near[0]}'?"
    return f"Choose from: {', '.join(choices)}."
