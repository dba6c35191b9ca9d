"""Prints docs/choosing.md from the code. `make reference` saves it."""

from itertools import groupby

from reference import listed, table

from coevo_core.config.parts import OptionalGiven
from coevo_core.recipe.base import ON_A_TOY, tasks_for
from coevo_core.recipe.traits import given_of
from coevo_core.recipes.catalog import RECIPES, preset_names
from coevo_core.task.catalog import TASKS

FAMILIES = {
    "jobs": ("Recipes made for one job", "index.md#find-your-job"),
    "knowledge": ("Learning a source by heart", "closed-book.md"),
    "baselines": ("Baselines", "labels.md"),
    "questions": ("Self-play on questions", "recipes.md"),
    "execution": ("Self-play with tools and code", "code-recipes.md"),
    "documents": ("Self-play with documents and judges", "corpus-recipes.md"),
    "revision": ("Revising an answer", "revision.md"),
    "brevity": ("Shorter replies", "brevity.md"),
    "teams": ("Teams", "teams.md"),
    "combining": ("Merging models", "teams.md#merges"),
    "distillation": ("Learning from another model's token scores", "distillation.md"),
    "judges": ("Judges and critics that learn", "critics.md"),
    "agents": ("Prompts, skills and tools", "agents.md"),
    "vision": ("Images", "images.md"),
}
# Of a recipe's needs, these are the ones that the user must bring.
BROUGHT = {
    "pool": "questions",
    "labels": "questions with answers",
    "solutions": "reference solutions",
    "scenes": "each image's geometry",
    "passages": "documents",
    "database": "a database",
    "functions": "a library",
    "classes": "a list of labels",
    "fields": "a JSON Schema",
    "games": "a game",
    "rubrics": "a judge",
    "teacher_scores": "a teacher",
    "trial_calls": "an MCP server",
    "programs": "the sandbox",
    "sandbox": "the sandbox",
    "embeddings": "the extra `embeddings`",
}
PAGE = """\
# Which recipe to choose

A recipe is a method of training. **Most people need not choose one**, because `coevo init --task`
takes the best that we know for the task. Name another with `--recipe` to try a paper's method, or
for an aim such as shorter replies. `make reference` writes this page from the code.

## The default for each task

{defaults}

Three tasks also look at your data. `sql` takes `ace_sql` for a large schema. `open` takes `dr_tulu`
for a file of prompts. `images` takes `spatial_evo` if the geometry is known, and `ttrl` for a file
of questions. [Your own checker](checkers.md) takes `grpo`, or `r_zero` if there is no `--data`.

## Recipes that have been measured on a real model

[Results](results.md) has their figures. Every other recipe has only passed
[a check on a toy task](recipes.md#the-learning-check), which shows that it is wired correctly, and
not that it helps.

{measured}

## Every recipe

"You bring" lists what a recipe needs beside a model. One that practises on questions can often use
their answers too. A recipe with the preset `learn` has sizes that suit a real run on a CPU.

{families}
"""


def family_of(name):
    return RECIPES[name].__module__.split(".")[2]


def defaults():
    rows = [
        (f"`{name}`", f"`{task.recipe_for_data or task.recipe}`", f"`{task.recipe}`")
        for name, task in TASKS.items()
    ]
    rows = [(name, own, "the same" if own == bare else bare) for name, own, bare in rows]
    return table(("`--task`", "With `--data`", "Without it, if the task has data built in"), rows)


def measured():
    rows = [
        (f"`{name}`", f"It {recipe.evidence}.")
        for name, recipe in RECIPES.items()
        if recipe.evidence != ON_A_TOY
    ]
    return table(("Recipe", "Evidence"), rows)


def brought(recipe):
    names, needs = BROUGHT, recipe.needs
    if "images" in needs:
        names = names | dict.fromkeys(("pool", "labels"), "images")
    elif "rubrics" in needs:
        names = names | {"labels": "prompts"}
    elif type(given_of(recipe)) is OptionalGiven:  # it can start from a question of its own
        needs = [need for need in needs if need != "pool"]
    own = [names[need] for need in needs if need in names]
    return dict.fromkeys(own + [f"the extra `{recipe.extra}`"] * bool(recipe.extra))


def row(name):
    recipe = RECIPES[name]
    tasks = [task.name for task in tasks_for(recipe(recipe.schema()).needs)]
    return (
        f"`{name}`" + " (`learn`)" * ("learn" in preset_names(recipe)),
        recipe.summary,
        ", ".join(brought(recipe(recipe.schema()))) or "nothing",
        listed(tasks) if len(tasks) < 5 else "most",
    )


def families():
    order = sorted(RECIPES, key=lambda name: [*FAMILIES].index(family_of(name)))
    header = ("Recipe", "What it does", "You bring", "Tasks")
    return "\n\n".join(
        "### [{}]({})\n\n{}".format(*FAMILIES[family], table(header, [*map(row, names)]))
        for family, names in groupby(order, family_of)
    )


def page():
    return PAGE.format(defaults=defaults(), measured=measured(), families=families())


if __name__ == "__main__":
    print(page(), end="")
