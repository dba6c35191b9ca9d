"""`coevo ask` tries the base and the trained model side by side."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from coevo_core import scheduler
from coevo_core.config.training import Decoding
from coevo_core.errors import InputError
from coevo_core.evaluation.prompts import eval_prompt, stand_in
from coevo_core.images import store
from coevo_core.images.marks import with_image
from coevo_core.recipe.phases import with_decoding
from coevo_core.recipe.run import Run
from coevo_core.recipe.traits import apart, has_images, task_of
from coevo_core.records import HeldOut
from coevo_core.sampling.policy import Policy
from coevo_core.text import decode
from flows.cli.solver import Solver, find_solver
from flows.process.console import MAX_CELL_WIDTH, Row, table
from flows.run import subject

BASE = "base model"  # the name of its weights, which no role can have
MOST_BYTES = 1_000_000  # from a pipe
LONG_LINE = "? " * 1024  # leaves room in the context for what is yet to be typed


def ask(
    questions: list[str], round: str | None, passage: str | None, image: Path | None, format: str
) -> None:
    is_typed = not questions and sys.stdin.isatty()
    questions = [] if is_typed else _checked(questions or _piped())
    shown = image and store.add(image)
    trained = find_solver(round)
    if bool(image) != has_images(trained.recipe):
        raise InputError("--image is for a workspace with the task images, which always needs one")
    if not trained.round:
        raise InputError("round 0 is the base model; name a trained round, as with --round latest")
    base, settings = Solver(trained.results, 0), trained.recipe.settings
    if passage and settings.eval.context != "passage":
        raise InputError(f"--passage needs eval.context=passage, and it is {settings.eval.context}")
    item = replace(stand_in(trained.kind), passage=passage and _checked([passage])[0])

    found, untrained = trained.subject, base.subject.weights
    weights = {"solver": found.weights, **found.others, BASE: untrained}
    asked = [f"{passage or ''}{text}" for text in questions or [LONG_LINE]]
    with subject.policies(trained.recipe, found.base, weights, asked) as roles:
        roles = with_decoding(roles, Decoding(settings.eval.temperature))
        after = {name: replace(policy, greedy=True) for name, policy in roles.items()}
        lender = None if apart(trained.recipe, "solver") else BASE
        before = {name: replace(own, borrowed=lender) for name, own in after.items()}
        for texts in _typed() if is_typed else [questions]:
            items = [
                replace(item, question=with_image(shown, text) if shown else text) for text in texts
            ]
            pairs = zip(_answers(base, before, items), _answers(trained, after, items), strict=True)
            rows = [
                {"question": text, "round": trained.round, "base": old, "trained": new}
                for text, (old, new) in zip(texts, pairs, strict=True)
            ]
            # As ASCII, JSON holds no character that could steer a terminal.
            print(json.dumps(rows, indent=2) if format == "json" else _tables(rows), flush=True)


def _answers(solver: Solver, roles: Mapping[str, Policy], items: Sequence[HeldOut]) -> list[Row]:
    recipe, task = solver.recipe, task_of(solver.recipe, items[0].kind)
    replies = (recipe.answer(Run(recipe, roles), eval_prompt(recipe, item)) for item in items)
    return [
        {"reply": reply.text, "answer": task.read(reply), "truncated": reply.truncated}
        for reply in scheduler.run(scheduler.gather(replies))
    ]


def _piped() -> list[str]:
    raw = sys.stdin.buffer.read(MOST_BYTES + 1)
    if len(raw) > MOST_BYTES:
        raise InputError(f"the pipe has over {MOST_BYTES:,} bytes; `coevo eval` takes a whole file")
    return [line.strip() for line in decode(raw).text.replace("\r", "\n").split("\n")]


def _typed() -> Iterator[list[str]]:
    print("Type a question and press Enter. Ctrl-D ends.", file=sys.stderr)
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        try:
            line = sys.stdin.buffer.readline().decode(sys.stdin.encoding, errors="replace")
        except KeyboardInterrupt:
            line = ""
        if not line:
            print(file=sys.stderr)
            return
        if line.strip():
            yield [line.strip()]


def _checked(texts: Sequence[str]) -> list[str]:
    if not (texts := [text for text in texts if text.strip()]):
        raise InputError("there is no question; give one as an argument, or one a line in a pipe")
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise InputError("a question is not UTF-8 text") from None
    return texts


def _tables(rows: Sequence[Row]) -> str:
    """Shows each question over two columns that fit the terminal."""
    width = max(20, min(MAX_CELL_WIDTH, shutil.get_terminal_size().columns // 2 - 1))
    shown = []
    for row in rows:
        sides = {BASE: row["base"], f"round {row['round']}": row["trained"]}
        cells = {name: _wrapped(_in_words(**side), width) for name, side in sides.items()}
        question = table([], [row["question"]]).rpartition("\n")[0]
        shown.append(f"{question}\n\n{table([cells], [*cells])}\n")
    return "\n".join(shown)


def _in_words(reply: str, answer: str | None, truncated: bool) -> str:
    notes = ["[cut off]"] * truncated + ["[no answer]"] * (answer is None)
    is_repeated = answer is None or answer == reply.strip()
    return "\n".join([reply.strip(), *notes, *[f"[answer: {answer}]"] * (not is_repeated)])


def _wrapped(text: str, width: int) -> str:
    lines = text.split("\n")
    return "\n".join(textwrap.fill(line, width, replace_whitespace=False) for line in lines)
