"""Finds the files that a stage reads, and uploads them for a worker."""

import os
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from coevo_core.config.validation import leaves
from coevo_core.data.sources import files_of
from coevo_core.hashing import digest
from coevo_core.models.pins import PINS
from coevo_core.models.source import backbone_of
from coevo_core.recipe.traits import has_corpus, other_models, task_files
from coevo_core.recipe.user_source import user_source
from flows.pipeline import Node, Pipeline
from flows.pool.remote import STORE, Manifest, Remote, files_in
from flows.workspace import PARAMS
from flows.workspace.preflight import inherited_card
from tasks.files import ROUNDS
from tasks.stage import Job

SCRATCH = "coevo-pool"  # the remote's folder for what is needed only while a stage runs


@dataclass(frozen=True)
class Inputs:
    """Lists what a stage reads, by the paths that the settings give, which are mostly relative."""

    files: Manifest
    in_place: list[str]  # absolute paths, which results record and so a worker cannot change
    code: str  # as `Pipeline.code`, which the worker's must equal
    checkpoints: str
    scratch: str


def scratch_area(node: Node) -> str:
    return f"{SCRATCH}/{digest(socket.gethostname(), str(Path.cwd()))}/{node.name}"


def upload_inputs(remote: Remote, pipeline: Pipeline, node: Node, job: Job) -> Inputs:
    """Uploads the inputs, and leaves models and stages' outputs there for later stages."""
    settings, scratch = pipeline.settings, scratch_area(node)
    names = (settings.model.name, *other_models(pipeline.recipe).values())
    bases = [backbone_of(name, None)[0] for name in names if Path(name).is_dir()]
    models = [Path(name) for name in (*names, *bases) if Path(name).is_dir()]
    # The estimate of memory reads the test files, to see whether they need a judge.
    tests = [file for source in settings.eval.sources for file in files_of(source)]
    inherited = inherited_card(pipeline.recipe)
    areas = dict.fromkeys([PARAMS, *tests, *_users_files(pipeline)], scratch)
    areas |= dict.fromkeys([PINS] * PINS.exists(), scratch)
    areas |= dict.fromkeys(task_files(pipeline.recipe), STORE)
    areas |= dict.fromkeys([*job.input_paths, *inherited, *models], STORE)
    travelling = {
        file: area
        for path, area in areas.items()
        if not path.is_absolute()
        for file in files_in(path)
    }
    files = {str(file): remote.put(file, area) for file, area in travelling.items()}
    in_place = [str(path) for path in areas if path.is_absolute()]
    return Inputs(files, in_place, pipeline.code, str(job.checkpoints), scratch)


def _users_files(pipeline: Pipeline) -> list[Path]:
    """Lists what a user's recipe may open: any file that Git would keep or a setting names."""
    if not (sources := user_source(pipeline.recipe)):
        return []
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    kept = map(Path, os.fsdecode(subprocess.run(listing, capture_output=True).stdout).split("\0"))
    stored = [ROUNDS, pipeline.settings.corpus.path] if has_corpus(pipeline.recipe) else [ROUNDS]
    visible = [
        path
        for path in kept
        if not any(part.startswith(".") for part in path.parts)
        and not any(map(path.is_relative_to, stored))
    ]
    values = (value for _, _, value in leaves(pipeline.settings))
    words = (word for value in values for word in (value if isinstance(value, list) else [value]))
    named = [Path(word) for word in words if isinstance(word, str) and not word.startswith("/")]
    own = [path.relative_to(Path.cwd()) for path in sources if path.is_relative_to(Path.cwd())]
    return list(filter(os.path.isfile, (*visible, *named, *own)))  # Path's raises on a long name
