"""Finds the program in a reply, among its imports, its tests and its sample output."""

import ast
import re
from textwrap import dedent

from coevo_core.grading.python_text import names_bound, names_used, parsed, unparsed
from coevo_core.grading.thinking import after_thinking

MOST_BLOCKS = 32

# Models open and close fences in mid-line, where CommonMark sees none.
_FENCED = re.compile(
    r"(```|~~~)[ \t]*([\w+-]*)(?:[ :][^\n`]*)?\r?\n(.*?)(^[ \t]*\1|\1(?![\"'\w])|\Z)",
    re.DOTALL | re.MULTILINE,
)
_PYTHON = ("python", "python3", "py", "")
_SOLVES = re.compile(
    r"""
    ^(?:async\ )?def\ (?!test_|test\(|run_tests|check\(candidate) | ^\w+\ =\ lambda
    | ^class\ (?!Test[A-Z(:]|.*TestCase) | \binput\(\) | \bstdin\b
    """,
    re.MULTILINE | re.VERBOSE,
)


def fenced(text: str, *labels: str) -> list[str]:
    """Returns what the closed blocks with one of those labels hold."""
    return [body for label, body, is_closed in _blocks(text) if is_closed and label in labels]


def read_program(text: str) -> str | None:
    """Returns the last block that solves something, after what it needs from earlier blocks."""
    return _assembled(fenced(text, *_PYTHON))


def find_program(text: str) -> str | None:
    """Reads leniently: a block that is never closed will do, and so will bare code."""
    if program := read_program(text):
        return program
    unclosed = [body for _, body, _ in _blocks(text)][-1:] or [after_thinking(text)]
    return unclosed[0].partition("```")[0].rstrip() or None


def _blocks(text: str) -> list[tuple[str, str, bool]]:
    reply, blocks = after_thinking(text), []
    for found in _FENCED.finditer(reply):
        is_indented = found.start() > 0 and reply[found.start() - 1] in " \t"
        body = dedent(found[3]) if is_indented else found[3]
        blocks.append((found[2].lower(), body, bool(found[4])))
    return blocks


def _assembled(blocks: list[str]) -> str | None:
    blocks = [block.rstrip() for block in blocks if block.strip()][-MOST_BLOCKS:]
    if not blocks:
        return None
    last = max(range(len(blocks)), key=lambda place: (_rank(blocks[place]), place))
    if not (tree := parsed(blocks[last])):
        return blocks[last]
    earlier = [node for block in blocks[:last] if (own := parsed(block)) for node in own.body]
    needed = [unparsed(node) or "" for node in _needed(earlier, tree)]
    return "\n".join([*needed, blocks[last]])


def _rank(block: str) -> int:
    """A solution outranks other code, such as its tests, and code outranks sample output."""
    if _SOLVES.search(block):
        return 2
    tree = parsed(block)
    return int(tree is not None and any(isinstance(node, ast.Call) for node in ast.walk(tree)))


def _needed(earlier: list[ast.stmt], program: ast.Module) -> list[ast.stmt]:
    """Returns the last earlier statement that binds each name which the program lacks."""
    latest = {name: node for node in earlier for name in names_bound(node)}
    known = {name for node in program.body for name in names_bound(node)}
    wanted, needed = ["*", *names_used(program)], set()
    while wanted:
        if (name := wanted.pop()) in latest and name not in known:
            known.add(name)
            needed.add(latest[name])
            wanted += names_used(latest[name])
    return [node for node in earlier if node in needed]
