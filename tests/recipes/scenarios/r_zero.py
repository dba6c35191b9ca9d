"""R-Zero in both forms, with each of its cures, and Agent0."""

from dataclasses import replace

from recipes.scenarios.parts import (
    NONSENSE,
    UNFINISHED,
    Scenario,
    asking,
    batch,
    boxed,
    calling,
    earlier,
    given,
    on,
)
from scripted import CUT

from coevo_core.config.validation import merge

SPLIT = "How many primes lie below twenty?"
LIKELY = "A train covers 120 km in 2 hours. What is its speed?"
TEMPLATE = "A train covers 90 km in 3 hours. What is its speed?"
TIED = "Which fraction of a day is twelve hours?"
SURE = "Add seven and five together."
SCATTERED = "Guess the number of beans in my jar."
VOID = "Count every grain of sand on Mars."
UNANSWERED = "Name the largest whole number."
QUESTIONS = [
    *(asking(text, 1) for text in (SPLIT, SPLIT, LIKELY, TEMPLATE, TIED, SURE, SCATTERED)),
    *(asking(text, 1) for text in (VOID, UNANSWERED, "Prove that two is prime.", "Why?")),
    asking("What has no boxed answer?"),
    UNFINISHED,
    NONSENSE,
]
ANSWERS = [
    (on(SPLIT), boxed(8, 8, "8.0", 7, None)),
    (on(LIKELY), boxed(60, 60, 60, 60, 240)),
    (on(TEMPLATE), [*boxed(30, 30, 270, 87), f"Let me see{CUT}"]),
    (on(TIED), boxed(r"\frac{1}{2}", "0.5", 2, 2, 12)),
    (on(SURE), boxed(12)),
    (on(SCATTERED), boxed(1, 2, 3, 4, 5)),
    (on(VOID), boxed(9, 9, None, None, None)),
    (on(UNANSWERED), boxed(None)),
]
PAPER = Scenario(
    "r_zero",
    {
        "train_challenger": batch(2, len(QUESTIONS)),
        "generate": {"questions": len(QUESTIONS)},
        "vote": {"samples": 5},
        "train_solver": batch(4, 5),
    },
    {"challenger": [(on("Set one new"), QUESTIONS)], "solver": ANSWERS},
)


def varied(kept, changes, **fields):
    changes = merge(PAPER.changes, changes | {"train_solver": {"prompts": kept}})
    return replace(PAPER, changes=changes, **fields)


ANCHORS = (
    given(1, "What is nine squared?", "81"),
    given(2, "Halve the number fifty.", "25"),
    given(3, "How many sides has a hexagon?", "6"),
)
REMEMBERED = (earlier(1, SPLIT, "8"), earlier(2, "What is a third of ninety?", "30"))
WITH_POOL = PAPER.script | {
    "solver": [
        *ANSWERS,
        (on("nine squared"), boxed(81, 81, 18, 18, 18)),
        (on("Halve the number"), boxed(25)),
        (on("hexagon"), boxed(6, 6, 6, 8, None)),
        (on("a third of ninety"), boxed(30, 3, 3, 3, None)),
    ]
}
SHOWN_ANCHORS = r"You set .*?(?=Reply with the problem)"
ON = {"enabled": True}
CURED = {"round": 2, "script": WITH_POOL}
MEMORY = {"memory": ON | {"replay": 0.5}}
COVERAGE = {"coverage": ON | {"topics": 2, "decay": 0.5}}
VISITS = {"topic 0": 3.0, "topic 1": 0.5}

COUNTING, CRASHING = calling("python", "print(2 * 4)"), calling("python", "print(1 / 0)")
AGENT0 = Scenario(
    "agent0",
    merge(
        PAPER.changes,
        {
            "train_challenger": batch(1, 7),
            "generate": {"questions": 7},
            "tools": {"turns": 2},
            "train_solver": {"prompts": 3},
        },
    ),
    {
        "challenger": [
            (
                on("Set one new"),
                [*(asking(q, 1) for q in (SPLIT, LIKELY, TIED, SURE, VOID)), UNFINISHED, NONSENSE],
            )
        ],
        "solver": [
            (on("```output\n8\n"), boxed(8)),
            (on("ZeroDivisionError"), [COUNTING]),
            (on(SPLIT), [COUNTING, CRASHING, *boxed(8, 7, None)]),
            (on(VOID), [COUNTING, *boxed(9, None, None, None)]),
            *ANSWERS,
        ],
    },
    runs_code=True,
)

SCENARIOS = {
    "r_zero": PAPER,
    "r_zero_code": varied(4, {"reward": {"form": "code", "repetition": 0.5}}),
    "r_zero_drop_duplicates": varied(
        3,
        {
            "reward": {"merge_templates": True},
            "filter": {"drop_duplicates": True, "drop_ties": True, "high": 0.8},
        },
    ),
    "r_zero_anchors": varied(
        6, {"anchors": ON}, pool=ANCHORS, script=WITH_POOL, drawn=SHOWN_ANCHORS
    ),
    "r_zero_memory": varied(
        6, MEMORY | {"reward": {"cluster_distance": 0.1}}, pool=ANCHORS + REMEMBERED, **CURED
    ),
    "r_zero_coverage": varied(4, COVERAGE, pool=ANCHORS, counts=VISITS, **CURED),
    "r_zero_all_cures": varied(
        8,
        MEMORY | COVERAGE | {"anchors": ON, "reward": {"form": "code"}},
        pool=ANCHORS + REMEMBERED,
        drawn=SHOWN_ANCHORS,
        **CURED,
    ),
    "agent0": AGENT0,
}
