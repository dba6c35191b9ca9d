"""Makes the question sets that were written for coevo."""

from collections.abc import Callable
from functools import partial

from coevo_core.data.almanac import almanac_questions
from coevo_core.data.code_problems import code_problems, starter_code
from coevo_core.data.open_tasks import instructions, rubric_tasks, starter_prompts
from coevo_core.data.starter_problems import starter_problems
from coevo_core.data.tool_requests import tool_requests
from coevo_core.data.word_problems import word_problems
from coevo_core.records import Item

WRITTEN: dict[str, Callable[[], list[Item]]] = {
    "word_problems": partial(word_problems, "test"),
    "word_problems_validation": partial(word_problems, "validation"),
    "starter_problems": starter_problems,
    "code_problems": code_problems,
    "starter_code": starter_code,
    "tool_requests": tool_requests,
    "almanac_questions": almanac_questions,
    "instructions": instructions,
    "rubric_tasks": rubric_tasks,
    "starter_prompts": starter_prompts,
}
