"""The built-in names of question sets."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Benchmark:
    """It lies on the Hub. `size` is for planning, or with `subset` says how many to take."""

    hub: str
    size: int
    question: str
    answer: str
    choices: str | None = None
    subset: bool = False


class Member(NamedTuple):
    """A suite averages the sets of each `group` first. One with no `samples` is greedy only."""

    name: str
    group: str
    samples: int = 0


WRITTEN_NAMES = (  # data/catalog.py makes their questions
    *("word_problems", "word_problems_validation", "starter_problems", "code_problems"),
    *("starter_code", "tool_requests", "almanac_questions", "instructions", "rubric_tasks"),
    "starter_prompts",
)
BENCHMARKS = {
    "gsm8k": Benchmark("openai/gsm8k:main:test", 1319, "question", "answer"),
    "math500": Benchmark("HuggingFaceH4/MATH-500::test", 500, "problem", "answer"),
    "math_validation": Benchmark(
        "DigitalLearningGmbH/MATH-lighteval:default:train", 500, "problem", "solution", subset=True
    ),
    "math_train": Benchmark(
        "DigitalLearningGmbH/MATH-lighteval:default:train", 7500, "problem", "solution"
    ),
    "gsm8k_train": Benchmark("openai/gsm8k:main:train", 7473, "question", "answer"),
    "minerva": Benchmark("zwhe99/simplerl-minerva-math::test", 272, "problem", "answer"),
    "olympiad": Benchmark("zwhe99/simplerl-OlympiadBench::test", 675, "question", "final_answer"),
    "amc23": Benchmark("zwhe99/amc23::test", 40, "question", "answer"),
    "aime24": Benchmark("HuggingFaceH4/aime_2024::train", 30, "problem", "answer"),
    "aime25": Benchmark("yentinglin/aime_2025:default:train", 30, "problem", "answer"),
    "mmlu_pro": Benchmark("TIGER-Lab/MMLU-Pro::test", 12032, "question", "answer", "options"),
    "supergpqa": Benchmark("m-a-p/SuperGPQA::train", 26529, "question", "answer_letter", "options"),
    "bbeh": Benchmark("MrLight/bbeh-eval::train", 4520, "question", "answer"),
}
SUITES = {
    "r_zero": (
        *(Member(name, "maths") for name in ("math500", "gsm8k", "minerva", "olympiad")),
        *(Member(name, "maths", samples=32) for name in ("amc23", "aime24", "aime25")),
        *(Member(name, name) for name in ("mmlu_pro", "supergpqa", "bbeh")),
    )
}
ALMANAC = "almanac"  # the built-in corpus
CLOZE = "corpus_cloze"  # made from a workspace's corpus
BUILT_IN = (*WRITTEN_NAMES, *BENCHMARKS, *SUITES, CLOZE)
