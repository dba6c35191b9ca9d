"""Archives tiny finished workspaces of today's format, which every later release must open."""

import tarfile
from contextlib import chdir
from json import dumps
from pathlib import Path
from tempfile import TemporaryDirectory

from flows.process.environment import prepare_process

prepare_process()

from helpers import TINY_RUN, run_here, sets  # noqa: E402
from paths import WORKSPACES  # noqa: E402
from tiny import save_playing_model  # noqa: E402
from tiny_reader import DOCUMENTS, save_reading_model  # noqa: E402

from coevo_core.config.schema import FORMAT  # noqa: E402
from flows.cli import main  # noqa: E402
from flows.pipeline import Pipeline  # noqa: E402
from flows.results.query import VIEWS, Tables  # noqa: E402
from flows.workspace import Params  # noqa: E402

SMALL = ("model.name=model", "model.precision=float32", "tuning.rank=1", "eval.limit=2")
RUNS = {
    "r_zero": (save_playing_model, TINY_RUN),
    "darc": (save_reading_model, ("corpus.path=documents",)),
}
REBUILT = {".git", ".coevo", "tmp", "config.local"}


def store(recipe, save_model, assignments):
    save_model(Path("model"))
    Path("documents").mkdir()
    for name, text in DOCUMENTS.items():
        Path("documents", name).write_text(text)
    options = ["--recipe", recipe, "--preset", "smoke", *sets(*assignments, *SMALL)]
    assert main(["init", "workspace", *options]) == 0
    run_here(track=True)
    tables = Tables(Pipeline(Params.read()).nodes)
    rows = {view: found for view in VIEWS if (found := tables.rows(f"from {view}"))}
    Path("../expected.json").write_text(dumps(rows))
    with tarfile.open(WORKSPACES / f"format-{FORMAT}-{recipe}.tar.xz", "x:xz") as archive:
        archive.add("..", ".", filter=_portable)


def _portable(entry):
    is_rebuilt = REBUILT.intersection(Path(entry.name).parts)
    return None if is_rebuilt else entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    WORKSPACES.mkdir(exist_ok=True)
    for recipe, run in RUNS.items():
        with TemporaryDirectory() as scratch, chdir(scratch):
            store(recipe, *run)
