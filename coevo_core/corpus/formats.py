"""The text in a file. Paragraphs end in an empty line, and headings are as in Markdown."""

import io
import logging
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from coevo_core.datasets import columns
from coevo_core.datasets.files import parse_rows, read_bytes
from coevo_core.datasets.reading_items import TITLES, paragraphs
from coevo_core.datasets.rows import check_size
from coevo_core.errors import InputError
from coevo_core.text import decode, guess_encoding

PLAIN, MARKDOWN, HTML = (".txt", ".text", ".rst", ""), (".md", ".markdown"), (".html", ".htm")
TABLES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
SUFFIXES = (*PLAIN, *MARKDOWN, *HTML, *TABLES, ".pdf", ".docx")
TEXT_COLUMNS = ("text", "content", "context", "passage", "body", "document", "paragraphs")
_BLOCKS = "p div li tr pre blockquote section article table dt dd caption figcaption header"
# A long line that is followed by more of the same, and not by a list, a table or an underline.
_WRAPPED = re.compile(r"(?<=[^\n]{40})\n(?![\s*+#|>=~•-]|\d+[.)] )")


class Content(NamedTuple):
    """One document. `part` names it within a table, whose rows are its several `texts`."""

    texts: list[str]
    part: str | None = None
    problem: str | None = None
    encoding: str | None = None


def read_contents(path: Path, text_columns: Sequence[str]) -> list[Content]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in SUFFIXES:
        raise InputError(f"{suffix} files are not read; save it as text, HTML, PDF or docx")
    raw = read_bytes(path)
    if not raw.strip():
        raise InputError("it is empty")
    try:
        return _by_format(raw, suffix, text_columns)
    except InputError:
        raise
    except Exception as error:
        # A damaged file fails anywhere in the libraries that parse it.
        raise InputError(f"it is damaged ({type(error).__name__}: {error})"[:200]) from None


def _by_format(raw: bytes, suffix: str, text_columns: Sequence[str]) -> list[Content]:
    if suffix == ".pdf" or raw.startswith(b"%PDF-"):
        return [_pdf(raw)]
    if suffix == ".docx":
        return [Content(["\n\n".join(_docx(raw))])]
    if suffix == ".parquet":
        return [*_table(raw, suffix, None, text_columns)]
    encoding = guess_encoding(raw, suffix in HTML)
    if suffix in TABLES:
        found = _table(raw, suffix, encoding, text_columns)
        return [content._replace(encoding=encoding) for content in found]
    text = re.sub(r"\r\n?", "\n", decode(raw, encoding))
    if suffix in HTML:
        text = _html(text)
    elif suffix in MARKDOWN:
        text = re.sub(r"\A---\n(?:[\w -].*\n)+?---\n", "", text)  # front matter
    else:
        text = _WRAPPED.sub(" ", text)
    return [Content([text], encoding=encoding)]


def _pdf(raw: bytes) -> Content:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = PdfReader(io.BytesIO(raw))
    if reader.is_encrypted and not reader.decrypt(""):
        raise InputError("it needs a password")
    pages = [page.extract_text().strip() for page in reader.pages]
    if not any(pages):
        raise InputError("it has no text layer; if it is scanned, run OCR on it")
    blank = [str(number) for number, text in enumerate(pages, 1) if not text]
    problem = f"no text on page {', '.join(blank[:20])}, which may be scanned" if blank else None
    return Content([_WRAPPED.sub(" ", "\n".join(pages))], problem=problem)


def _docx(raw: bytes) -> Iterator[str]:
    import docx
    from docx.table import Table

    if not zipfile.is_zipfile(io.BytesIO(raw)):
        raise InputError("it is no docx file, or it needs a password")
    check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(raw)).infolist()))
    for block in docx.Document(io.BytesIO(raw)).iter_inner_content():
        if isinstance(block, Table):
            yield "\n".join(" | ".join(cell.text for cell in row.cells) for row in block.rows)
        else:
            style = (block.style and block.style.name) or ""
            yield "# " * bool(block.text and style.startswith(("Heading", "Title"))) + block.text


def _html(text: str) -> str:
    from bs4 import BeautifulSoup

    with warnings.catch_warnings(action="ignore"):  # about text that looks like XML or a path
        page = BeautifulSoup(text, "html.parser")
    for unseen in page(["script", "style", "template", "title", "nav", "footer"]):
        unseen.extract()
    # A NUL cannot be in decoded text, so it marks the breaks while other white space collapses.
    for tag in page([*_BLOCKS.split(), "br", "td", "th", *(f"h{n}" for n in range(1, 7))]):
        if tag.name in ("td", "th"):
            tag.append(" | ")
        else:
            tag.insert(0, "\0# " if tag.name[1:].isdecimal() else "\0")
            tag.append("\0")
    blocks = (" ".join(block.split()).removesuffix(" |") for block in page.get_text().split("\0"))
    return "\n\n".join(block for block in blocks if block.strip("#|"))


def _table(
    raw: bytes, suffix: str, encoding: str | None, text_columns: Sequence[str]
) -> Iterator[Content]:
    """Rows with one title are one document. Any other row is a document of its own."""
    names = {"question": text_columns or TEXT_COLUMNS, **columns.ANSWERS_OPTIONAL}
    missing = InputError(
        f"no column is called {', '.join(names['question'])}; name yours in corpus.text_column"
    )
    faults: list[str] = []
    try:
        rows = parse_rows(raw, suffix.endswith(("json", "jsonl")), names, faults.append, encoding)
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
            faults.append(f"{row.place} has no text")
    if not has_text:
        raise missing
    if faults or not documents:
        more = f", and {len(faults) - 1:,} more such faults" * (len(faults) > 1)
        yield Content([], problem=faults[0] + more if faults else "it is empty")
    yield from (Content(texts, part) for part, texts in documents.items())
