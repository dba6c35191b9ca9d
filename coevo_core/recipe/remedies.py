"""Says which setting to change when the filter keeps too few questions."""

from collections import Counter
from collections.abc import Iterable

from coevo_core.records import Decision

REMEDIES = {
    "below_band": "lower filter.low or vote.temperature",
    "above_band": "raise filter.high",
    "no_label": "raise solver.max_tokens or set prompts.style to examples",
    "too_many_abstentions": "raise solver.max_tokens or vote.max_abstentions",
    "truncated": "raise challenger.max_tokens",
    "too_short": "give challenger.examples, or lower generate.temperature",
    "no_question_tags": "set prompts.style to examples",
    "no_boxed_answer": "set prompts.style to examples",
    "copied_from_prompt": "raise generate.temperature",
    "off_schema": "lower generate.temperature, or try a larger model",
    "call_failed": "check the server, or take the tool out of toolset.allow",
    "unconfirmed": "lower vote.least",
    "ungrounded": "train the challenger for longer, or turn filter.grounded off",
    "duplicate": "raise generate.temperature",
    "held_out": "take held-out questions out of challenger.examples",
}


def remedies(curriculum: Iterable[Decision]) -> list[str]:
    """Counts the dropped questions by their reason, the commonest first."""
    dropped = Counter(decision.reason for decision in curriculum if not decision.kept)
    return [
        f"{count} {reason}: {REMEDIES.get(reason, 'see the curriculum table')}"
        for reason, count in dropped.most_common()
    ]
