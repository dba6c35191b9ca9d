"""What Tool-R0 asks its challenger for, and which of the tasks it keeps."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence

from coevo_core.prompts.calling import Brief
from coevo_core.records import Question

_TOPICS = (
    "banking, travel, weather, databases, shopping, calendars, email, maps, health, fitness, "
    "cooking, films, news, sport, home devices, study, law, housing, cars, jobs, insurance, taxes, "
    "files, servers, games, books, photos, pets, gardens, events, science, customer support"
)
TOPICS = _TOPICS.split(", ")
MIX = {"easy": 0.2, "medium": 0.5, "hard": 0.3}
HARD, EASY = 0.25, 0.75  # in the solver's success


def draw_brief(rng: random.Random) -> Brief:
    topic, is_dialogue = rng.choice(TOPICS), rng.random() < 0.1
    if not is_dialogue and rng.random() < 0.2:
        return Brief(topic, False, 2, *rng.choices((3, 4, 5), (3, 4, 3)))
    tools = rng.randint(2, 4) if rng.random() < 0.4 else rng.randint(5, 8)
    return Brief(topic, is_dialogue, 1, tools)


def balanced(questions: Sequence[Question], success: Mapping[str, float], size: int) -> set[str]:
    """The ids of that many. Topics get equal shares, each in the same mix; the rest fill gaps."""
    taken: Counter[tuple[str | None, str]] = Counter()

    def is_past_quota(question: Question) -> bool:
        own = success[question.question_id]
        level = "hard" if own < HARD else "easy" if own > EASY else "medium"
        taken[question.topic, level] += 1
        return taken[question.topic, level] > round(size / len(TOPICS) * MIX[level])

    return {question.question_id for question in sorted(questions, key=is_past_quota)[:size]}
