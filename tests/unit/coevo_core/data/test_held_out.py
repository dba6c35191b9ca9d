import re
from pathlib import Path

import pytest

from coevo_core.config.evaluation import Evaluation
from coevo_core.config.sets import BENCHMARKS, WRITTEN_NAMES
from coevo_core.data.catalog import WRITTEN
from coevo_core.data.held_out import load_held_out, question_sets
from coevo_core.data.overlap import overlapping
from coevo_core.data.sources import sample
from coevo_core.data.word_problems import NAMES, word_problems
from coevo_core.errors import InputError
from coevo_core.recipes.catalog import preset_values
from coevo_core.task.maths import EXAMPLES

TEST, VALIDATION = word_problems("test"), word_problems("validation")
FERRY = TEST[0].question

# Each story's answer, worked from the numbers in the order that its text gives them.
SOLUTIONS = {
    "ferry": lambda a, b: a + b,
    "emails": lambda a, b: a - b,
    "orchard": lambda a, b: a * b,
    "rope": lambda a, b: a / b,
    "lighthouse": lambda a, b: a - b,
    "tank": lambda a, b, c: a - b + c,
    "kayak": lambda a, b, c: a + b * c,
    "choir": lambda a, b: a + a + b,
    "albums": lambda a, b, c: a * b - c,
    "crates": lambda a, b, c: b / a * c,
    "museum": lambda a, b, c, d: a * c + b * d,
    "cycled": lambda a, b: a + 2 * a + b,
    "atlases": lambda a, b, c, d: a - b + c * d,
    "potter": lambda a, b, c, d: a * b - c - d,
    "fence": lambda a, b, c: a + b + a + b - c,
    "bonus": lambda a, b, c, d, e: a * b + a * c + d - e,
    "cinema": lambda a, b, c, d, e: a * b + c * d - e,
    "hive": lambda a, b, c, d: a * 3 - b + c * d,
    "seedlings": lambda a, b, c, d, e: (a / b + c) * d + e,
    "printer": lambda a, b, c, d, e: a * c + b * c - d + e,
}


def test_every_answer_follows_from_the_text():
    for item in TEST + VALIDATION:
        (solve,) = [solve for word, solve in SOLUTIONS.items() if word in item.question]
        assert solve(*map(int, re.findall(r"\d+", item.question))) == int(item.answer) > 0


def test_no_problem_repeats_within_or_across_splits_under_any_name():
    problems = {re.sub("|".join(NAMES), "", item.question) for item in TEST + VALIDATION}
    assert len(problems) == len({item.id for item in TEST + VALIDATION}) == 800


def test_no_three_words_in_a_row_come_from_the_worked_examples():
    def phrases(texts):
        sentences = [re.findall("[a-z]+", text.lower()) for text in texts]
        return {tuple(words[i : i + 3]) for words in sentences for i in range(len(words) - 2)}

    shown = phrases(question for _, question, _, _ in EXAMPLES)
    assert not shown & phrases(item.question for item in TEST + VALIDATION)


def test_a_limit_takes_the_same_spread_of_questions_every_time():
    few, more = sample(TEST, 40), sample(TEST, 80)
    assert set(few) < set(more)
    assert set(sample(TEST[::-1], 40)) == set(few)
    assert {item.id[-1] for item in few} == set("1234")


@pytest.mark.parametrize(
    ("written", "overlaps"),
    [
        (FERRY, True),
        ("  " + FERRY.upper().replace(" ", "\n"), True),
        (FERRY.replace(" ", ""), True),
        (f"Here is a puzzle. {FERRY} Explain your steps.", True),
        (f"{FERRY} {' '.join(map(str, range(60)))}", True),
        (FERRY.replace("now", "at present"), True),
        ("what is 2+2", True),
        ("What is 2 + 3?", False),
        ("A bus had 4 riders and 3 got off. How many passengers is it carrying now?", False),
    ],
)
def test_a_copy_of_a_held_out_question_is_recognised(written, overlaps):
    assert bool(overlapping([written], [FERRY, "What is 2 + 2?"])) == overlaps


def test_validation_gives_way_to_the_test_sets(caplog):
    Path("test.csv").write_text("question,answer\nWhat is 1+1?,2\n")
    Path("tune.csv").write_text("question,answer\nwhat is 1 + 1?,2\nWhat is 1+2?,3\n")
    rows = load_held_out(Evaluation(datasets=["test.csv"], validation=["tune.csv"]))
    assert [(row.split, row.answer) for row in rows] == [("test", "2"), ("validation", "3")]
    assert "1 of 2 questions are also in eval.datasets" in caplog.text
    with pytest.raises(InputError, match=r"every question of test\.csv"):
        load_held_out(Evaluation(datasets=["tune.csv"], validation=["test.csv"]))


def test_files_of_one_name_stay_apart():
    sets = question_sets(Evaluation(datasets=["a/x.csv", "y.jsonl.gz"], validation=["b/x.csv"]))
    assert [one.name for one in sets] == ["a/x.csv", "y", "b/x.csv"]


@pytest.mark.parametrize("preset", ["gpu", "paper"])
def test_large_presets_validate_on_maths_training_problems(preset):
    (name,) = preset_values("r_zero", preset)["eval"]["validation"]
    assert BENCHMARKS[name].hub.endswith("MATH-lighteval:default:train")


def test_the_settings_know_every_written_set():
    assert (*WRITTEN,) == WRITTEN_NAMES
