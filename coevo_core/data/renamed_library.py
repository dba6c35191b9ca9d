"""Makes a library that no model has seen: everyday functions under random names, with tasks.

renamed_functions.txt has a paragraph for each: its parameters, result and body, then its docstring,
one wording to validate on, and two to test on.
"""

import random
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

TYPES = {"numbers": "list[int]", "text": "str"}  # and the others are whole numbers
DRAWS = 3  # of the values, for each wording
SEVERAL = 120  # tasks that need two functions
_WORDS = "amber river quiet lantern goat paper winter shell harbour plum copper road"
_HEAD = re.compile(r"\((.*?)\) -> (.*?): (.*)")
_IMPORTS = "import itertools\nimport math\nimport statistics\n"

Rows = list[dict[str, str]]


class Renamed(NamedTuple):
    """`sets` has the rows of each file of tasks."""

    name: str
    source: str
    sets: dict[str, Rows]


class _Function(NamedTuple):
    name: str
    parameters: list[str]
    result: str
    body: str
    docstring: str
    wordings: list[str]

    @property
    def source(self) -> str:
        typed = ", ".join(f"{one}: {TYPES.get(one, 'int')}" for one in self.parameters)
        head = f"def {self.name.rpartition('.')[2]}({typed}) -> {self.result}:"
        return f'{head}\n    """{self.docstring}"""\n    return {self.body}\n'


def renamed_library(seed: int) -> Renamed:
    rng = random.Random(seed)
    names = _names(rng)
    functions = [*_functions(library := next(names), names)]
    sets = {
        split: [
            _task(one, wording, rng)
            for one in functions
            for wording in one.wordings[part]
            for _ in range(DRAWS)
        ]
        for split, part in (("validation", slice(1)), ("test", slice(1, None)))
    }
    sets["several"] = [_chained(functions, rng) for _ in range(SEVERAL)]
    ordered = sorted(functions)  # so that a function's place says nothing of what it does
    return Renamed(library, "\n\n".join([_IMPORTS, *(one.source for one in ordered)]), sets)


def _names(rng: random.Random) -> Iterator[str]:
    """Each has five to seven letters, and a rare consonant that keeps it from being a word."""
    taken = set[str]()
    while True:
        letters = [rng.choice(("bdfgklmnprstv", "aeiou")[n % 2]) for n in range(rng.randint(5, 7))]
        letters[rng.choice((0, 2))] = rng.choice("qxz")
        if (name := "".join(letters)) not in taken:
            taken.add(name)
            yield name


def _functions(library: str, names: Iterator[str]) -> Iterator[_Function]:
    text = files(__package__).joinpath("renamed_functions.txt").read_text("utf-8")
    for head, docstring, *wordings in map(str.splitlines, text.split("\n\n")):
        ((parameters, result, body),) = _HEAD.findall(head)
        name = f"{library}.{next(names)}"
        yield _Function(name, parameters.split(", "), result, body, docstring, wordings)


def _values(function: _Function, rng: random.Random) -> dict[str, str]:
    numbers = rng.sample(range(-9, 40), rng.randint(4, 6))
    numbers.insert(rng.randrange(len(numbers)), rng.choice(numbers))
    text = " ".join(rng.sample(_WORDS.split(), rng.randint(2, 4)))
    drawn = {"numbers": numbers, "text": text, "n": rng.randint(2, 4)}
    return {one: repr(drawn.get(one, rng.randint(10, 40))) for one in function.parameters}


def _task(function: _Function, wording: str, rng: random.Random) -> dict[str, str]:
    values = _values(function, rng)
    call = f"{function.name}({', '.join(values.values())})"
    return {"question": wording.format(**values), "call": call}


def _chained(functions: Sequence[_Function], rng: random.Random) -> dict[str, str]:
    """The first is no filter, so the second always has values to work on."""
    on_lists = [one for one in functions if one.parameters == ["numbers"]]
    firsts = [one for one in on_lists if one.result == "list[int]" and " if " not in one.body]
    first, second = rng.choice(firsts), rng.choice([one for one in on_lists if one not in firsts])
    task = _task(first, rng.choice(first.wordings[1:]), rng)
    then = rng.choice(second.wordings[1:]).format(numbers="that result")
    return {"question": f"{task['question']} {then}", "call": f"{second.name}({task['call']})"}
