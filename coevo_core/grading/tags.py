"""Reads the tagged parts of a reply, and scores how well it kept to its layout."""

from coevo_core.grading.answers import count_boxes, last_box
from coevo_core.grading.thinking import after_thinking


def last_tagged(text: str, tag: str) -> str | None:
    """Returns what the last closed pair of that tag holds, unless that is nothing."""
    before, closed, _ = after_thinking(text).rpartition(f"</{tag}>")
    _, opened, inside = before.rpartition(f"<{tag}>")
    return (inside.strip() or None) if opened and closed else None


def tag_format(text: str, tag: str) -> float:
    """Scores 1 for one pair, 0.5 for several, and otherwise 0."""
    reply = after_thinking(text)
    pairs = reply.count(f"<{tag}>")
    is_balanced = pairs == reply.count(f"</{tag}>") and last_tagged(reply, tag)
    return _by_count(pairs) if is_balanced else 0.0


def box_format(text: str) -> float:
    """Scores 1 for one boxed answer, 0.5 for several, and otherwise 0."""
    return _by_count(count_boxes(text)) if last_box(text) else 0.0


def _by_count(count: int) -> float:
    return 1.0 if count == 1 else 0.5
