"""Reads and writes the text of queries. Only the database itself decides what one means."""

import re
from collections.abc import Iterator

LONGEST_QUERY = 20_000  # characters

# Libraries that parse SQL refuse some queries that the engines accept, and tokens suffice here.
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*+|/\*.*?(?:\*/|\Z))"""
    r"""|'(?:[^']|'')*+'?|"(?:[^"]|"")*+"?|```|`[^`\n]*+`|\w++|\n[ \t]*+\n|\S""",
    re.DOTALL,
)
_FENCE = re.compile(r"```(?:(?:sql\w*|duckdb)\b)?(.*?)(?:```|\Z)", re.DOTALL | re.IGNORECASE)
_WITH = r"WITH\s++(?:RECURSIVE\b|\S++\s*+(?:\([^()]*+\)\s*+)?AS\b)"
# In the middle of a line, "select" may be English.
_START = re.compile(rf"^[ \t]*+(?i:SELECT\b|{_WITH})|\b(?:SELECT\b|{_WITH})", re.MULTILINE)
_CLAUSE = re.compile(
    r"\s*+(?:[(),]|(?:SELECT|FROM|WHERE|GROUP|HAVING|ORDER|LIMIT|UNION|EXCEPT|INTERSECT|JOIN)\b)"
)


def find_query(reply: str) -> str | None:
    """Returns the first query, from a fenced block if one has any.

    It ends at a semicolon, and outside a block also at an empty line that no clause follows.
    """
    reply = reply[:LONGEST_QUERY]
    blocks = (block for block in _FENCE.findall(reply) if _START.search(block))
    text = next(blocks, reply)
    if not (start := _START.search(text)):
        return None
    is_fenced, text = text is not reply, text[start.start() :]
    for token in _TOKEN.finditer(text):
        ends = token[0].isspace() and not (is_fenced or _CLAUSE.match(text, token.end()))
        if ends or token[0] in (";", "```"):
            return text[: token.start()].strip()
    return text.strip()


def is_ordered(query: str) -> bool:
    """Says whether the outermost query has an ORDER BY."""
    depth, before = 0, ""
    for token in map(str.upper, _tokens(query)):
        depth += (token == "(") - (token == ")")
        if (depth, before, token) == (0, "ORDER", "BY"):
            return True
        before = token
    return False


def query_key(query: str) -> str:
    """Returns the query without its layout, comments and the letter case of its words."""
    tokens = (token for token in _tokens(query) if token != ";")
    return " ".join(token if token[0] in "'\"" else token.lower() for token in tokens)


def names_in(query: str) -> set[str]:
    """Returns its words and its quoted names, in lower case."""
    names = (one for one in _tokens(query) if re.match(r'[\w"`]', one))
    return {(one[1:-1].replace('""', '"') if one[0] in '"`' else one).lower() for one in names}


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: str | float) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value)


def _tokens(query: str) -> Iterator[str]:
    return (one[0] for one in _TOKEN.finditer(query) if not (one["comment"] or one[0].isspace()))
