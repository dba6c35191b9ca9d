"""The recipes that start from given questions and have no judge: TTRL, TTCS, AdaSTaR, OpenSIR."""

from dataclasses import replace

from recipes.scenarios.parts import (
    NONSENSE,
    UNFINISHED,
    Scenario,
    asking,
    batch,
    boxed,
    given,
    on,
)
from scripted import CUT

from coevo_core.config.validation import merge

APPLES = "Tom has 3 apples and buys 4 more. How many apples has he?"
SQUARE = "What is the area of a square of side 5?"
COINS = "Two coins are tossed. What is the chance of two heads?"
DOZEN = "How many eggs make a dozen?"
RIDDLE = "Which number am I thinking of?"

TTRL = Scenario(
    "ttrl",
    {"vote": {"samples": 8}, "train_solver": batch(5, 4)},
    {
        "solver": [
            (on(APPLES), [*boxed(7, "7.0", 12), f"He has{CUT}"]),
            (on(SQUARE), boxed(25, 20)),
            (on(COINS), boxed(r"\frac{1}{4}", "0.25", "0.5", None)),
            (on(DOZEN), boxed(12)),
            (on(RIDDLE), boxed(None)),
        ]
    },
    pool=tuple(given(*one) for one in enumerate((APPLES, SQUARE, COINS, DOZEN, RIDDLE))),
)

BUS = "A bus carries 9 people and 6 get on. Count the riders."
NEAR_COPY = APPLES.replace("3", "8")
FIELD = "A field is 6 m by 7 m. Find how much ground it covers."
CUBE = "Give the volume of a cube whose edge is 2."
TTCS = Scenario(
    "ttcs",
    {
        "train_challenger": batch(2, 5),
        "generate": {"questions": 10},
        "vote": {"samples": 5},
        "train_solver": batch(15, 5),
        "refill": {"oversample": 1, "tries": 1},
    },
    {
        "challenger": [
            (on(APPLES), [*(asking(q, 1) for q in (BUS, BUS, NEAR_COPY, APPLES)), UNFINISHED]),
            (on(SQUARE), [*(asking(q, 1) for q in (FIELD, CUBE, RIDDLE)), asking(DOZEN), NONSENSE]),
        ],
        "solver": [
            (on(BUS), boxed(15, 15, 15, 3, None)),
            (on(NEAR_COPY), boxed(12, 12, 4, 4, 32)),
            (on(FIELD), boxed(42, 42, 13, 26, None)),
            (on(CUBE), boxed(8, 8, 8, 8, 6)),
            (on(RIDDLE), boxed(3, None, None, None, None)),
            (on(APPLES), boxed(7, 7, 7, 12, 1)),
            (on(SQUARE), boxed(25)),
        ],
    },
    pool=(given(1, APPLES), given(2, SQUARE)),
)
# Just half of the kept questions are in the band, so a second try at all of them fills the batch.
TTCS_REFILL = replace(
    TTCS,
    changes=merge(
        TTCS.changes,
        {"generate": {"questions": 2}, "train_solver": {"prompts": 4}, "refill": {"tries": 3}},
    ),
    later={"challenger": [(on(APPLES), [asking(BUS, 1)]), (on(SQUARE), [asking(CUBE, 1)])]},
)

# No two questions share a place in the line, and the quota is met before its end.
ADASTAR = Scenario(
    "adastar",
    {"train_solver": {"steps": 1, "examples": 3}},
    {
        "solver": [
            (on(SQUARE, "The answer is 25"), boxed(25)),
            (on(APPLES), boxed(7)),
            (on(SQUARE), boxed(20)),
            (on(COINS), boxed("0.25")),
            (on(RIDDLE), boxed(None)),
            (on(DOZEN), boxed(12)),
            (on(CUBE), boxed(8)),
        ]
    },
    round=3,
    pool=(
        given(1, CUBE, "8", visited=2, success=1.0),
        given(2, DOZEN, "12", visited=2, success=0.5),
        given(3, APPLES, "7"),
        given(4, COINS, r"\frac{1}{4}", visited=1, success=1.0),
        given(5, RIDDLE, "3", visited=1, success=0.5),
        given(6, SQUARE, "25", visited=1),
    ),
)


def explained(text, idea="<idea>Another topic.</idea>"):
    return f"{idea}{asking(text)}<concepts>counting</concepts>"


OPENSIR = Scenario(
    "opensir",
    {
        "train_solver": batch(3, 4),
        "reward": {"attempts": 6, "full_length": 20},
        "filter": {"groups": 0.6, "questions": 0.25},
    },
    {
        "challenger": [
            (
                on("Old problem: ", APPLES),
                [explained(BUS), explained(FIELD, idea=""), asking(CUBE), UNFINISHED],
            ),
            (on("Old problem: ", SQUARE), [*map(explained, (COINS, CUBE, RIDDLE)), NONSENSE]),
            (on("Old problem: ", DOZEN), [NONSENSE]),
        ],
        "solver": [
            (on(BUS), boxed(15, 15, 15, 15, 3, None)),
            (on(FIELD), boxed(42, 42, 42, 13, 13, 13)),
            (on(COINS), boxed(*["0.25"] * 5, "0.5")),
            (on(CUBE), boxed(8)),
            (on(RIDDLE), boxed(None)),
        ],
    },
    pool=(given(1, APPLES), given(2, SQUARE), given(3, DOZEN)),
)
# The search for a first pool finds nothing in the band, so each draw takes the sum of ones.
OPENSIR_FROM_NOTHING = replace(
    OPENSIR,
    changes=merge(
        OPENSIR.changes,
        {"train_solver": batch(1, 3), "filter": {"questions": 1.0, "first_tries": 2}},
    ),
    script=OPENSIR.script
    | {"challenger": [(on("Old problem: What is 1"), [*map(explained, (CUBE, RIDDLE)), NONSENSE])]},
    pool=(),
)

SCENARIOS = {
    "ttrl": TTRL,
    "ttcs": TTCS,
    "ttcs_refill": TTCS_REFILL,
    "adastar": ADASTAR,
    "adastar_hint": replace(ADASTAR, changes=ADASTAR.changes | {"practice": {"hint": True}}),
    "opensir": OPENSIR,
    "opensir_from_nothing": OPENSIR_FROM_NOTHING,
}
