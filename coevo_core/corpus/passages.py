"""Splits a folder into passages, and keeps a record of every file in it."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from coevo_core.config.corpus import Catalogue, Corpus
from coevo_core.config.sets import ALMANAC
from coevo_core.corpus.catalogues import entries, is_table
from coevo_core.corpus.formats import Content, read_contents
from coevo_core.corpus.near_copies import near_copies
from coevo_core.data.almanac import ARTICLES
from coevo_core.errors import InputError
from coevo_core.grading.questions import text_key
from coevo_core.hashing import derive_seed, digest
from coevo_core.records import Document, Passage

MAX_PASSAGES = 2_000_000
FRAGMENT = 0.1  # of a full passage; anything shorter joins its neighbour
SHOWN_ERRORS = 5
WINDOW = 4  # passages that are split at a time, with as many again in view
_UNPRINTABLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\ufeff\ud800-\udfff]")
_BLANK_LINES = re.compile(r"\n{3,}")
# The no-break space, and ligatures.
_PLAINER = {code: normalize("NFKC", chr(code)) for code in (0xA0, *range(0xFB00, 0xFB07))}


def read_corpus(settings: Corpus) -> tuple[list[Document], list[Passage]]:
    """Reads the corpus, keeping the first of passages that differ only in spacing and case."""
    documents, passages, repeats = [], dict[str, Passage](), list[tuple[str, str]]()
    for source, content in _contents(settings):
        texts = [p for text in content.texts for p in split(text, settings.passage_characters)]
        before = len(passages)
        for text in texts:
            id_ = digest(text_key(text))
            if passages.setdefault(id_, Passage(0, id_, source, text)).source != source:
                repeats.append((id_, source))
        if len(passages) > MAX_PASSAGES:
            raise InputError(f"corpus.path: it has over {MAX_PASSAGES:,} passages, the limit")
        new, error = len(passages) - before, content.error or (None if texts else "no text")
        documents.append(Document(0, source, new, len(texts) - new, False, error, content.encoding))
    if not passages:
        raise InputError(
            "\n".join([f"corpus.path: {settings.path} has no text", *error_lines(documents)])
        )
    held = _held_out([one.source for one in documents if one.passages], settings.held_out)
    hidden = {id_ for id_, one in passages.items() if one.source in held}
    hidden |= {id_ for id_, source in repeats if source in held}
    hidden |= near_copies(_marked(passages, hidden))
    if len(hidden) == len(passages):  # the documents are versions of one, so none can be held out
        held, hidden = set(), set()
    return [replace(d, held_out=d.source in held) for d in documents], _marked(passages, hidden)


def check_corpus(settings: Corpus) -> None:
    """Refuses a corpus with no text, reading only as far as the first."""
    if not any(split(text, 10**6) for _, own in _contents(settings) for text in own.texts):
        read_corpus(settings)


def split(text: str, most: int) -> list[str]:
    """Splits at the largest boundary that fits: a heading, a paragraph, a sentence or a word."""
    text = normalize("NFC", _UNPRINTABLE.sub("", text).translate(_PLAINER))
    text = "\n".join(line.rstrip() for line in text.splitlines()).strip()
    if len(text) <= most:
        return [text] if re.search(r"\w", text) else []
    small, passages = int(most * FRAGMENT), list[str]()
    # Breaks rank by their newlines. MarkdownSplitter would cut a sentence at a quote or bracket.
    ranked = re.sub(r"\n\n(?=#{1,6} )", r"\n\n\n", _BLANK_LINES.sub("\n\n", text))
    for piece in _pieces(ranked, most - small - 2):
        chunk = _BLANK_LINES.sub("\n\n", piece)
        is_fragment = passages and len(passages[-1]) <= small
        passages.append(f"{passages.pop()}\n\n{chunk}" if is_fragment else chunk)
    if len(passages[-1]) <= small and len(tail := "\n\n".join(passages[-2:])) <= most:
        passages[-2:] = [tail]
    return [passage for passage in passages if re.search(r"\w", passage)]


def error_lines(documents: list[Document]) -> list[str]:
    lines = [f"  {one.source}: {one.problem}" for one in documents if one.problem]
    more = len(lines) - SHOWN_ERRORS
    return lines[:SHOWN_ERRORS] + [f"  and {more:,} more"] * (more > 0)


def _marked(passages: dict[str, Passage], hidden: set[str]) -> list[Passage]:
    return [replace(one, held_out=True) if id_ in hidden else one for id_, one in passages.items()]


def _pieces(text: str, most: int) -> Iterator[str]:
    """Splits a window at a time, as the splitter is quadratic on text with no full stops."""
    from semantic_text_splitter import TextSplitter

    # Spaces do not count, as the splitter looks past any number of them.
    window = re.compile(rf"(?:\s*+\S){{1,{WINDOW * most}}}+")
    splitter, start = TextSplitter(most), 0
    while own := window.match(text, start):
        in_view = window.match(text, own.end()) or own
        for offset, piece in splitter.chunk_indices(text[start : in_view.end()]):
            if offset < len(own[0]):
                start = own.start() + offset + len(piece)
                yield piece


def _held_out(sources: list[str], share: float) -> set[str]:
    """Holds out at least one document, and never all.

    It picks by a hash of the name, so that a new document moves no other.
    """
    ranked = sorted(sources, key=derive_seed)
    count = sum(derive_seed(source) < share * 2**31 for source in sources)
    return set(ranked[: min(max(count, share > 0), len(ranked) - 1)])


def _contents(settings: Corpus) -> Iterator[tuple[str, Content]]:
    if settings.path == ALMANAC:
        yield from ((title, Content([*texts])) for title, texts in ARTICLES.items())
        return
    if not os.path.exists(settings.path):  # noqa: PTH110 (Path's own raises on a long name)
        raise InputError(f"corpus.path: there is no folder or file '{settings.path}'")
    root = Path(settings.path)
    if isinstance(settings, Catalogue) and is_table(root):
        yield from entries(settings)
        return
    for path, error in _files(root) if root.is_dir() else [(root, None)]:
        name = path.relative_to(root).as_posix() if root.is_dir() else root.name
        try:
            contents = [] if error else read_contents(path, settings.text_column)
        except InputError as refusal:
            contents, error = [], str(refusal)
        for content in contents or [Content([], error=error)]:
            source = f"{name}#{content.part}" if content.part else name
            yield normalize("NFC", source.encode(errors="replace").decode()), content


def _files(folder: Path) -> Iterator[tuple[Path, str | None]]:
    """Yields each file with the reason not to open it, if there is one."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        yield folder, f"cannot be read: {error.strerror}"
        return
    for path in paths:
        if path.name.startswith((".", "~$")):
            yield path, "it is hidden"
        elif not path.is_dir():
            yield path, None if path.is_file() else "it is a broken link, or no regular file"
        elif path.is_symlink():
            yield path, "links to folders are not followed"
        else:
            yield from _files(path)
