"""Each built-in benchmark, as rows of our own in the layout that the code of its users reads.

`datasets` takes a folder named OWNER/NAME in place of the hub's repository, so only the download
is left out.
"""

import json
from pathlib import Path

import datasets
import pytest

from coevo_core.config.sets import BENCHMARKS
from coevo_core.data.items import with_choices
from coevo_core.data.sources import load_items
from coevo_core.errors import InputError
from coevo_core.grading.grader import same_answer

TEN = [f"{number} legs" for number in range(10)]
MATH = "DigitalLearningGmbH/MATH-lighteval"
GSM8K_ROWS = [
    ({"question": "Twice 600?", "answer": "It is <<2*600=1200>>1200.\n#### 1,200"}, "1200"),
    ({"question": "3 less 5?", "answer": "3-5 = <<3-5=-2>>-2\n#### -2"}, "-2"),
]
MATH_ROWS = [
    ({"problem": problem, "level": "Level 1", "solution": solution, "type": "Algebra"}, answer)
    for problem, solution, answer in (
        ("Halve 1.", r"It is $\boxed{\frac{1}{2}}$.", "0.5"),
        ("Square 3.", r"So $x^2 = \boxed 9$.", "9"),
    )
]


def rows(question, answer, forms, **others):
    """`forms` pairs an answer as the set has it with the same answer as a model writes it."""
    return [
        ({question: f"Problem {number}?", answer: form} | others, written)
        for number, (form, written) in enumerate(forms)
    ]


# The repository, its config and its split, and then each row with a right answer to it.
LAYOUTS = {
    "gsm8k": ("openai/gsm8k", "main", "test", GSM8K_ROWS),
    "gsm8k_train": ("openai/gsm8k", "main", "train", GSM8K_ROWS),
    "math_train": (MATH, "default", "train", MATH_ROWS),
    "math_validation": (MATH, "default", "train", MATH_ROWS),
    "math500": (
        *("HuggingFaceH4/MATH-500", "default", "test"),
        rows(
            "problem",
            "answer",
            [(r"\left( 1, \frac{\pi}{4} \right)", r"(1, \pi/4)"), (r"\text{Ada}", "Ada")],
            solution="Worked.",
            level=2,
            unique_id="test/algebra/1.json",
        ),
    ),
    "minerva": (
        *("zwhe99/simplerl-minerva-math", "default", "test"),
        rows("problem", "answer", [("2.5e30", r"2.5 \times 10^{30}")], solution="Worked.", idx=0),
    ),
    "olympiad": (
        *("zwhe99/simplerl-OlympiadBench", "default", "test"),
        rows(
            "question",
            "final_answer",
            [(["$3 n+1$"], "3n+1"), (["$(1,2), (3,4)$"], "(1,2),(3,4)")],
            id=1,
            context=None,
            solution=["Worked."],
            unit=None,
        ),
    ),
    "amc23": (
        *("zwhe99/amc23", "default", "test"),
        rows("question", "answer", [(12.0, "12"), (-1.0, "-1")], id=0),
    ),
    "aime24": (
        *("HuggingFaceH4/aime_2024", "default", "train"),
        rows("problem", "answer", [("042", "42")], id=60, solution="Worked."),
    ),
    "aime25": (
        *("yentinglin/aime_2025", "default", "train"),
        rows("problem", "answer", [("42", "042")], id=0),
    ),
    "mmlu_pro": (
        *("TIGER-Lab/MMLU-Pro", "default", "test"),
        rows("question", "answer", [("I", "I")], options=TEN, answer_index=8, cot_content=""),
    ),
    "supergpqa": (
        *("m-a-p/SuperGPQA", "default", "train"),
        [
            ({"question": "Legs?", "options": TEN, "answer": TEN[9], "answer_letter": "J"}, "J"),
            (
                {"question": "Note?", "options": ["B", "A"], "answer": "A", "answer_letter": "B"},
                "B",
            ),
        ],
    ),
    "bbeh": (
        *("MrLight/bbeh-eval", "default", "train"),
        rows("question", "answer", [("(K)", "K"), ("proved", "proved"), ("1,0", "1, 0")], task="t"),
    ),
}


@pytest.fixture
def publish(monkeypatch, tmp_path):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")

    def publish(name, records):
        """The split that is not wanted has one row more."""
        repository, config, split, _ = LAYOUTS[name]
        other = "validation" if name == "mmlu_pro" else {"test": "train", "train": "test"}[split]
        Path(repository).mkdir(parents=True)
        for part, own in ((split, records), (other, [*records, records[0]])):
            datasets.Dataset.from_list(own).to_parquet(f"{repository}/{part}.parquet")
        files = [{"split": part, "path": f"{part}.parquet"} for part in (split, other)]
        card = {"configs": [{"config_name": config, "data_files": files}]}
        Path(repository, "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")

    return publish


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmark_gives_its_questions_and_accepts_right_answers(publish, name):
    records, right = zip(*LAYOUTS[name][-1], strict=True)
    publish(name, [*records])
    for item, record, answer in zip(load_items(name, {}), records, right, strict=True):
        asked = record.get("question") or record["problem"]
        assert item.question == (
            with_choices(asked, record["options"]) if "options" in record else asked
        )
        assert same_answer(answer, item.answer) and not same_answer("777", item.answer)


def test_latex_that_lost_its_backslash_is_mended_and_real_tabs_stay(publish):
    options = ["2 N\bulletm", "9\angle 5", "\tau \times \texttheta", "a\tone"]
    publish("mmlu_pro", [{"question": "Which?", "options": options, "answer": "A"}])
    mended = [r"2 N\bulletm", r"9\angle 5", r"\tau \times \texttheta", "a\tone"]
    assert [item.question for item in load_items("mmlu_pro", {})] == [
        with_choices("Which?", mended)
    ]


def test_a_row_with_an_empty_box_is_left_out_with_a_warning(publish, caplog):
    (good, _), _ = MATH_ROWS
    publish("math_train", [good, good | {"solution": r"There are $\boxed{}$ of them."}])
    assert len(load_items("math_train", {})) == 1
    assert "row 2 is left out" in caplog.text


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"question": "Legs?", "answer": "A"}, "no column 'options'"),
        ({"question": "Legs?", "options": TEN, "answer": 3}, "most of its rows cannot be read"),
    ],
)
def test_a_benchmark_whose_layout_has_changed_is_refused(publish, record, cause):
    publish("mmlu_pro", [record])
    with pytest.raises(InputError, match=f"{cause}.* has changed on the hub"):
        load_items("mmlu_pro", {})
