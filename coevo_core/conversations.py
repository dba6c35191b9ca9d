"""Keeps a conversation as one text, so that it can stand wherever a question does."""

import re
from collections.abc import Sequence

Turn = tuple[str, str]  # who speaks, and what is said
MARK = "\N{SYMBOL FOR RECORD SEPARATOR}"
_SPEAKER = re.compile(rf"(?:^|\n){MARK}(\w+): ?")


def as_question(turns: Sequence[Turn]) -> str:
    """Returns a lone turn as it is. Each of several starts with a mark and its speaker."""
    if len(turns) == 1:
        return turns[0][1]
    marked = (f"{MARK}{role}: " + text.replace(f"\n{MARK}", f"\n {MARK}") for role, text in turns)
    return "\n".join(marked)


def turns_in(question: str) -> list[Turn]:
    """Reads what `as_question` wrote. Any other text is one turn of the user."""
    if not _SPEAKER.match(question):
        return [("user", question)]
    parts = _SPEAKER.split(question)
    return list(zip(parts[1::2], parts[2::2], strict=True))
