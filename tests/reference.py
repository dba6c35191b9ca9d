"""Prints docs/reference.md from the code. `make reference` saves it."""

import inspect
import re
from argparse import SUPPRESS
from collections import defaultdict
from operator import attrgetter

import coevo
from coevo import extend
from coevo_core.config.validation import leaves
from coevo_core.recipes.catalog import RECIPES
from flows.cli.arguments import parser
from flows.results.query import VIEWS
from tasks.parquet import schema_of

METHODS = {
    coevo: ("Workspace.create", "Workspace.run", "Workspace.query", "Workspace.table"),
    extend: (
        *("RZero.challenger_reward", "RZero.solver_reward", "Agent0.tools"),
        *(f"Recipe.{name}" for name in ("solver_prompt", "tools", "answer", "pick", "training")),
        *(f"Run.{name}" for name in ("reward", "each", "barrier", "draw", "add", "add_to_pool")),
        *(f"Run.{name}" for name in ("ask", "attempt", "vote", "success", "decide")),
        *(f"Policy.{name}" for name in ("reply", "replies", "chat", "score", "choose")),
        *("Policy.force", "Policy.span", "Chat.reply", "Reward.unless"),
        *(f"Task.{name}" for name in ("prompt", "read", "same", "match", "check", "format")),
        *("Task.question_prompt", "Task.variant_prompt"),
    ),
}
CALLED = ("Workspace", "Prompt", "Reward", "Decoding", "Case", "Claim")
PAGE = """\
# Reference

This is all that coevo promises to keep working in later releases, together with the
[workspace's files](running.md#the-workspace). `make reference` writes this page from the code.

## Commands

[Running an experiment](running.md) introduces them, and `coevo COMMAND --help` explains each flag.
The exit status is 2 for bad input, 1 for a failed run and 130 after Ctrl-C.

{commands}

## Keys

[Settings](settings.md) and each recipe's page explain them. `coevo plan --settings` prints those
of a workspace, with their values and meanings.

{keys}

## Tables

[Tables](tables.md) says what their rows and columns mean. Later releases may add columns.

{tables}

## Python

See [From Python](running.md#from-python). Bad input raises `InputError`, and a failed run
`RunError`.

{coevo}

### coevo.extend

See [Extending](extending.md). The attributes and arguments that
[The parts of a recipe](recipe-parts.md) lists are public too. A section of the settings takes its
keys as arguments, and a row has the columns of its table.

{extend}
"""


def table(header, rows):
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def commands():
    (choices,) = (action.choices for action in parser()._actions if action.choices)
    rows = []
    for name, command in choices.items():
        usage = command.format_usage().removeprefix("usage: ").replace("[-h]", "")
        assert SUPPRESS not in usage, name
        rows.append((f"`{' '.join(usage.split())}`", command.description))
    return table(("Command", "Does"), rows)


def keys():
    owners, rows = defaultdict(list), defaultdict(list)
    for name, recipe in RECIPES.items():
        for key, _, _ in leaves(recipe.schema()):
            owners[key].append(name)
    for key, names in owners.items():
        section, _, name = key.rpartition(".")
        others = [one for one in RECIPES if one not in names]
        few = f"all but {', '.join(others)}" if len(others) < len(names) else ", ".join(names)
        rows[section, few if others else "all"].append(name)
    order = sorted(rows, key=lambda row: row[0])
    cells = [(f"`{s}`" if s else "top level", listed(rows[s, who]), who) for s, who in order]
    return table(("Section", "Keys", "Recipes"), cells)


def tables():
    rows = [(f"`{view}`", listed(schema_of(record).names)) for view, record in VIEWS.items()]
    return table(("Table", "Columns"), rows)


def names_in(module):
    lines = []
    for name in (*module.__all__, *METHODS[module]):
        value = attrgetter(name)(module)
        if inspect.isclass(value) and name not in CALLED:
            lines.append(name)
            continue
        parameters = [
            one.replace(annotation=one.empty)
            for one in inspect.signature(value).parameters.values()
            if one.name != "self"
        ]
        lines.append(
            name + re.sub(r"<function (\w+).*?>", r"\1", str(inspect.Signature(parameters)))
        )
    return "\n".join(["```text", *sorted(lines), "```"])


def page():
    parts = {"commands": commands(), "keys": keys(), "tables": tables()}
    return PAGE.format(**parts, coevo=names_in(coevo), extend=names_in(extend))


if __name__ == "__main__":
    print(page(), end="")
