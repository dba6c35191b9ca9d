"""Extracts the text in a file. Paragraphs end in an empty line, and headings are as in Markdown."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from coevo_core.data import columns
from coevo_core.data.files import parse_rows, read_bytes
from coevo_core.data.layouts import paragraphs
from coevo_core.data.reading_items import TITLES
from coevo_core.errors import InputError
from coevo_core.extras import require_extra
from coevo_core.text import decode

PLAIN, MARKDOWN, HTML = (".txt", ".text", ".rst", ""), (".md", ".markdown"), (".html", ".htm")
TABLES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
SUFFIXES = (*PLAIN, *MARKDOWN, *HTML, *TABLES, ".pdf", ".docx")
TEXT_COLUMNS = ("text", "content", "context", "passage", "body", "document", "paragraphs")
# A long line that is followed by more of the same, and not by a list, a table or an underline.
_WRAPPED = re.compile(r"(?<=[^\n]{40})\n(?![\s*+#|>=~•-]|\d+[.)] )")


class Content(NamedTuple):
    """Holds one document. `part` names it within a table, whose rows are its several `texts`."""

    texts: list[str]
    part: str | None = None
    error: str | None = None
    encoding: str | None = None


def read_contents(path: Path, text_columns: Sequence[str]) -> list[Content]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in SUFFIXES:
        raise InputError(f"{suffix} files are not read; save it as text, HTML, PDF or docx")
    raw = read_bytes(path)
    if suffix in (*HTML, ".pdf", ".docx") or raw.startswith(b"%PDF-"):
        require_extra("documents", f"reading {path.name}")
    if not raw.strip():
        raise InputError("it is empty")
    try:
        return _by_format(raw, path, suffix, text_columns)
    except InputError:
        raise
    except RecursionError:
        raise InputError("it is nested too deeply, by hundreds of levels") from None
    except Exception as error:
        # A damaged file fails anywhere in the libraries that parse it.
        raise InputError(f"it is damaged ({type(error).__name__}: {error})"[:200]) from None


def _by_format(raw: bytes, path: Path, suffix: str, text_columns: Sequence[str]) -> list[Content]:
    if suffix == ".pdf" or raw.startswith(b"%PDF-"):
        return [_pdf(raw)]
    if suffix == ".docx":
        return [_docx(raw)]
    if suffix in TABLES:
        return [*_table(raw, path, text_columns)]
    text, guess = decode(raw, suffix in HTML)
    text = re.sub(r"\r\n?", "\n", text)
    if suffix in HTML:
        text = _html(text)
    elif suffix in MARKDOWN:
        text = re.sub(r"\A---\n(?:[\w -].*\n)+?---\n", "", text)  # front matter
    else:
        text = _WRAPPED.sub(" ", text)
    return [Content([text], encoding=guess)]


def _html(html: str) -> str:
    from coevo_core.corpus.web_pages import page_text

    return page_text(html)


def _docx(raw: bytes) -> Content:
    from coevo_core.corpus.word_files import word_html

    html, error = word_html(raw)
    return Content([_html(html)], error=error)


def _pdf(raw: bytes) -> Content:
    from coevo_core.corpus.pdf_files import pdf_pages

    pages = pdf_pages(raw)
    if not any(pages):
        raise InputError("it has no text layer; if it is scanned, run OCR on it")
    blank = [str(number) for number, text in enumerate(pages, 1) if not text]
    error = f"no text on page {', '.join(blank[:20])}, which may be scanned" if blank else None
    return Content([_WRAPPED.sub(" ", "\n".join(pages))], error=error)


def _table(raw: bytes, path: Path, text_columns: Sequence[str]) -> Iterator[Content]:
    """Yields a document for the rows of each title, and one for each row that has none."""
    names = {"question": text_columns or TEXT_COLUMNS, **columns.ANSWERS_OPTIONAL}
    missing = InputError(
        f"no column is called {', '.join(names['question'])}; name yours in corpus.text_column"
    )
    errors: list[str] = []
    try:
        rows, guess = parse_rows(raw, path, names, errors.append)
    except InputError as error:
        raise missing if "no question column" in str(error) else error from None
    documents, has_text = defaultdict[str, list[str]](list), False
    for row in paragraphs(rows):
        cells: Mapping[str, Any] = row.values if isinstance(row.values, Mapping) else {}
        found = columns.candidates("question", cells, names)
        titles = columns.candidates("title", cells, {"title": TITLES})
        text, has_text = cells[found[0]] if found else None, has_text or bool(found)
        if isinstance(text, str) and text.strip():
            documents[str((titles and cells[titles[0]]) or row.place).strip()].append(text)
        elif not cells or any(cells.values()):
            errors.append(f"{row.place} has no text")
    if not has_text:
        raise missing
    if errors or not documents:
        more = f", and {len(errors) - 1:,} more such faults" * (len(errors) > 1)
        yield Content([], error=errors[0] + more if errors else "it is empty")
    yield from (Content(texts, part, encoding=guess) for part, texts in documents.items())
