"""Reads the text of a PDF with pypdf, and marks what is raised or lowered in it."""

import io
import logging
import math
from typing import Any, NamedTuple

from pypdf import PageObject, PdfReader, mult

from coevo_core.errors import InputError
from coevo_core.superscripts import subscript, superscript

LONGEST_SCRIPT = 12  # characters


class Run(NamedTuple):
    """Holds text in one font, with the height of its baseline and its size on the page."""

    text: str
    baseline: float
    size: float


def pdf_pages(raw: bytes) -> list[str]:
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = PdfReader(io.BytesIO(raw))
    if reader.is_encrypted and not reader.decrypt(""):
        raise InputError("it needs a password")
    return [_page_text(page).strip() for page in reader.pages]


def _page_text(page: PageObject) -> str:
    runs: list[Run] = []

    def visit(text: str, page_matrix: Any, text_matrix: Any, font: Any, size: float) -> None:
        _, _, skew, height, _, baseline = mult(text_matrix, page_matrix)
        runs.append(Run(text, baseline, size * math.hypot(skew, height)))

    text = page.extract_text(visitor_text=visit)
    parts, end, line = [], 0, Run("\n", 0, 0)
    for run in runs:
        # pypdf reports the text of an embedded form twice.
        if run.text and text.startswith(run.text, end):
            end += len(run.text)
            if _is_script(run, line):
                parts.append((superscript if run.baseline > line.baseline else subscript)(run.text))
            else:
                parts.append((line := run).text)
    return "".join(parts) + text[end:]


def _is_script(run: Run, line: Run) -> bool:
    """Says whether the type is smaller than the text that it touches, and off its baseline."""
    return (
        len(run.text) <= LONGEST_SCRIPT
        and not (line.text[-1].isspace() or run.text[0].isspace())
        and 0.4 * line.size < run.size < 0.9 * line.size
        and 0.1 * line.size < abs(run.baseline - line.baseline) < 0.7 * line.size
    )
