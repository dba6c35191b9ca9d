"""Feeds every parser broken text, and the loops that models fall into: fuzz.py [SECONDS] [SEED]."""

import faulthandler
import random
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from coevo_core.config.corpus import Catalogue
from coevo_core.corpus.catalogues import entries
from coevo_core.corpus.facts import facts_in
from coevo_core.corpus.passages import split
from coevo_core.data.labels import read_labels
from coevo_core.data.package_docs import read_functions
from coevo_core.data.sources import load_items
from coevo_core.data.tool_files import read_values, tools_in
from coevo_core.errors import InputError
from coevo_core.grading import answers, calls, code_blocks, fields, programs, tags, working
from coevo_core.grading.grader import same_answer
from coevo_core.grading.instructions import rule_in
from coevo_core.grading.questions import parse_question
from coevo_core.grading.short_answers import find_short
from coevo_core.judging import ratings, rulings
from coevo_core.recipes.documents.turns import read_turns
from coevo_core.recipes.execution.cure import read_test
from coevo_core.recipes.execution.puzzles import Proposal
from coevo_core.sql.text import find_query
from coevo_core.task.argument_lines import read_lines
from coevo_core.task.inventions import Invention
from coevo_core.task.library import filled
from coevo_core.task.prose import read_prose
from coevo_core.tools import Toolbox
from flows.workspace import Params

LONGEST, SLOW_SECONDS, HANG_SECONDS = 40_000, 1, 60  # characters: a reply of 10,000 tokens
TAGS = ("question", "calls", "tools", "score", "answer", "reasoning", "input", "output", "wrong")
TAGS += ("think", "tool_call")
TYPES = ("string", "integer", "number", "boolean", "array", "object")
TOOL = {"name": "a", "parameters": {"properties": {kind: {"type": kind} for kind in TYPES}}}
PIECES = (
    *(f"<{slash}{tag}>" for tag in TAGS for slash in ("", "/")),
    *("```", "```\n", "```python\n", "```search\n", "```output\n", "```input\n", "\\boxed{", "\\("),
    *("\\text{", "\\frac", "The answer is ", "assert f(", ") == ", "def f(x):", '{"name": "a"'),
    *("SELECT ", "WITH ", "/*", "3 + 4", " = 7", " x ", "7 - 1 = 5. ", "\\boxed{7}"),
    *(', "arguments": {', '"question"', '"answer"', "question,answer\n", "rounds: ", "eval:\n  "),
    *(
        "&a ",
        "*a",
        "!!",
        "<<: ",
        "1e999",
        "NaN",
        "1,000",
        "\r\n",
        "\ud800",
        "\0",
        "٣",
        "語",
        "word",
    ),
    *"{}[]()$\\\"',.:;=-#*`/^_%!?<>09 \t\n",
)


def search(query: str) -> str:
    """Finds nothing."""
    return ""


def as_file(name, reader=lambda path: load_items(str(path), {}, quiet=True)):
    def read(text):
        Path(folder, name).write_bytes(text.encode(errors="backslashreplace"))
        reader(Path(folder, name))

    return read


PARSERS = {
    "maths answer": answers.final_answer,
    "comparison": lambda text: same_answer(text[:250], text[-250:]),
    "short answer": find_short,
    "prose": read_prose,
    "question": lambda text: parse_question(text, False, ["shown"]),
    "tags": lambda text: (tags.tag_format(text, "answer"), tags.box_format(text)),
    "score": ratings.read_score,
    "list": lambda text: rulings.read_list(f"<wrong>{text}</wrong>", "wrong"),
    "constraint": rule_in,
    "calls": lambda text: (calls.read_calls(f"<calls>{text}</calls>"), calls.find_calls(text)),
    "invention": lambda text: Invention.read(text, []).parsed,
    "arguments": lambda text: read_lines("".join(f"{kind}: {text}\n" for kind in TYPES), TOOL),
    "fields": lambda text: fields.compared(fields.find_fields(text)),
    "query": find_query,
    "working": lambda text: working.recalculated("3 and 4", f"3 + 4 = 7{text}"),
    "program": code_blocks.find_program,
    "assertions": programs.read_assertions,
    "test": lambda text: read_test(f"<input>f({text})</input><output>{text}</output>", "f"),
    "puzzle": lambda text: Proposal.read("deduction", text, None, 2).flaw,
    "turns": lambda text: read_turns(text, 1),
    "tool call": lambda text: Toolbox((search,), 1, 8).result(text),
    "passages": lambda text: split(text, 400),
    "settings": lambda text: Params.from_text(text.encode(errors="replace").decode()),
    **{name: as_file(name) for name in ("a.csv", "a.jsonl", "a.json")},
    "facts": facts_in,
    "library's task": lambda text: filled(text, {"x": text}),
    "package": as_file("kit.py", read_functions),
    "catalogue": as_file("shop.json", lambda path: [*entries(Catalogue(path=str(path)))]),
    "labels": as_file("labels.txt", lambda path: read_labels(path, lambda _: None)),
    "tools": as_file("tools.json", lambda path: tools_in(read_values(path))),
}


def some_text(rng):
    def run(most):
        return "".join(rng.choices(PIECES, k=rng.randint(1, most)))

    loop = run(3)
    return run(12) + loop * (LONGEST // len(loop)) * (rng.random() < 0.1) + run(12)


def fuzz(seconds=120, seed=0):
    rng, deadline, faults, count = random.Random(seed), time.monotonic() + seconds, {}, 0
    while time.monotonic() < deadline:
        text, count = some_text(rng), count + 1
        for name in PARSERS.keys() - faults.keys():
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            started = time.process_time()
            try:
                with suppress(InputError):
                    PARSERS[name](text)
                if (took := time.process_time() - started) > SLOW_SECONDS:
                    raise TimeoutError(f"{took:.1f} s")
            except Exception as error:
                faults[name] = f"{name}: {error!r:.200} on {text[:200]!r} ... {text[-60:]!r}"
    print(
        *faults.values(), f"{count:,} texts, {len(PARSERS)} parsers, {len(faults)} faults", sep="\n"
    )
    return bool(faults)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        sys.exit(fuzz(*map(int, sys.argv[1:])))
