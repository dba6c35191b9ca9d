"""Decides what makes two runs the same one, as far as that is known at each moment."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from coevo_core.config.validation import leaves
from coevo_core.hashing import digest, digest_files
from flows.dvc.cache import Cache
from flows.dvc.lock import Lock, read_lock
from flows.dvc.migration import awaits_migration
from flows.pipeline import DVC_YAML, MIGRATED, NOT_RESULTS, SCORING, VERSION, Node, Pipeline
from flows.results.rounds import Results
from flows.results.timings import invocations_of
from tasks.catalog import stages_of
from tasks.files import GIVEN, LABELLED, PASSAGES, PROTOCOLS

PINNED = ("model.revision", "model.precision")  # the first stage settles these


@dataclass(frozen=True)
class Identity:
    """Identifies a run by a `plan` that is known beforehand, or empty if its results are older."""

    results: Results
    plan: str
    code: str
    is_kept: bool = False
    is_migrated: bool = False  # its stages were others when its `code` was logged

    @property
    def params(self) -> dict[str, str]:
        params = settings_as_params(self.results.pipeline)
        if self.results.last < 0:
            return {key: value for key, value in params.items() if key not in PINNED}
        base = self.results.base
        return params | dict(zip(PINNED, (base.fingerprint, base.precision), strict=True))

    @property
    def facts(self) -> dict[str, str]:
        """Hashes what no setting shows. The data is known once the base model is scored."""
        results = self.results
        if results.last < 0:
            return {"code": self.code}
        stored = {table.path(0) for table in (GIVEN, LABELLED, PASSAGES)}
        data = (path for node in results.pipeline.nodes for path in node.outs if path in stored)
        return {
            "code": self.code,
            "data": digest_files(map(results.place, data)),
            "tests": digest([protocol.questions for protocol in results.read(PROTOCOLS, 0)]),
        }


def settings_as_params(pipeline: Pipeline) -> dict[str, str]:
    return {
        key: as_param(value)
        for key, _, value in leaves(pipeline.settings)
        if key.partition(".")[0] not in NOT_RESULTS
    }


def as_param(value: object) -> str:
    return (value if isinstance(value, str) else json.dumps(value))[:6000]  # MLflow's limit


def plan_of(pipeline: Pipeline) -> str:
    """Hashes the settings, the code and the user's files as they are now."""
    return _plan(pipeline, _present_code(pipeline), _present_files(_users_files(pipeline)))


def present_identity(results: Results) -> Identity:
    """Identifies the present run, without the results that it is about to replace."""
    pipeline, lock = results.pipeline, read_lock()
    plan, code = plan_of(pipeline), _present_code(pipeline)
    is_migrated = _are_migrated(_planned_commands())
    if outdated := next(_outdated(pipeline, lock), None):
        if not invocations_of(plan):
            return Identity(results, "", code, is_migrated=is_migrated)
        results = Results(pipeline, min(results.last, outdated.round - 1))
    return Identity(results, plan, code, is_migrated=is_migrated)


def kept_identity(results: Results, lock: Lock) -> Identity:
    pipeline = results.pipeline
    read = {path: md5 for entry in lock.values() for path, md5 in entry.deps.items()}
    recipe, files = (
        {read[path] for path in paths if path in read}
        for paths in (pipeline.recipe_files, _users_files(pipeline))
    )
    # The entries of the stages that it never reached are an earlier run's.
    commands = [lock[node.name].command for node in results.finished]
    plan = _plan(pipeline, code := _code(pipeline, commands, recipe), files)
    return Identity(results, plan, code, is_kept=True, is_migrated=_are_migrated(commands))


def _are_migrated(commands: Sequence[str]) -> bool:
    versions = filter(None, map(VERSION.search, commands))
    return any(version[0].endswith(MIGRATED) for version in versions)


def _plan(pipeline: Pipeline, code: str, files: set[str]) -> str:
    return digest(settings_as_params(pipeline), code, sorted(files))


def _present_code(pipeline: Pipeline) -> str:
    recipe = _present_files(pipeline.recipe_files)
    return _code(pipeline, _planned_commands(), recipe)


def _code(pipeline: Pipeline, commands: Sequence[str], recipe: set[str]) -> str:
    """Hashes the versions that train the first round, so that an upgrade continues a run."""
    first, versions = pipeline.settings.inherited_rounds + 1, []
    for stage in stages_of(pipeline.recipe, first):
        start = f"coevo stage {stage.name} --round {first} "
        ran = [v for one in commands if one.startswith(start) for v in VERSION.findall(one)]
        versions += [] if stage.name in SCORING else ran or [f"v{stage.version}"]
    return digest(versions, sorted(recipe))


def _users_files(pipeline: Pipeline) -> list[Path]:
    return [*{path for node in pipeline.nodes for path in (*node.sources, *node.data)}]


def _present_files(paths: Sequence[Path]) -> set[str]:
    cache = Cache()
    return {cache.md5(path) for path in paths if path.exists()}


def _planned_commands() -> list[str]:
    if awaits_migration():  # dvc.yaml still has the old stages, too
        return [entry.command for entry in read_lock().values()]
    lines = DVC_YAML.read_text().splitlines() if DVC_YAML.exists() else []
    return [line.partition("cmd: ")[2] for line in lines if "cmd: " in line]


def _outdated(pipeline: Pipeline, lock: Lock) -> Iterator[Node]:
    """Yields the stages whose data was edited, or which `--retrain` has given up."""
    planned = _planned_commands()
    for node in pipeline.nodes:
        if (entry := lock.get(node.name)) and not node.is_bookkeeping:
            is_given_up = node.shapes_weights and entry.command not in planned
            if is_given_up or not _present_files(node.data) <= {*entry.deps.values()}:
                yield node
