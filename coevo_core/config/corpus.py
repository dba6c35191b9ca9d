"""The settings of a recipe that reads documents."""

from typing import Literal

from coevo_core.config.fields import Count, Section, Text, setting
from coevo_core.config.parts import Embeddings, ToolUse
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.sets import ALMANAC


class Corpus(Section):
    path: Text = setting(ALMANAC, "a folder of documents, or one file", shown=True)
    passage_characters: int = setting(1500, "most in a passage", shown=True, ge=100, le=10**6)
    held_out: float = setting(0.1, "share of the documents that never train", ge=0, lt=1)
    text_column: list[Text] = setting([], "its name in your tables; empty tries the common names")


class Catalogue(Corpus):
    """A table is read as one entry for each row."""

    id_column: list[Text] = setting([], "its name in your catalogue; empty tries the common names")


class Retrieval(Section):
    method: Literal["bm25", "dense"] = setting("bm25", "bm25, or dense by embeddings.model")
    results: int = setting(3, "passages that a search returns", ge=1, le=100)


class Reader(Role):
    passage_tokens: Count = setting(512, "that it reads of a passage", shown=True)


class CorpusSettings(Settings):
    corpus: Corpus = setting(Corpus(), "The documents that questions come from.")
    challenger: Reader = setting(Reader(), "The role that reads them and writes questions.")
    retrieval: Retrieval = setting(Retrieval(), "How a search ranks the passages.")
    embeddings: Embeddings = setting(Embeddings(), "For dense retrieval.")
    tools: ToolUse = setting(ToolUse(), "The searches within one reply.")
