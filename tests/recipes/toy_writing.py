"""The toy job of the recipes with a judge: to name the thing that a prompt asks for."""

import random
import re
from itertools import product
from pathlib import Path

from tiny import END_OF_TURN, save_taught_model

from coevo_core.recipes.judges import mctsr_zero, rubrics
from coevo_core.task.prose import ON_TASK, plain_prompt

THINGS = ("tea", "jam", "ham")
PROMPTS = [f"{a} {b} {thing}" for a, b, thing in product("123456", "123456", THINGS)]
GOOD = "It is apt."
CRITERIA = (" It says tea.\n", " It says jam.\n", " It hums.\n", " It glows.\n")


def save_writing_model(folder, **options):
    """It names any thing, whatever it is asked, and half of its criteria are nonsense."""
    rng = random.Random(0)

    def lessons():
        prompt, said = plain_prompt(asked := rng.choice(PROMPTS)), rng.choice(THINGS)
        aims = rng.sample([ON_TASK, GOOD], rng.randint(1, 2))
        again = prompt.followed(rng.choice(THINGS), f"{mctsr_zero.REWRITE} {aims[0]}")
        for one in (prompt, again, prompt.instructed(" ".join([mctsr_zero.AIM, *aims]))):
            yield one, [said + END_OF_TURN]
        shown = rng.sample(THINGS, rng.randint(1, 3))
        yield rubrics.writer_prompt("examples", asked, shown, []), rng.choices(CRITERIA, k=3)

    save_taught_model(folder, lessons, 150, words=[*THINGS, GOOD], **options)


def job():
    Path("prompts.txt").write_text("\n".join(PROMPTS))
    return ("--data", "prompts.txt", "--good", GOOD)


def pairs():
    """People always chose ham, and each prompt rejects one of the other things."""
    rows = (f"{prompt},ham,{THINGS[number % 2]}" for number, prompt in enumerate(PROMPTS))
    Path("pairs.csv").write_text("\n".join(["prompt,chosen,rejected", *rows]))
    return ("--data", "pairs.csv", "--good", GOOD)


def judge(prompt, rng):
    """It likes the thing that was asked for, and finds a criterion valid if it names a thing."""
    said = dict(re.findall(r"^([\w ]+): (.*)$", prompt.user, re.M))
    if "Criterion" not in said:
        return "<merits>\n- It says tea.\n</merits>" if "Task" in said else "<verdict>A</verdict>"
    if "Standard" in said:
        is_met = "says" in said["Standard"]
    else:
        is_met = said["Reply"] in said["Criterion" if "says" in said["Criterion"] else "Task"]
    return f"<verdict>{'yes' if is_met else 'no'}</verdict>"
