"""The toy jobs of the recipes that need a user's files. Each returns its flags for `coevo init`."""

import json
import random
import re
from itertools import product
from pathlib import Path

from shop import make_database
from tiny import save_taught_model

from coevo_core.prompting import Prompt
from coevo_core.sql.composing import Draft
from coevo_core.sql.prompts import challenger_prompt

THINGS = ("tea", "jam", "ham", "pie")
TEXTS = [f"{a} {b} {c} {thing}" for thing, a, b, c in product(THINGS, "123", "1234", "12345")]
WORDINGS = ("Who is it?", "Tell me now.", "I want that.", "Do go on.", "Say it again.")
QUERIES = ("SELECT 1", "SELECT 2 - 1", "SELECT abs(-1)", "SELECT count(*)")  # with the same rows
GAME = """
class Letter:
    def reset(self, seed=None):
        return f"Say {seed % 10}.", {}

    def step(self, action):
        return "", float("w" in action.lower()), True, False, {}
"""


def save_jobs_model(folder, **options):
    """It rewords a question, half of the time too briefly. Other prompts it answers at random."""
    rng = random.Random(0)

    def lessons():
        wording = rng.choice([rng.choice(WORDINGS), "No."])
        yield challenger_prompt(f"Show {rng.choice(TEXTS)}."), [f"{wording}\n"]
        yield Prompt("", rng.choice(TEXTS)), [" ".join(rng.sample(THINGS, 2))]

    save_taught_model(folder, lessons, 150, **options)


def classify():
    Path("texts.txt").write_text("\n".join(TEXTS))
    return ("--data", "texts.txt", "--labels", ",".join(THINGS))


def extract():
    Path("schema.json").write_text('{"properties": {"food": {"type": "string"}}}')
    return (*classify()[:2], "--schema", "schema.json")


def word_problems():
    """Only the numbers 6 and 2 are in them, and the last word says what to do with those."""
    spelled = (text.translate(str.maketrans("12345", "abcde")) for text in TEXTS)
    Path("problems.csv").write_text("\n".join(["question", *(f"6 2 {one}" for one in spelled)]))
    return ("--data", "problems.csv")


def tools():
    schema = {"properties": {"food": {"enum": THINGS}, "n": {"type": "integer"}}}
    listed = [{"name": f"buy_{thing}", "parameters": schema} for thing in THINGS]
    Path("tools.json").write_text(json.dumps(listed))
    return ("--data", "tools.json")


def database():
    return ("--data", str(make_database()))


def game():
    Path("letter.py").write_text(GAME)
    return ("--data", "letter:Letter")


def drafts(task, count, rng):
    """Stands in for the templates, so that a scripted solver can be right about any wording."""
    texts = rng.choices(TEXTS, k=count)
    return [Draft(QUERIES[THINGS.index(text[-3:])], f"Show {text}.", ()) for text in texts]


def querying(prompt, rng):
    return rng.choice(["SELECT 1", "SELECT 2"])


def quoting(prompt, rng):
    return json.dumps({"food": re.search("|".join(THINGS), prompt.user)[0]})


def miscounting(prompt, rng):
    return f"So 6 {'+-*/'[THINGS.index(prompt.user[-3:])]} 2 = 9. \\boxed{{9}}"
