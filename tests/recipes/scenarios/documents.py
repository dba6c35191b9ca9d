"""The recipes that write short questions from passages: SPICE, Dr. Zero, INFUSER and DARC."""

from dataclasses import replace

from recipes.scenarios.parts import (
    NO,
    NONSENSE,
    THINK,
    UNFINISHED,
    UNREADABLE,
    YES,
    Scenario,
    asking,
    batch,
    boxed,
    calling,
    given,
    listed,
    on,
)

from coevo_core.config.validation import merge

PLANETS = "Jupiter is the largest planet, and Ganymede is its largest moon."
RIVERS = "The Blue Danube flows through Vienna on its way east."
METALS = "Bronze is an alloy of copper and tin."
PASSAGES = (PLANETS, RIVERS, METALS)
BIGGEST, MOON = "Which world is the biggest?", "Which satellite outweighs the rest?"
WALTZ, CAPITAL = "Which river has a famous waltz?", "Where do Austria's ministers meet?"
ALLOY, STATUES = "What hardens a red metal?", "What are old statues cast from?"
OTHER_WORLDS = listed("wrong", "Mars", "Venus", "Earth")
OTHER_METALS = listed("wrong", "zinc", "lead", "iron", "gold")
LETTERS = boxed(*"ABCD")


def reading(passage, *more):
    return on(f"Passage: {passage}", *more)


# The solver trains on any one usable question of a passage, so those of one passage are copies.
SPICE = Scenario(
    "spice",
    {"train_solver": batch(4, 4), "reward": {"questions": 4}},
    {
        "challenger": [
            (reading(PLANETS), [*[asking(BIGGEST, "Jupiter")] * 2, asking(MOON), UNFINISHED]),
            (
                reading(METALS),
                [
                    asking(ALLOY, "tin") + listed("wrong", "zinc", "lead", "iron"),
                    asking(ALLOY, "tin") + listed("wrong", "zinc"),
                    asking(METALS, "tin"),
                    NONSENSE,
                ],
            ),
            (reading(RIVERS), [asking(WALTZ, "Danube"), NONSENSE]),
            (on("Passage: Nothing"), [NONSENSE]),
        ],
        "solver": [
            (on(BIGGEST), boxed("Jupiter", "jupiter", "Saturn", None)),
            (on(ALLOY), LETTERS),
            (on(WALTZ), boxed("Danube")),
        ],
    },
    passages=(*PASSAGES, "Nothing much is said here."),
)

SEARCH = THINK + calling("search", "alloy of copper")
FOUND = "```output\n"
RIVER_ANSWERS = boxed("Blue Danube", "Danube", "the Rhine", None)
# Two hops are all but certain, so the challenger's whole batch is one group.
DR_ZERO = Scenario(
    "dr_zero",
    {
        "train_challenger": batch(3, 3),
        "train_solver": batch(3, 4),
        "reward": {"attempts": 4, "hops": [1, 10**12]},
        "filter": {"proposals": 3},
        "retrieval": {"results": 1},
    },
    {
        "challenger": [
            (reading(PLANETS, FOUND), [THINK + asking(ALLOY, "tin")]),
            (reading(PLANETS), [SEARCH, THINK + asking(BIGGEST, "Jupiter"), UNFINISHED]),
            (
                reading(RIVERS),
                [
                    THINK + asking(WALTZ, "Blue Danube"),
                    asking(CAPITAL, "the old city on the river"),
                    THINK + asking("Is Vienna on a river?", "Vienna"),
                ],
            ),
            (reading(METALS), [asking(STATUES, "bronze"), asking(MOON, "Titan"), NONSENSE]),
        ],
        "solver": [
            (on(ALLOY, FOUND), boxed("tin")),
            (on(ALLOY), [SEARCH, *boxed("tin", "zinc", None)]),
            (on(BIGGEST), boxed("Jupiter")),
            (on(WALTZ), RIVER_ANSWERS),
            (on(STATUES), boxed("bronze", "Bronze", "bronze", "cast bronze")),
            (on(CAPITAL), boxed("Vienna")),
            (on(MOON), boxed("Titan", "Ganymede")),
        ],
    },
    passages=PASSAGES,
)
DR_ZERO_PARTIAL = replace(
    DR_ZERO,
    changes=merge(
        DR_ZERO.changes, {"reward": {"partial": True, "hops": [1]}, "filter": {"grounded": True}}
    ),
    later={
        "challenger": [
            (reading(PLANETS, FOUND), [THINK + asking(ALLOY, "tin")]),
            (reading(PLANETS), [SEARCH, asking(BIGGEST, "Jupiter"), UNFINISHED]),
        ]
    },
)

WORLDS, HARDENERS = asking(BIGGEST, "Jupiter") + OTHER_WORLDS, asking(ALLOY, "tin") + OTHER_METALS
INFUSER = Scenario(
    "infuser",
    {"train_challenger": batch(2, 4), "train_solver": batch(2, 4), "reward": {"attempts": 4}},
    {
        "challenger": [
            (
                reading(PLANETS),
                [WORLDS, asking(MOON, "Ganymede") + OTHER_WORLDS, asking(MOON, "Io"), UNFINISHED],
            ),
            (
                reading(METALS),
                [HARDENERS, HARDENERS, asking(STATUES, "bronze") + OTHER_METALS, NONSENSE],
            ),
        ],
        "solver": [
            (on(STATUES), boxed(None)),
            (on("Which letter"), boxed("B", "C", "B", None)),
            (on(CAPITAL), boxed("Vienna", "Graz")),
            (on(ALLOY), boxed(*"ACDE")),
            (on("Which "), LETTERS),
        ],
    },
    later={"challenger": [(reading(PLANETS), [WORLDS]), (reading(METALS), [HARDENERS])]},
    pool=(given(1, "Which letter follows A?", "B"), given(2, CAPITAL, "Vienna")),
    passages=(PLANETS, METALS),
)

EASY, MIDDLING, HARD = "Make it easy", "Make it of middling", "Make it hard"
OFF_TOPIC, UNCLEAR = "Who won the cup last year?", "What might it all mean?"
UNKNOWN, COPIED = "What lies beyond the stars?", "Danube flows through Vienna on its way?"
# A passage's easy, middling and hard questions are fined in threes, so only one of them varies.
DARC = Scenario(
    "darc",
    {
        "train_challenger": batch(3, 4),
        "train_solver": batch(3, 4),
        "reward": {"attempts": 4},
        "vote": {"samples": 4},
    },
    {
        "challenger": [
            (reading(PLANETS, EASY), [*map(asking, (BIGGEST, MOON, OFF_TOPIC)), UNFINISHED]),
            (reading(PLANETS, MIDDLING), [asking(WALTZ)]),
            (reading(PLANETS, HARD), [asking(MOON)]),
            (reading(RIVERS, EASY), [asking(BIGGEST)]),
            (
                reading(RIVERS, MIDDLING),
                [*map(asking, (WALTZ, CAPITAL, UNCLEAR, COPIED))],
            ),
            (reading(RIVERS, HARD), [asking(WALTZ)]),
            (reading(METALS, EASY), [asking(CAPITAL)]),
            (reading(METALS, MIDDLING), [asking(WALTZ)]),
            (reading(METALS, HARD), [*map(asking, (ALLOY, MOON, UNKNOWN, BIGGEST))]),
        ],
        "judge": [(on(OFF_TOPIC), [NO]), (on(UNCLEAR), [UNREADABLE]), (on("Criterion"), [YES])],
        "solver": [
            (on("Passage: ", BIGGEST), boxed("Jupiter")),
            (on("Passage: ", MOON), boxed("Ganymede", "Ganymede", "Io", None)),
            (on("Passage: ", WALTZ), boxed("Danube", "Danube", "Danube", "Rhine")),
            (on("Passage: ", CAPITAL), boxed("Vienna")),
            (on("Passage: ", ALLOY), boxed("tin", "zinc")),
            (on("Passage: ", UNKNOWN), boxed(None)),
            (on(BIGGEST), boxed("Jupiter", "Jupiter", "jupiter", "Saturn")),
            (on(MOON), boxed("Ganymede", "Titan", "Titan", None)),
            (on(WALTZ), boxed("Danube", "Danube", "Rhine", None)),
            (on(CAPITAL), boxed("Vienna")),
            (on(ALLOY), boxed("lead", None)),
        ],
    },
    later={
        "challenger": [
            (reading(PLANETS, EASY), [asking(MOON, "Io")]),
            (reading(RIVERS, EASY), [asking(WALTZ)]),
            (reading(METALS, EASY), [asking(ALLOY)]),
        ]
    },
    passages=PASSAGES,
)

SCENARIOS = {
    "spice": SPICE,
    "dr_zero": DR_ZERO,
    "dr_zero_partial_grounded": DR_ZERO_PARTIAL,
    "infuser": INFUSER,
    "darc": DARC,
}
