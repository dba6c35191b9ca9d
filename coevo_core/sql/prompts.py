"""The prompts of the roles that work on a database. A schema shows none of its values."""

from coevo_core.english import plural
from coevo_core.prompting import Blank, Prompt
from coevo_core.sql.schema import Schema
from coevo_core.sql.selections import spelled, used_by
from coevo_core.sql.wording import words

REWORDINGS = (
    (
        "How many ships are there whose home port is Bergen?",
        "What is the number of ships from the port of Bergen?",
    ),
    (
        "Show the titles of all books whose page count is greater than 250.",
        "Which books have more than 250 pages? List their titles.",
    ),
    (
        "What is the name of the river with the maximum length?",
        "Give me the name of the longest river.",
    ),
)


def solver_prompt(schema: Schema, style: str, question: str) -> Prompt:
    """Small models get worked examples, and are spared the columns' types."""
    is_small = style == "examples"
    system = f"Answer with one {schema.engine} query and nothing else. The tables are:\n"
    examples = _examples(schema) if is_small else ()
    return Prompt(system + schema.text(with_types=not is_small), question, examples)


def selector_prompt(schema: Schema, style: str, question: str) -> Prompt:
    system = (
        "List the columns that a query for the question needs, and nothing else. Write a line for "
        "each table, as table(column, column). The tables are:\n"
    )
    shown = _examples(schema) if style == "examples" else ()
    examples = tuple((asked, spelled(used_by(query, schema), schema)) for asked, query in shown)
    return Prompt(system + schema.text(with_types=style == "paper"), question, examples)


def challenger_prompt(question: str) -> Prompt:
    system = (
        "Reword the question as a person might ask it. Keep its meaning, and every name and "
        "number in it. Do not answer it."
    )
    examples = tuple((f"Reword: {old}", new) for old, new in REWORDINGS)
    return Prompt(system, f"Reword: {question}", examples, (Blank(ends=("\n",)),))


def _examples(schema: Schema) -> tuple[tuple[str, str], ...]:
    """They are on the user's tables, with invented values that no test is likely to ask for."""
    first, last = schema.tables[0], schema.tables[-1]
    tested, shown, key = first.columns[-1], last.columns[:2][-1], last.columns[-1]
    return (
        (
            f"How many {plural(words(first))} have the {words(tested)} 'Zed'?",
            f"SELECT count(*) FROM {first.sql} WHERE {tested.sql} = 'Zed';",
        ),
        (
            f"Show the {plural(words(shown))} of the 17 {plural(words(last))} with the highest "
            f"{words(key)}.",
            f"SELECT {shown.sql} FROM {last.sql} ORDER BY {key.sql} DESC LIMIT 17;",
        ),
    )
