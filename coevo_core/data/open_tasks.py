"""Makes small sets of tasks with no one answer.

The plain prompts share no subject with the tests.
"""

import json
from itertools import product

from coevo_core.grading.instructions import rule_in
from coevo_core.records import INSTRUCTIONS, RUBRIC, Item

_TESTED = ("a lighthouse", "a snowy morning", "an old bicycle", "a night train", "a busy market")
_CONSTRAINTS = (
    "Use no commas.",
    "Use fewer than 20 words.",
    "Use at least 30 words.",
    'Include the word "silver".',
    'Do not use the word "the".',
    "Write in lowercase.",
    "Give exactly 2 bullet points.",
    'End with "That is all".',
)
_PLAIN = (
    *("Describe a rainy day.", "Say why sleep matters.", "Explain how to make tea."),
    *("Describe a friendly dog.", "Give a tip for saving money.", "Say why people read books."),
    *("Describe a garden in spring.", "Explain what a map is for.", "Invite a friend to dinner."),
    *("Thank a neighbour for their help.", "Describe the sea.", "Say how to keep a desk tidy."),
)
_RUBRICS = {
    "Explain why the seasons change.": ("the tilt of the Earth's axis", "its orbit of the Sun"),
    "Explain how bread rises.": ("yeast", "a gas that is trapped in the dough"),
    "Explain what makes the tides.": ("the Moon", "gravity"),
    "Explain how plants make food.": ("sunlight", "water", "carbon dioxide"),
    "Explain how a rainbow forms.": ("sunlight", "drops of water"),
    "Explain where rain comes from.": ("evaporation", "clouds"),
    "Say how to cross a road safely.": ("looking both ways", "a marked crossing"),
    "Explain why iron rusts.": ("oxygen", "water"),
}


def instructions() -> list[Item]:
    pairs = product(_CONSTRAINTS, _TESTED)
    return [
        Item(str(n), f"Describe {thing}.\n{line}", json.dumps([rule_in(line)]), kind=INSTRUCTIONS)
        for n, (line, thing) in enumerate(pairs, 1)
    ]


def rubric_tasks() -> list[Item]:
    return [
        Item(str(n), task, json.dumps([f"It mentions {point}." for point in points]), kind=RUBRIC)
        for n, (task, points) in enumerate(_RUBRICS.items(), 1)
    ]


def starter_prompts() -> list[Item]:
    return [Item(str(number), text, "") for number, text in enumerate(_PLAIN, 1)]
