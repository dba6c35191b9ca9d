"""A tiny model that knows the layouts of the recipes with a corpus or a frozen judge."""

import random

from tiny import END_OF_TURN, save_taught_model

from coevo_core.data.items import with_choices
from coevo_core.judging.prompts import claim_prompt
from coevo_core.judging.rulings import Claim
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.recipes.documents import dr_zero, scope, seif
from coevo_core.task import documents, prose
from coevo_core.tools import output_block

STYLE = "examples"
DOCUMENTS = {f"{n}.txt": f"The boat of Town{n} sails at {n} each day." for n in range(1, 7)}
PROMPTS = ["Describe a boat.", "Describe a town."]


def save_reading_model(folder, things="xyz", **options):
    rng = random.Random(0)
    toolbox = configure(preset_values("dr_zero", "smoke")).toolbox

    def lessons():
        passage, other = rng.choices([*DOCUMENTS.values()], k=2)
        question, answer = f"How many more {rng.choice(things)}?\n", rng.choice("1112")
        looked = ["```search\nboat\n```\n", output_block(other)]
        tagged = f"<question>\n{question}</question>"
        aim = rng.choice(["easy", "of middling difficulty", "hard"])
        yield documents.setter_prompt(STYLE, passage, aim), [question, f"{answer}}}"]
        choices = [question, "1}\n", "2\n", "3\n", "4\n"]
        yield documents.setter_prompt(STYLE, passage, choices="always"), choices
        shown = rng.choice([None, passage])
        yield documents.answer_prompt(STYLE, question.strip(), shown), [f"{answer}}}"]
        lettered = with_choices(question.strip(), rng.sample("1234", 4))
        yield documents.answer_prompt(STYLE, lettered), [f"{rng.choice('ABCD')}}}"]
        boxed = f"\\boxed{{{answer}}}{END_OF_TURN}"
        yield (
            documents.answer_prompt(STYLE, question.strip(), toolbox=toolbox),
            [*looked, boxed],
        )
        yield (
            dr_zero.chain_prompt(STYLE, passage, rng.randint(1, 2), toolbox),
            [f"{tagged}\n{boxed}"],
        )
        yield scope.task_prompt(STYLE, passage, "plan", 1, toolbox), [tagged + END_OF_TURN]
        written = rng.choice(["A boat.", "A boat, a boat.", "A town."])
        yield (
            prose.writer_prompt(STYLE, question.strip(), toolbox),
            [f"<answer>{written}</answer>{END_OF_TURN}"],
        )
        yield (
            scope.rubric_prompt(STYLE, question.strip(), passage),
            [" a\n", " b\n", " c\n"],
        )
        rules = [" Use no commas.\n", f" Be {rng.choice('xyz')}.\n", " Sing.\n"]
        yield seif.constraint_prompt(STYLE, rng.choice(PROMPTS), "hard", 3), rules
        instruction = rng.choice(PROMPTS) + "\n" + "".join(rule[1:] for rule in rules).strip()
        yield prose.writer_prompt(STYLE, instruction), [written + END_OF_TURN]
        claim = Claim(
            "", "", rng.choice(["a", "Sing.", question]), {rng.choice(["Reply", "Task"]): written}
        )
        yield claim_prompt(STYLE, claim), [rng.choice(["yes<", "yes<", "no<"])]

    save_taught_model(folder, lessons, 160, words=["yes", "no"], **options)
