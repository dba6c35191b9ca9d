"""Writes a trained encoder as a plain sentence-transformers folder, with its README."""

import shutil
from pathlib import Path

from coevo_core.models.weights import read_weights
from coevo_core.progress import log
from flows.cli.export.model_card import front_matter, scores_in_words, verdict_in_words
from flows.cli.solver import Solver
from flows.results.markdown import as_text, paragraphs
from flows.workspace import PARAMS
from tasks.files import ENCODER, INDEX

USE = """```python
from sentence_transformers import SentenceTransformer

encoder = SentenceTransformer(".")
entries = ["<an entry>", "<another entry>"]
print(encoder.similarity(encoder.encode_query("<a request>"), encoder.encode_document(entries)))
```
"""
TEXTS = "Each entry was embedded as its `text` in the workspace's table `passages`."
ELSEWHERE = "Any recipe that searches takes this folder as its `embeddings.model`."
WITH_SOLVER = (
    "These scores are of the recipe's whole way to search, which may also use the solver. "
    "`coevo export --role solver` writes that."
)


def save_encoder(solver: Solver, folder: Path) -> None:
    settings, round = solver.recipe.settings, solver.round
    source = read_weights(ENCODER.path(round)).folder if round else INDEX.path(0) / ENCODER.name
    assert source
    shutil.copytree(source, folder, copy_function=shutil.copyfile)
    base = Path(settings.embeddings.model).name
    header = {"library_name": "sentence-transformers", "pipeline_tag": "sentence-similarity"}
    card = paragraphs(
        front_matter({**header, "tags": ["coevo"]}),
        f"# {as_text(base)}, round {round}",
        f"This is {as_text(base)} after {round} of the rounds of `{settings.recipe}`, with seed "
        f"{settings.seed}. Its licence applies. `{PARAMS}` holds the run's settings.",
        f"## Verdict\n\n{verdict_in_words(solver)}",
        (scores := scores_in_words(solver)) and f"## Scores\n\n{scores}\n\n{WITH_SOLVER}",
        f"## Use\n\nRun this in the model's folder. {TEXTS} {ELSEWHERE}\n\n{USE}",
    )
    (folder / "README.md").write_text(card, "utf-8")
    (folder / PARAMS).write_text(solver.results.pipeline.params.text, "utf-8")
    log.info(f"exported the encoder of round {round}; README.md says how to use it")
