"""Reads tasks with no one answer, which have instructions to follow, as in IFEval, or a rubric."""

import json
import re
from collections.abc import Mapping

from coevo_core.data.cells import Cells, as_text, structured
from coevo_core.data.columns import RUBRIC_MARKS
from coevo_core.errors import InputError
from coevo_core.grading.instructions import Rule, check_rule
from coevo_core.records import INSTRUCTIONS, RUBRIC, Item

MOST_CRITERIA = 100


def instruction_item(cells: Cells) -> Item:
    names, arguments = cells.listed("instruction_id_list"), cells.listed("kwargs")
    if not names or len(names) != len(arguments):
        raise InputError("'instruction_id_list' and 'kwargs' should be lists of one length")
    rules = []
    for name, own in zip(names, arguments, strict=True):
        if not isinstance(own, Mapping):
            raise InputError("each of 'kwargs' should be an object")
        given = {key: value for key, value in own.items() if value is not None}
        rules.append(check_rule(Rule(as_text(name, "instruction_id_list"), given)))
    key = cells.get("key")
    id_ = cells.id if key is None else str(key)
    return Item(id_, cells.question, json.dumps(rules), kind=INSTRUCTIONS)


def rubric_item(cells: Cells) -> Item:
    """Reads a task whose criteria are a list, or the lines of a cell."""
    listed = structured(cells.get(*RUBRIC_MARKS) or [])
    if not isinstance(listed, list):
        listed = as_text(listed, "rubric").splitlines()
    texts = (one.get("criterion") if isinstance(one, Mapping) else one for one in listed)
    criteria = [re.sub(r"^[-*•] ", "", as_text(text, "rubric").strip()) for text in texts]
    if not 0 < len(criteria := [text for text in criteria if text]) <= MOST_CRITERIA:
        raise InputError(f"'rubric' should have 1 to {MOST_CRITERIA} criteria")
    return Item(cells.id, cells.question, json.dumps(criteria, ensure_ascii=False), kind=RUBRIC)
