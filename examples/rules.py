"""Scores a reply for the tutorial on checkers."""


def check(prompt: str, reply: str, row: dict[str, str]) -> float:
    """A good reply is one sentence that has the row's word in it."""
    return (row["word"] in reply) / 2 + (reply.count(".") == 1 and reply.endswith(".")) / 2
