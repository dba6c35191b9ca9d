"""Writes an agent's store as files that other programs can use."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from coevo_core.progress import log
from coevo_core.recipe.store import DESCRIPTION, LESSON, PROMPT, SKILL, TOOL, Entry, Store
from flows.cli.export.model_card import front_matter, scores_in_words, verdict_in_words
from flows.cli.solver import Solver
from flows.results.markdown import paragraphs
from flows.workspace import PARAMS

UNREVIEWED = '"""A model wrote these functions. Read them before you run them outside a sandbox."""'
USES = {
    "prompt.txt": "Put this at the start of the system prompt.",
    "skills": "Each folder is a skill, for any agent that reads `SKILL.md`.",
    "tools.py": "A model wrote these functions, so read them before you import them.",
    "descriptions.json": "It maps each tool's name to its new description.",
}


def save_store(solver: Solver, folder: Path) -> None:
    files = dict(_files([*Store(solver.recipe.tables.store, solver.round)]))
    lines = [
        f"- `{name}`: {use}" for name, use in USES.items() if any(f.startswith(name) for f in files)
    ]
    files["README.md"] = paragraphs(
        f"# What `{solver.recipe.settings.recipe}` kept after round {solver.round}",
        "\n".join(lines) or "It kept nothing.",
        f"## Verdict\n\n{verdict_in_words(solver)}",
        (scores := scores_in_words(solver)) and f"## Scores\n\n{scores}",
    )
    for name, text in (files | {PARAMS: solver.results.pipeline.params.text}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    log.info(f"exported the store of round {solver.round}; its README.md says how to use it")


def _files(entries: Sequence[Entry]) -> Iterator[tuple[str, str]]:
    """A file is named by its entry's id, and never by what a model wrote."""
    for one in entries:
        if one.kind == PROMPT and one.text:
            yield "prompt.txt", f"{one.text}\n"
        if one.kind in (SKILL, LESSON):
            header = front_matter({"name": one.entry_id, "description": one.text})
            yield f"skills/{one.entry_id}/SKILL.md", f"{header}\n\n{one.text}\n"
    if tools := [one.text for one in entries if one.kind == TOOL]:
        yield "tools.py", "\n\n\n".join([UNREVIEWED, *tools]) + "\n"
    if texts := {one.name: one.text for one in entries if one.kind == DESCRIPTION}:
        yield "descriptions.json", json.dumps(texts, indent=2, ensure_ascii=False) + "\n"
