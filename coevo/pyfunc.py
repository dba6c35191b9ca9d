"""What MLflow calls to load a solver. Registered versions name this module, so it cannot move."""

import json
import sys
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from coevo_core import scheduler
from coevo_core.errors import InputError
from coevo_core.images import store
from coevo_core.images.marks import with_image
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import CARD, base_weights, read_weights
from coevo_core.recipe.in_memory import in_memory
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import STORE, Entry
from coevo_core.recipe.traits import has_images
from coevo_core.recipes.catalog import configure
from coevo_core.records import ENCODER
from coevo_core.scheduler import gather

SPEC = "serving.json"


class Solver:
    def __init__(self, folder: Path) -> None:
        from coevo_core.models.hardware import choose_device, choose_precision
        from coevo_core.recipe.assembly import assemble_answering

        homes = [parent.parent for parent in folder.resolve().parents if parent.name == ".coevo"]
        sys.path += map(str, (Path.cwd(), *homes))  # for a user's recipe
        spec = json.loads((folder / SPEC).read_text())
        for section in spec["settings"].values():  # a task's file is named from the workspace
            if homes and isinstance(section, dict) and section.get("path"):
                found = homes[0] / section["path"]
                section["path"] = str(found) if found.exists() else section["path"]
        if (folder / ENCODER).is_dir():
            spec["settings"]["embeddings"]["model"] = str(folder.resolve() / ENCODER)
        self._recipe = configure(spec["settings"] | {"compute": {"sampler": "transformers"}})
        if STORE in spec:
            self._recipe = in_memory(self._recipe, store=[Entry(**row) for row in spec[STORE]])
        base = _find_base(BaseModel(**spec["base"]), self._recipe.settings.model.name, homes)
        if choose_precision("auto", choose_device("auto")) == "float32":
            base = replace(base, precision="float32")
        weights = read_weights(folder) if (folder / CARD).exists() else base_weights(base)
        with TemporaryDirectory() as scratch:
            roles = assemble_answering(self._recipe, base, {"solver": weights}, Path(scratch))
        self._roles = {name: replace(policy, greedy=True) for name, policy in roles.items()}

    def predict(self, model_input: Any, params: object = None) -> list[dict[str, str | None]]:
        """Returns the recipe's greedy reply and its answer, for each question."""
        recipe = self._recipe
        questions = _questions(model_input)
        if has_images(recipe):
            questions = [*map(with_image, _images(model_input, len(questions)), questions)]
        prompts = map(recipe.solver_prompt, questions)
        answers = gather([recipe.answer(Run(recipe, self._roles), prompt) for prompt in prompts])
        with ThreadPoolExecutor(1) as thread:  # a notebook's own event loop runs in this one
            replies = thread.submit(scheduler.run, answers).result()
        return [{"reply": reply.text, "answer": recipe.task.read(reply)} for reply in replies]


def _find_base(base: BaseModel, name: str, homes: list[Path]) -> BaseModel:
    """A base model's folder may have moved with the workspace that holds this version."""
    for home in homes:
        moved = base.moved_to(str(home / name))
        if (home / name).is_dir() and not moved.has_changed:
            return moved
    base.require_unchanged()
    return base


def _questions(given: Any) -> list[str]:
    if hasattr(given, "keys") and "question" in given:
        given = given["question"]
    is_list = hasattr(given, "__iter__") and not isinstance(given, str)
    is_table = isinstance(given, dict) or hasattr(given, "columns")
    questions = list(given) if is_list and not is_table else [given]
    if not all(isinstance(question, str) for question in questions):
        raise InputError("give a question, a list of them, or a table with the column `question`")
    return questions


def _images(given: Any, count: int) -> list[str]:
    """It takes no path, or a caller of a served model could read the server's files."""
    column = given["image"] if hasattr(given, "keys") and "image" in given else []
    files = [column] if isinstance(column, str | bytes) else list(column)
    with suppress(TypeError, ValueError):
        if len(files) == count:
            own = (f if isinstance(f, bytes) else b64decode(f, validate=True) for f in files)
            return [*map(store.add, own)]
    raise InputError("give each question a file's bytes, or their base64, in the column `image`")


def _load_pyfunc(path: str) -> Solver:
    return Solver(Path(path))
