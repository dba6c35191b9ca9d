"""The recipes in which a model rates questions or answers: MAE, SAGE and Socratic-Zero."""

from dataclasses import replace

from recipes.scenarios.parts import (
    NONSENSE,
    UNFINISHED,
    UNREADABLE,
    Scenario,
    asking,
    batch,
    block,
    boxed,
    earlier,
    given,
    on,
    score,
)

from coevo_core.config.validation import merge
from coevo_core.grading.programs import Check, as_label
from coevo_core.records import CODE

PENS, WEEK = "What do 4 pens cost at 3 each?", "How many hours are in a week?"
HARD, MURKY = "How many diagonals has an octagon?", "What is the sum of all odd digits?"
VAGUE, UNRATED = "How old is the red cup?", "Is this a question of taste?"
POOL = (given(1, PENS, "12"), given(2, WEEK, "168"))
TWO_BOXES = r"\boxed{1} or rather \boxed{20}"

# Two questions join a pool of two, so a draw of four is even both before and after they do.
MAE = Scenario(
    "mae",
    {
        "train_solver": batch(4, 3),
        "reward": {"attempts": 3, "reference": 1.0},
        "judge": {"samples": 2},
    },
    {
        "challenger": [
            (
                on("Old problem: ", PENS),
                [*map(asking, (HARD, VAGUE, VAGUE, UNRATED, PENS)), UNFINISHED],
            ),
            (
                on("Old problem: ", WEEK),
                [asking(VAGUE) + asking(MURKY), asking(VAGUE) * 2, *[NONSENSE] * 4],
            ),
        ],
        "judge": [
            (on("Rate the question", HARD), score(10, 8)),
            (on("Rate the question", MURKY), [*score(9), UNREADABLE]),
            (on("Rate the question", VAGUE), score(2, 5)),
            (on("Rate the question"), [UNREADABLE, *score(11)]),
            (on("Rate the answer", MURKY), [UNREADABLE]),
            (on("Rate the answer", "Answer: ", "rather"), ["<score>1</score><score>6</score>"]),
            (r"Rate the answer.*\{(20|12|168)\}", score(10)),
            (on("Rate the answer", NONSENSE), score(1)),
            (on("Rate the answer"), score(3)),
        ],
        "solver": [
            (on(HARD), [*boxed(20, 16), TWO_BOXES]),
            (on(MURKY), boxed(25)),
            (on(PENS), boxed(12, 7, None)),
            (on(WEEK), boxed(168, 168, 24)),
        ],
    },
    pool=POOL,
)
UNPROMPTED = [*map(asking, (HARD, MURKY, VAGUE, VAGUE, UNRATED)), UNFINISHED, *[NONSENSE] * 6]
MAE_UNPROMPTED = replace(
    MAE,
    changes=merge(MAE.changes, {"reward": {"reference": 0.0}}),
    script=MAE.script | {"challenger": [(on("user\nWrite a new problem."), UNPROMPTED)]},
)

GOOD_PLAN, BAD_PLAN = "Work it out in steps.", "Guess wildly."
PLANS = [f"<plan>{GOOD_PLAN}</plan>", f"<plan>{BAD_PLAN}</plan>", "Just think."]
PLAN_RATINGS = [
    (on("Rate the plan", GOOD_PLAN), score(9)),
    (on("Rate the plan", BAD_PLAN), score(2)),
    (on("Rate the plan", WEEK), [UNREADABLE]),
    (on("Rate the plan"), ["<score>1</score><score>5</score>"]),
]
SAGE = Scenario(
    "sage",
    {"train_solver": batch(4, 3), "reward": {"attempts": 3}, "judge": {"samples": 2}},
    {
        "challenger": [
            (
                on("Old problem: ", PENS),
                [
                    *(asking(HARD, 20), asking(VAGUE, 1), asking(UNRATED, 1)),
                    *(asking(MURKY), asking(PENS, 12), UNFINISHED),
                ],
            ),
            (
                on("Old problem: ", WEEK),
                [asking(VAGUE) + asking(MURKY, 25), asking(VAGUE, 2), *[NONSENSE] * 4],
            ),
        ],
        "planner": [(on("Write a plan"), PLANS)],
        "judge": [
            (on("Rate the question", HARD), score(10)),
            (on("Rate the question", MURKY), score(8)),
            (on("Rate the question", VAGUE), score(3)),
            (on("Rate the question"), [UNREADABLE]),
            *PLAN_RATINGS,
        ],
        # A plan that is not shown leaves one reply to the bare question, as `attempts` does three.
        "solver": [
            (on(HARD, GOOD_PLAN), [TWO_BOXES]),
            (on(HARD, "Plan: "), boxed(20)),
            (on(HARD), boxed(16)),
            (on(MURKY), boxed(25)),
            (on(PENS, GOOD_PLAN), boxed(12)),
            (on(PENS), boxed(None)),
            (on(WEEK, GOOD_PLAN), boxed(24)),
            (on(WEEK), boxed(168)),
        ],
    },
    pool=POOL,
)
# Every plan is shown, so only the attempts are at a bare question, and their success can be mixed.
SAGE_SAME_DIVISOR = replace(
    SAGE,
    changes=merge(SAGE.changes, {"reward": {"same_divisor": True, "plan": 0.0}}),
    script=SAGE.script
    | {
        "solver": [
            (on(HARD, "Plan: "), boxed(20)),
            (on(HARD), boxed(20, 16, None)),
            *SAGE.script["solver"],
        ]
    },
)

TWICE, THRICE = "Write twice(n), which doubles n.", "Write thrice(n), which triples n."
TESTS = as_label([Check("call", "twice(1)", "2"), Check("call", "twice(2)", "4")])
SAGE_ON_CODE = Scenario(
    "sage",
    {"train_solver": batch(2, 2), "reward": {"attempts": 2}, "judge": {"samples": 1}},
    {
        "challenger": [
            (
                on("You are shown a programming problem"),
                [
                    asking(THRICE) + block("assert thrice(0) == 0\nassert thrice(2) == 6"),
                    asking("Write vague(n) as you like.") + block("assert vague(1) == 1"),
                    asking(THRICE) + block("assert other(2) == 6"),
                    UNFINISHED,
                ],
            )
        ],
        "planner": [(on("Write a plan"), [PLANS[0], PLANS[2]])],
        "judge": [
            (on("Rate the question", THRICE), score(9)),
            (on("Rate the question"), score(4)),
            *PLAN_RATINGS,
        ],
        "solver": [
            (on(TWICE, GOOD_PLAN), [block("def twice(n):\n    return 2 * n")]),
            (on(TWICE), [block("def twice(n):\n    return n * n")]),
            (on(THRICE, GOOD_PLAN), [block("def thrice(n):\n    return 12 // n")]),
            (on(THRICE, "Plan: "), [NONSENSE]),
            (on(THRICE), [block(f"def thrice(n):\n    return {k} * n") for k in (3, 2)]),
        ],
    },
    pool=(given(1, TWICE, TESTS, kind=CODE),),
    runs_code=True,
)

LOST, WORKED = "What is the tenth prime?", "What is two to the tenth?"
EASY, DISPUTED = "What is ten less one?", "How long is a piece of string?"
# All the failures at one question are the same text, since the teacher is shown any one of them.
SOCRATIC_ZERO = Scenario(
    "socratic_zero",
    {"reward": {"attempts": 4, "variants": 3, "replay": 1.0}},
    {
        "teacher": [
            (on("Rate the answer", PENS, NONSENSE), [UNREADABLE]),
            (r"Rate the answer.*Answer: So .boxed\{(12|168|twelve)\}", score(9)),
            (on("Rate the answer"), score(2)),
            (on("Old problem: ", PENS), [asking(HARD), asking(DISPUTED), UNFINISHED]),
            (on("Old problem: ", WEEK), [asking(MURKY), asking(EASY), asking(WEEK)]),
            (on(HARD), [r"Count them: \boxed{20}"]),
            (on(MURKY), boxed(25)),
            (on(EASY), boxed(9)),
            (on(DISPUTED), boxed(1, 2)),
        ],
        "solver": [
            (on(PENS), boxed(12, "twelve", 7, None)),
            (on(WEEK), boxed(168)),
            (on(LOST), boxed(23, 31)),
            (on(WORKED), boxed(20, None)),
            (on(VAGUE), boxed(5)),
            (on(HARD), boxed(20, 16)),
            (on(MURKY), boxed(25, 45, 45, None)),
            (on(EASY), boxed(9)),
        ],
        "challenger": [],
    },
    round=2,
    pool=(
        given(1, PENS, "12", solution="Multiply."),
        given(2, LOST, "29", solution="List the primes."),
        given(3, VAGUE, "3"),
        earlier(1, WEEK, "168", request=PENS, success=0.75),
        earlier(2, WORKED, "1024", solution=r"Double: \boxed{1024}", request=LOST),
    ),
)
SOCRATIC_ZERO_BY_LABELS = replace(
    SOCRATIC_ZERO,
    changes=merge(SOCRATIC_ZERO.changes, {"reward": {"teacher_grades": False}}),
    script=SOCRATIC_ZERO.script
    | {"solver": [(on(PENS), boxed(12, "12.0", 7, 7)), *SOCRATIC_ZERO.script["solver"]]},
)

SCENARIOS = {
    "mae": MAE,
    "mae_unprompted": MAE_UNPROMPTED,
    "sage": SAGE,
    "sage_same_divisor": SAGE_SAME_DIVISOR,
    "sage_on_code": SAGE_ON_CODE,
    "socratic_zero": SOCRATIC_ZERO,
    "socratic_zero_by_labels": SOCRATIC_ZERO_BY_LABELS,
}
