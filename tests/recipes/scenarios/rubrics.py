"""The recipes whose replies are prose that a frozen judge checks: SCOPE and SEIF."""

from recipes.scenarios.documents import FOUND, METALS, PLANETS, SEARCH, reading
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
    given,
    listed,
    on,
)
from scripted import CUT


def prose(text):
    return f"{THINK}<answer>{text}</answer>"


GIANT, MOONS = "Describe the giant planet.", "List what orbits Jupiter."
CASTING, TRIVIAL = "Explain how bronze is made.", "Say anything about metals."
NAMELESS, OFF_TOPIC = "Summarise that thing there.", "Plan a trip to Peru."
UNGRADED, NO_RUBRIC = "Write an ode to tin.", "Compare copper with nothing."
LONG = "It is big, " + "and very " * 6 + "round."
# One to three searches are asked for by chance, so a challenger makes either none or three.
SCOPE = Scenario(
    "scope",
    {
        "train_challenger": batch(2, 6),
        "train_solver": batch(2, 4),
        "reward": {"attempts": 4, "free_tokens": 24},
        "filter": {"proposals": 6},
        "retrieval": {"results": 1},
    },
    {
        "challenger": [
            (reading(PLANETS, FOUND, FOUND, FOUND), [THINK + asking(GIANT)]),
            (reading(PLANETS, FOUND), [SEARCH]),
            (
                reading(PLANETS),
                [
                    SEARCH,
                    *(THINK + asking(q) for q in (MOONS, NAMELESS, OFF_TOPIC)),
                    asking(GIANT),
                    UNFINISHED,
                ],
            ),
            (
                reading(METALS),
                [
                    *(THINK + asking(q) for q in (CASTING, TRIVIAL, UNGRADED, NO_RUBRIC)),
                    asking("Tell of some unclear matter."),
                    NONSENSE,
                ],
            ),
        ],
        "judge": [
            (on("Write 3 to 5", NO_RUBRIC), [listed("criteria", "It is short.")]),
            (on("Write 3 to 5"), [listed("criteria", "It is true.", "It is full.", "It is neat.")]),
            (on(NAMELESS, "names its subjects"), [NO]),
            (on(OFF_TOPIC, "is specific"), [NO]),
            (on("unclear matter"), [UNREADABLE]),
            (on("Criterion: The task"), [YES]),
            (on(UNGRADED), [UNREADABLE]),
            (on("Reply: Mumble"), [UNREADABLE]),
            (on("Reply: All of it"), [YES]),
            (on("Reply: It is big", "It is neat"), [UNREADABLE]),
            (r"Reply: (It is big|Some of it).*It is true", [YES]),
            (on("Reply: "), [NO]),
        ],
        "solver": [
            (on(FOUND), [prose("All of it.")]),
            (on(GIANT), [SEARCH, prose(LONG), "Some of it.", f"{THINK}<answer>{CUT}"]),
            (on(CASTING), [prose("All of it."), prose("Some of it."), prose("Mumble."), NONSENSE]),
            (on(TRIVIAL), [prose("All of it.")]),
            (on(MOONS), [prose("Wrong.")]),
            (on(UNGRADED), [prose("O tin.")]),
        ],
    },
    drawn=r"Kind of task: [^<]*",
    passages=(PLANETS, METALS),
)

POND, STORM = "Describe a pond.", "Write about a storm."
PROMPTS = (given(1, POND), given(2, STORM))
SIZES = {"train_challenger": batch(2, 4), "train_solver": batch(2, 4)}


def constraints(*lines):
    return THINK + listed("constraints", *lines)


FROG = constraints("Use no commas.", 'Include the word "frog".', "Be kind.")
LOWER = constraints("Write in lowercase.", "Use fewer than 5 words.", 'End with "rain".')
# A challenger's instruction gets one reply, so the solver's replies vary only in its own batch.
SEIF_HARD = Scenario(
    "seif",
    SIZES | {"reward": {"hard": 1.0}},
    {
        "challenger": [
            (
                on(POND),
                [
                    FROG,
                    constraints("Write in capitals.", 'Include the word "newt".', "Be kind."),
                    constraints("Write in capitals.", "Write in lowercase.", "Be kind."),
                    constraints("Use no commas."),
                ],
            ),
            (
                on(STORM),
                [
                    LOWER,
                    constraints("Use no commas.", "Be silent.", "Be kind."),
                    constraints("Use no commas.", "Be odd.", "Be kind."),
                    f"<constraints>\n- Use no{CUT}",
                ],
            ),
        ],
        "judge": [
            (on("Instruction: ", "capitals", "lowercase"), [NO]),
            (on("Instruction: ", "Be odd"), [UNREADABLE]),
            (on("Instruction: "), [YES]),
            (on("Reply: A toad"), [NO]),
            (on("Reply: Mumble"), [UNREADABLE]),
            (on("Reply: "), [YES]),
        ],
        "solver": [
            (on("Be silent"), [f"{THINK}<answer>{CUT}"]),
            (on(POND), [prose("A frog sits, still.")]),
            (on(STORM), [prose("wind and rain")]),
        ],
    },
    later={
        "challenger": [(on(POND), [FROG]), (on(STORM), [LOWER])],
        "solver": [
            (on(POND), [*map(prose, ("A frog sits.", "A toad sits.", "Mumble.")), "A frog sits."]),
            (on(STORM), [*map(prose, ("wind and rain", "Wind and rain", "Wind.")), NONSENSE]),
        ],
    },
    pool=PROMPTS,
)


def soft(last):
    return constraints("Be kind.", "Be calm.", "Rhyme.", "Ask a question.", last)


SEIF_SOFT = Scenario(
    "seif",
    SIZES | {"reward": {"hard": 0.0}},
    {
        "challenger": [
            (on(POND), [soft("Be brief."), soft("Be grand."), soft("Be cruel."), FROG]),
            (on(STORM), [soft("Be brief."), soft("Be brief."), soft("Be unclear."), NONSENSE]),
        ],
        "judge": [
            (on("Instruction: ", "Be cruel"), [NO]),
            (on("Instruction: "), [YES]),
            (on("Reply: Mumble"), [UNREADABLE]),
            (on("Reply: A fine verse"), [YES]),
            (on("Criterion: Ask"), [UNREADABLE]),
            (r"Criterion: (Rhyme|Be grand)", [NO]),
            (on("Criterion: "), [YES]),
        ],
        "solver": [(on("Be unclear"), [prose("Mumble.")]), (on("Be kind"), [prose("It is wet.")])],
    },
    later={
        "challenger": [(on(POND), [soft("Be grand.")]), (on(STORM), [soft("Be brief.")])],
        "solver": [
            (on("Be kind"), [*map(prose, ("A fine verse.", "It is wet.", "Mumble.")), "It is wet."])
        ],
    },
    pool=PROMPTS,
)

SCENARIOS = {"scope": SCOPE, "seif_hard": SEIF_HARD, "seif_soft": SEIF_SOFT}
