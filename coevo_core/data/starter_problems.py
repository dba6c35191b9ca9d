"""Makes easy problems with working, for recipes that start from given questions.

They share no story with the built-in test sets.
"""

from itertools import product

from coevo_core.records import Item

STORIES = (
    (
        "{a} owls sit in a barn and {b} more fly in. How many owls are in the barn?",
        "More fly in, so there are {a} + {b} = {sum}.",
        "sum",
    ),
    (
        "A vase holds {sum} tulips and {b} of them wilt. How many tulips stay fresh?",
        "{b} wilt, so the fresh ones are {sum} - {b} = {a}.",
        "a",
    ),
    (
        "Each of {b} trays carries {a} muffins. How many muffins are there?",
        "Each tray has {a}, so there are {b} * {a} = {product}.",
        "product",
    ),
    (
        "{product} campers fill {b} tents equally. How many campers sleep in each tent?",
        "They are shared equally, so each tent has {product} / {b} = {a}.",
        "a",
    ),
    (
        "Tom scored {a} goals in spring and {b} in autumn. How many goals did he score?",
        "We need the total, so he scored {a} + {b} = {sum}.",
        "sum",
    ),
    (
        "Eva has {sum} stamps and gives {a} to her cousin. How many stamps does she keep?",
        "She gives {a} away, so she keeps {sum} - {a} = {b}.",
        "b",
    ),
)
FIRSTS, SECONDS = range(6, 14), range(2, 7)


def starter_problems() -> list[Item]:
    items = []
    for number, (a, b, (story, working, unknown)) in enumerate(product(FIRSTS, SECONDS, STORIES)):
        values = {"a": a, "b": b, "sum": a + b, "product": a * b}
        answer = str(values[unknown])
        solution = f"{working.format(**values)} The answer is \\boxed{{{answer}}}."
        items.append(Item(f"starter-{number}", story.format(**values), answer, solution))
    return items
