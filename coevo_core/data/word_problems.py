"""Generates word problems in four grades, with whole-number answers and no download.

Higher grades take more operations on larger numbers. Items cycle through the grades.
A story's numbers decide its split, so the splits share no
problem, even under another name. Changing a word here changes scores: raise `evaluate`'s version.
"""

from collections.abc import Callable
from itertools import count
from typing import Literal

from coevo_core.hashing import derive_seed
from coevo_core.records import Item

SIZE = 400
NAMES = ("Amara", "Bao", "Dmitri", "Farah", "Ingrid", "Joaquin", "Kenji", "Leila", "Nuru", "Priya")

# Stories draw on a large number (a), a middling one (b) and two small ones (c, d).
EASY = {"a": range(13, 30), "b": range(5, 13), "c": range(2, 10), "d": range(2, 10)}
HARD = EASY | {"a": range(40, 100), "b": range(11, 40)}
RANGES = (EASY, EASY, HARD, HARD)
Answer = Callable[[int, int, int, int], int]

# fmt: off
GRADES: list[list[tuple[str, Answer]]] = [
    [
        ("A ferry left port carrying {a} passengers, and {b} more came aboard at the island. "
         "How many passengers is it carrying now?", lambda a, b, c, d: a + b),
        ("{name} was sent {a} emails and has answered {b} of them. "
         "How many emails still need an answer?", lambda a, b, c, d: a - b),
        ("An orchard is planted in {c} lines with {b} trees to a line. "
         "How many trees grow in the orchard?", lambda a, b, c, d: b * c),
        ("A rope {bc} metres long is cut into {c} pieces of the same length. "
         "How many metres long is one piece?", lambda a, b, c, d: b),
        ("A lighthouse is {a} metres tall and a windmill is {b} metres tall. "
         "By how many metres is the lighthouse taller?", lambda a, b, c, d: a - b),
    ],
    [
        ("A tank held {a} litres. {name} drained {b} litres and later poured in {c} litres. "
         "How many litres does the tank hold now?", lambda a, b, c, d: a - b + c),
        ("Renting a kayak costs {b} euros plus {c} euros for every hour. "
         "How many euros does {name} pay for {d} hours?", lambda a, b, c, d: b + c * d),
        ("A choir has {b} members. An orchestra has {c} more members than the choir. "
         "How many members do the two have together?", lambda a, b, c, d: 2 * b + c),
        ("{name} filled {c} albums with {b} photos apiece, then took {d} photos out. "
         "How many photos remain in the albums?", lambda a, b, c, d: b * c - d),
        ("{c} identical crates weigh {bc} kilograms together. "
         "How many kilograms do {e} such crates weigh?", lambda a, b, c, d: b * (c + d)),
    ],
    [
        ("A museum charges {b} euros for an adult and {c} euros for a child. "
         "How many euros do 2 adults and {d} children pay?", lambda a, b, c, d: 2 * b + c * d),
        ("{name} cycled {b} km on Monday, twice as far on Tuesday and {a} km on Wednesday. "
         "How many km was that over the three days?", lambda a, b, c, d: 3 * b + a),
        ("A library had {a} atlases. It lent out {b}, then received {c} parcels of {d} atlases. "
         "How many atlases are in the library now?", lambda a, b, c, d: a - b + c * d),
        ("A potter made {b} mugs a week for {c} weeks. {d} mugs cracked and 3 were given away. "
         "How many mugs can the potter sell?", lambda a, b, c, d: b * c - d - 3),
        ("A field is {a} metres by {b} metres. A fence runs all round it except for a gate "
         "{c} metres wide. How many metres long is the fence?",
         lambda a, b, c, d: 2 * (a + b) - c),
    ],
    [
        ("{name} earns {b} euros an hour and worked {c} hours on Friday and {d} on Saturday. "
         "After a {a} euro bonus and a 5 euro fee, how many euros is the pay?",
         lambda a, b, c, d: b * (c + d) + a - 5),
        ("A cinema has {c} front rows of {b} seats and {d} back rows of {a} seats. "
         "With 7 seats broken, how many seats can be used?",
         lambda a, b, c, d: c * b + d * a - 7),
        ("A hive had {a} bees, and the number then tripled. Later {b} bees left and {c} groups "
         "of {d} bees arrived. How many bees are in the hive?",
         lambda a, b, c, d: 3 * a - b + c * d),
        ("{name} split {bc} seedlings evenly among {c} beds, then added {d} to every bed. "
         "How many seedlings are in 2 beds and a tray of {a}?",
         lambda a, b, c, d: 2 * (b + d) + a),
        ("One printer does {b} sheets a minute and another does {c}. Both run for {d} minutes, "
         "and {name} spoils 4 sheets and finds {a} spare ones. How many good sheets are there?",
         lambda a, b, c, d: (b + c) * d - 4 + a),
    ],
]
# fmt: on


def word_problems(split: Literal["test", "validation"]) -> list[Item]:
    items: list[Item] = []
    seen: set[str] = set()
    draws = count()
    while len(items) < SIZE:
        turn, grade = divmod(len(items), len(GRADES))
        story, answer = GRADES[grade][turn % len(GRADES[grade])]
        draw = next(draws)
        spans = RANGES[grade].items()
        a, b, c, d = (span[derive_seed(draw, key) % len(span)] for key, span in spans)
        problem = story.format(a=a, b=b, c=c, d=d, bc=b * c, e=c + d, name="{name}")
        if problem in seen or ("test", "validation")[derive_seed(problem) % 2] != split:
            continue
        seen.add(problem)
        question = problem.format(name=NAMES[draw % len(NAMES)])
        items.append(
            Item(f"{split}-{len(items)}-grade{grade + 1}", question, str(answer(a, b, c, d)))
        )
    return items
