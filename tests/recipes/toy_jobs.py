"""The toy jobs of the recipes that need a user's files. Each returns its flags for `coevo init`."""

import json
import random
from itertools import product
from pathlib import Path

from shop import make_database
from tiny import save_taught_model

from coevo_core.data.call_items import MENU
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
    """It rewords a question, half of the time too briefly. It knows layouts, and no answers."""
    rng = random.Random(0)

    def lessons():
        wording, thing = rng.choice([rng.choice(WORDINGS), "No."]), rng.choice(THINGS)
        yield challenger_prompt(f"Show {rng.choice(TEXTS)}."), [f"{wording}\n"]
        call = json.dumps([{"name": f"buy_{thing}", "arguments": {"n": rng.choice([1, 2])}}])
        called = f"<reasoning>\nThis needs buy_{thing}.\n</reasoning>\n<calls>\n{call}\n</calls>"
        for reply in (thing, quoting(Prompt("", thing), rng), called):
            yield Prompt("", rng.choice(TEXTS)), [reply]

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
    rows = (json.dumps({"question": f"6 2 {one}"}) for one in spelled)
    Path("problems.jsonl").write_text("\n".join(rows))
    return ("--data", "problems.jsonl")


def tools():
    schema = {"properties": {"n": {"enum": [1, 2]}}, "required": ["n"]}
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
    return [Draft(QUERIES[_thing(text)], f"Show {text}.", ()) for text in texts]


def short_prompt(recipe, question):
    """A tiny model cannot find the one word that matters among a job's instructions."""
    return Prompt("", question.partition(MENU)[0])


async def weighing(task, policy, prompt):
    """Stands in for a model that leans towards the right label, and always prefers the first."""
    return {one: (one in prompt.user) - 2.0 * number for number, one in enumerate(THINGS)}


def querying(prompt, rng):
    return rng.choice(["SELECT 1", "SELECT 2"])


def quoting(prompt, rng):
    return json.dumps({"food": THINGS[_thing(prompt.user)]})


def miscounting(prompt, rng):
    return f"So 6 {'+-*/'[_thing(prompt.user)]} 2 = 9. \\boxed{{9}}"


def _thing(text):
    """A test question names none, and counts as the first."""
    return next((number for number, thing in enumerate(THINGS) if thing in text), 0)
