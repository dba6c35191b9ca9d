"""`coevo grade` and `coevo data` show how answers and question files are read."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from coevo_core.data.files import read_bytes
from coevo_core.data.items import reference
from coevo_core.data.json_rows import json_rows
from coevo_core.data.rows import MAX_BYTES, Number, Row, check_size
from coevo_core.data.sources import load_items
from coevo_core.errors import InputError, blaming
from coevo_core.grading.answers import final_answer, last_box
from coevo_core.grading.grader import same_answer
from coevo_core.grading.questions import text_key
from coevo_core.progress import log
from coevo_core.text import decode

_KEYS = {"prediction", "reference"}
# JSON allows these in a string, and many readers of JSON Lines split on them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def grade(file: str, lenient: bool) -> None:
    with blaming(file):
        raw = sys.stdin.buffer.read(MAX_BYTES + 1) if file == "-" else read_bytes(Path(file))
        check_size(len(raw))
        rows = [(row.values, *_pair(row)) for row in json_rows(decode(raw).text, _KEYS.issubset)]
        if not rows:
            raise InputError("it has no rows")
    read_answer = final_answer if lenient else last_box
    verdicts: Counter[bool | None] = Counter()
    for values, prediction, truth in rows:
        answer = read_answer(prediction)
        verdicts[verdict := answer is not None and same_answer(answer, truth)] += 1
        sys.stdout.write(_json({**values, "equal": bool(verdict)}) + "\n")
    log.info(f"{verdicts[True]:,} of {len(rows):,} equal")
    if verdicts[None]:
        log.warning(f"{verdicts[None]} comparisons timed out and count as unequal")


def data(source: str, **columns: list[str]) -> None:
    items = load_items(source, columns)
    for item in items:
        row = {"id": item.id, "question": item.question, "answer": item.answer}
        print(json.dumps(row, ensure_ascii=False).translate(_LINE_BREAKS))
    repeats = len(items) - len({text_key(item.question) for item in items})
    log.info(f"{len(items):,} questions" + f", of which {repeats:,} repeat another" * bool(repeats))
    if any(item.passage for item in items):
        log.info("each 'context' or 'passage' is kept apart, and shown if eval.context is passage")


def _pair(row: Row) -> tuple[str, str]:
    with blaming(row.place):
        if not isinstance(row.values, dict) or _KEYS - row.values.keys():
            raise InputError("expected an object with the keys 'prediction' and 'reference'")
        if not isinstance(prediction := row.values["prediction"], str | None):
            raise InputError("'prediction' should be the text of a reply")
        return prediction or "", reference(row.values["reference"], "reference")


def _json(value: Any) -> str:
    """Writes a value as JSON, with each number spelled as it was read."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {_json(v)}" for key, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_json, value)) + "]"
    return value if isinstance(value, Number) else json.dumps(value)
