"""Finds the columns of a question file, by their common names or by the user's."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from coevo_core.errors import InputError

Names = Mapping[str, Sequence[str]]  # the user's own names, by role

# The first tier that a file has decides, so `answer` wins over a worked `solution`.
TIERS = {
    "question": ("question problem", "prompt query", "instruction", "input", "messages", "text q"),
    "answer": (
        "final_answer answer_letter answer_key",
        "answer correct_answer expected_answer gold gold_answer ground_truth target reference",
        "golden_answer accepted_answer reward_model.ground_truth",
        "correct label result expected",
        "correct_option correct_choice answer_index answer_idx cop",
        "solution output",
        "completion response",
    ),
    "id": (
        *("id", "item_id", "question_id", "problem_id", "unique_id"),
        *("uuid", "uid", "idx", "task_id"),
    ),
    "choices": ("choices options",),
}
# These are parts of the question, where they have no role of their own.
BEFORE_QUESTION = (
    *("system_prompt", "instruction", "instructions", "background", "scenario", "story"),
    *("article", "context", "passage", "paragraph", "premise", "body"),
)
AFTER_QUESTION = ("input",)
# A file with one of these columns needs none for an answer.
CODE_MARKS = ("entry_point", "test_list", "test_input")
TOOL_MARKS = ("function", "tools")
RULE_MARKS = ("instruction_id_list",)
RUBRIC_MARKS = ("rubric", "rubrics", "criteria")
_MARKS = (*CODE_MARKS, *TOOL_MARKS, *RULE_MARKS, *RUBRIC_MARKS, "messages", "reward_model")
REQUIRED = ("question", "answer")
ANSWERS_OPTIONAL: Names = {"optional": ["answer"]}  # to add to the user's names


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Returns a name without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def candidates(role: str, header: Collection[str], names: Names) -> list[str]:
    """Returns the columns that are equally likely to have this role."""
    for tier in [[name] for name in names.get(role, ())] or map(str.split, TIERS[role]):
        wanted = {spelling for name in tier for spelling in (plain(name), f"{plain(name)}s")}
        if found := [column for column in header if plain(column) in wanted]:
            return found
    return []


def required(names: Names) -> list[str]:
    return [role for role in REQUIRED if role not in names.get("optional", ())]


def has_any(header: Collection[str], marks: Collection[str]) -> bool:
    return bool({*map(plain, header)} & {*map(plain, marks)})


def is_header(cells: Collection[str], names: Names) -> bool:
    if has_any(cells, _MARKS) and candidates("question", cells, names):
        return True
    return all(candidates(role, cells, names) for role in required(names))


def missing_column(header: Collection[str], names: Names) -> InputError:
    role = next(role for role in required(names) if not candidates(role, header, names))
    sought = ", ".join(names.get(role) or " ".join(TIERS[role]).split()[:10])
    found = ", ".join(repr(column[:30]) for column in list(header)[:12])
    return InputError(
        f"no {role} column among {found or 'none'}. It may be called {sought}; {how_to_name(role)}"
    )


def how_to_name(role: str) -> str:
    return f"name yours with --{role}-column, or eval.columns.{role} in params.yaml"
