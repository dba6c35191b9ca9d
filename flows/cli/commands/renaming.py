"""`coevo scramble` writes a library that no model has seen, with tasks to test on."""

import json
from pathlib import Path

from coevo_core.data.renamed_library import renamed_library
from coevo_core.progress import log
from flows.workspace import scaffold


def scramble(folder: Path, seed: int) -> None:
    scaffold.check_unused(folder, "scramble")
    library = renamed_library(seed)
    folder.mkdir(parents=True, exist_ok=True)
    (module := folder / f"{library.name}.py").write_text(library.source, "utf-8")
    for name, rows in library.sets.items():
        lines = (f"{json.dumps(row)}\n" for row in rows)
        (folder / f"{name}.jsonl").write_text("".join(lines), "utf-8")
    log.info(f"its tasks are in {', '.join(f'{name}.jsonl' for name in library.sets)}")
    print(module)
