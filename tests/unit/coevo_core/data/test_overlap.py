"""Test data stays out of training, and innocent rows stay in."""

import random
from pathlib import Path
from unicodedata import normalize

import pytest
from helpers import SHARED, needs_shared, sets
from hypothesis import example, given
from hypothesis import strategies as st
from measure_overlap import FILES, INSTRUCTION, edited, measure, questions

from coevo_core.config.corpus import Corpus
from coevo_core.config.evaluation import Evaluation
from coevo_core.config.parts import Given
from coevo_core.corpus.passages import read_corpus
from coevo_core.data.call_items import with_menu
from coevo_core.data.given import Needs, load_given
from coevo_core.data.held_out import leaking, load_held_out
from coevo_core.data.items import with_choices
from coevo_core.data.overlap import overlapping
from coevo_core.data.word_problems import NAMES, word_problems
from coevo_core.errors import InputError
from coevo_core.records import TEXT, HeldOut
from flows.pipeline import Pipeline
from flows.workspace import Params
from tasks.stage import Job

SUM = "What is 21 plus 32?"
STORY = (
    "A baker makes 48 rolls before dawn and sells a third of them to the hotel. She gives 5 to her "
    "neighbour, who mends the oven, and packs the rest in bags of 9. How many bags does she fill?"
)
METAL = with_choices("Which is a metal?", ["Neon", "Iron", "Argon"])
TOOLS = [{"name": "forecast", "description": STORY}]


@pytest.mark.parametrize(
    ("held_out", "copy"),
    [
        (SUM, f"Question: {SUM}"),
        (f"Problem 7. {SUM}", f"{SUM} Show your work."),
        (SUM, "**What is $21$ plus \\(32\\)**"),
        (SUM, "Tell me what is 21 plus 32, please"),
        (f"The ledger is long.\n{SUM}", SUM),
        ("Is $1,250 more than $900?", "Is 1250 more than 900"),
        ("What's Ana's age?", "What\u2019s Ana\u2019s age?"),
        ("Où est le café?", normalize("NFD", "OÙ EST LE CAFÉ ?")),
        ("What is 3 \u00d7 4²?", "What is $3 \\times 4^2$?"),
        ("What is \\frac{1}{2} of six?", "What is 1/2 of 6?"),
        ("Define entropy.", "Q: Define entropy"),
        ("中国的首都是哪里\uff1f", "问题\uff1a中国的首都是哪里?"),
        (METAL, "Which is a metal?"),
        ("Which is a metal?", METAL),
        (METAL, "Which is a metal? (a) Iron (b) Wood (c) Glass"),
        (with_menu("Will it rain in Oslo?", TOOLS), with_menu("Will it rain in Oslo?", [{}])),
        (STORY, STORY.replace("baker", "cook").replace("fill", "need")),
        (STORY, STORY.replace("48", "96")),
        (STORY, STORY[:110]),
    ],
)
def test_a_copy_is_dropped(held_out, copy):
    assert overlapping([copy], [held_out]) == {copy}


@pytest.mark.parametrize(
    ("held_out", "other"),
    [
        (SUM, "What is 21 plus 33?"),
        (SUM, "What is 21 plus 320?"),
        (SUM, "What is 21 plus 32 times 2?"),
        (SUM, "What is 2.1 plus 32?"),
        (SUM, "What is -21 plus 32?"),
        ("21 + 32 = ?", "21 - 32 = ?"),
        ("21 + 32 = ?", "3 * 21 + 32 = ?"),
        ("What is (2 + 3) * 4?", "What is 2 + 3 * 4?"),
        ("What is 2²?", "What is 22?"),
        ("Sort 1 23", "Sort 12 3"),
        ("कि क्या है?", "की क्या है?"),
        ("What is the capital of Guinea?", "What is the capital of Guinea Bissau?"),
        (METAL, with_choices("Which is a metal?", ["Wood", "Tin", "Glass"])),
        (METAL, with_choices("Which is a gas?", ["Neon", "Iron", "Argon"])),
        (with_menu("Will it rain in Oslo?", TOOLS), with_menu("Is Rome sunny?", TOOLS)),
        (
            "Tom has 5 red apples and buys 3 more. How many apples does he have now?",
            "Tom has 6 red apples and buys 3 more. How many apples does he have now?",
        ),
    ],
)
def test_another_question_stays(held_out, other):
    assert not overlapping([other], [held_out])


@pytest.mark.parametrize("tested", [1, 2, 3, 30])
@pytest.mark.parametrize(
    "form",
    [f"{INSTRUCTION} {{}}", f"{{}}\n{INSTRUCTION}", "Use 2 lines at most. {}", STORY + " {}"],
)
def test_a_shared_instruction_drops_no_row_and_hides_no_copy(form, tested):
    sums = [f"What is {a} plus {b}?" for a in range(11, 44) for b in range(20, 30)]
    random.Random(0).shuffle(sums)
    held_out = [form.format(one) for one in sums[:tested]]
    copies = {held_out[0], sums[0], f"Be brief. {sums[0]}"}
    if tested < 3:  # so few rows do not show what their instruction is
        copies.remove(f"Be brief. {sums[0]}")
    assert overlapping([*copies, *map(form.format, sums[30:])], held_out) == copies


def test_a_question_that_training_repeats_is_not_taken_for_an_instruction():
    rng = random.Random(0)
    copies = {edited(STORY, rng, 20, lambda word: f"{word}{rng.choice('xyz')}") for _ in range(300)}
    copies |= {f"{STORY.replace('baker', 'cook')} Hint {n}." for n in range(300)}
    copies |= {f"Take {n}. {SUM}" for n in range(300)}
    assert overlapping(copies, [STORY, SUM]) == copies


def test_rows_of_one_template_differ_by_their_numbers_and_not_by_their_names():
    test, validation = ([i.question for i in word_problems(s)] for s in ("test", "validation"))
    assert not overlapping(validation, test)
    renamed = {text.replace(name, "Zed") for text in test for name in NAMES if name in text}
    assert len(overlapping(renamed, test)) > 0.8 * len(renamed)


@example("&#" + "1" * 5000, [])
@given(st.text(max_size=80), st.lists(st.text(max_size=40), max_size=5))
def test_any_text_copies_itself(text, others):
    assert text in overlapping([text, *others], [*others, text])


def test_a_given_solution_that_quotes_a_held_out_question_is_left_out():
    Path("own.csv").write_text(
        f"question,answer,solution\nDouble 53?,106,Recall: {SUM} It is 53.\nDouble 4?,8,Add 4.\n"
    )
    tasks = load_given(Given(source="own.csv"), Needs(answers=True), [SUM])
    assert [task.text for task in tasks] == ["Double 4?"]


def test_a_passage_leaks_if_it_holds_a_question_and_not_if_it_answers_one():
    lifted = "Who built the old stone bridge over the river at Linz in the spring of 1850?"
    rows = [
        HeldOut(0, "test", "a", "1", SUM, "53"),
        HeldOut(0, "validation", "b", "2", STORY, "3"),
        HeldOut(0, "seen", "c", "3", "What is 5 plus 5?", "10"),
        HeldOut(0, "test", "d", "4", lifted, "Ana", TEXT),
        HeldOut(0, "test", "e", "5", "When does the ferry sail?", "noon", TEXT, trained=True),
    ]
    leaks = {
        f"Sums are easy. {SUM} It is 53. Now try another.",
        f"Homework\n\n{STORY.replace('rolls', 'buns')}\n\nAnswer: 3",
        "## When does the ferry sail\nAt noon.",
    }
    innocent = [
        "What is 5 plus 5? It is 10. What is 21 plus 33? It is 54.",
        "Ana built the old stone bridge over the river at Linz in the spring of 1850.",
        "The ferry sails at noon.",
    ]
    assert leaking([*leaks, *innocent], rows) == leaks


def prose(seed, words=300):
    rng = random.Random(seed)
    made = ["".join(rng.choices("bdgklmnaeiou", k=6)) for _ in range(words)]
    return " ".join(f"{word}." if n % 12 == 11 else word for n, word in enumerate(made))


def corpus(files, **settings):
    Path("docs").mkdir(exist_ok=True)
    for name, text in files.items():
        Path("docs", name).write_text(text)
    return read_corpus(Corpus(path="docs", passage_characters=600, **settings))


def test_a_near_copy_of_a_held_out_document_is_held_out_and_a_shared_footer_is_not():
    footer = prose("footer", 70)
    files = {f"{n}.txt": f"{prose(n)} {footer}" for n in range(12)}
    documents, passages = corpus(files)
    held = {one.source for one in documents if one.held_out}
    assert all(one.held_out == (one.source in held) for one in passages)

    text = files[min(held)].removesuffix(footer)
    copies = {
        "a.txt": f"Second edition. {edited(text, random.Random(0), 20, lambda word: 'new')}",
        "+.txt": f"{text[:590].rpartition('.')[0]}.\n\n{prose('more')}",
    }
    documents, passages = corpus(copies)
    assert {one.source for one in documents if one.held_out} == held
    trained = " ".join(one.text for one in passages if not one.held_out)
    assert not any(sentence in trained for sentence in text.strip(". ").split(". "))
    assert prose("more")[-60:] in trained
    rows = load_held_out(Evaluation(datasets=["corpus_cloze"]), passages)
    assert not leaking([one.text for one in passages if not one.held_out], rows)


def test_of_two_versions_of_one_document_neither_is_held_out():
    documents, passages = corpus({"old.txt": prose(0), "new.txt": f"Revised. {prose(0)}"})
    assert not any(one.held_out for one in (*documents, *passages))


@pytest.mark.parametrize(("recipe", "stage"), [("spice", "train"), ("darc", "train_challenger")])
def test_training_neither_draws_nor_finds_a_leaking_passage(cli, random_model, recipe, stage):
    corpus({"quiz.txt": f"{SUM} It is 53.", "town.txt": "The bridge is 21 metres long."})
    Path("own.csv").write_text(f"question,answer\n{SUM},53\n")
    settings = ("corpus.path=docs", "corpus.held_out=0", "eval.datasets=own.csv")
    cli("init", "w", "--recipe", recipe, *sets(*settings, f"model.name={random_model}"))

    def prepared():
        for name in ("check", "load_corpus", "load_data"):
            cli("stage", name, "--round", 0)
        pipeline = Pipeline(Params.read())
        tables = Job(pipeline.find(stage, 1).stage, 1, pipeline.recipe).recipe.tables
        return tables.held_out, tables.library

    held_out, library = prepared()
    assert held_out == [SUM]
    assert [one.source for one in library.trained] == ["town.txt"]
    assert library.search(SUM, 3) == library.trained
    assert library.search(SUM, 1, held_out=True)[0].source == "quiz.txt"
    Path("../docs/town.txt").unlink()
    with pytest.raises(InputError, match="every passage that would train"):
        prepared()


@needs_shared
def test_on_gsm8k_hardly_a_copy_is_missed_and_no_other_question_is_dropped():
    counts = measure(questions(SHARED / FILES["GSM8K"])[:200])
    assert sum(errors for errors, _ in counts.values()) <= 3
    assert counts["FALSE ALARMS"][0] == counts["FALSE ALARMS, one instruction"][0] == 0
