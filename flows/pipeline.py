"""The one graph behind both doors, and its text as dvc.yaml."""

import io
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq

from coevo_core.datasets.catalog import ALMANAC
from coevo_core.datasets.sources import files_of
from coevo_core.errors import InputError, suggest
from coevo_core.hashing import digest, digest_files
from coevo_core.recipes.catalog import user_source
from flows import dvc_metrics
from flows.workspace import PARAMS, Params, is_current, write_if_changed
from tasks.catalog import stages_of
from tasks.corpus import LOAD_CORPUS
from tasks.evaluate import EVALUATE
from tasks.files import CHECKED, SCORES
from tasks.load_data import LOAD_DATA, START_POOL
from tasks.pin_model import PIN_MODEL
from tasks.stage import Job, Stage
from tasks.watch import WATCH

DVC_YAML = Path("dvc.yaml")
HEADER = "# Written by `coevo plan` from params.yaml. Edits here are lost.\n"
CHECK, TRACK = "check", "track"
CHECKED_TEXT = "dvc.yaml matched params.yaml\n"
INHERITED = "inherited"  # the stamp of a stage that ran in another workspace
VERSION = re.compile(r"(?<=--stamp )v\d+")
# Keys that change how much is done, or how, and never what a round gives.
NOT_RESULTS = frozenset({"format", "rounds", "early_stop", "compute"})


@dataclass(frozen=True)
class Node:
    """A stage in a round. A changed `stamp` changes the command, which makes DVC rerun it."""

    stage: Stage
    round: int
    params: tuple[str, ...]
    deps: tuple[Path, ...]
    stamp: str
    pool: str | None = None  # whose workers run it, in place of the flow's machine

    @property
    def name(self) -> str:
        return f"{self.stage.name}_{self.round}"

    @property
    def arguments(self) -> list[str]:
        return ["stage", self.stage.name, "--round", str(self.round), "--stamp", self.stamp]

    @property
    def command(self) -> str:
        return " ".join(["coevo", *self.arguments])

    def is_run_by(self, command: str) -> bool:
        """In this version of the stage, or in any other."""
        return VERSION.sub("", command) == VERSION.sub("", self.command)

    @property
    def outs(self) -> list[Path]:
        return self.stage.output_paths(self.round)

    @property
    def is_inherited(self) -> bool:
        return self.stamp == INHERITED

    @property
    def is_bookkeeping(self) -> bool:
        return self.stage.name in (CHECK, TRACK)


class Pipeline:
    """The recipe's stages for each round, with a check before them and MLflow after each round."""

    def __init__(self, params: Params) -> None:
        self.params, self.recipe, self.settings = params, params.recipe, params.recipe.settings
        sources = [Path(os.path.relpath(path)) for path in user_source(type(self.recipe))]
        self._sources = [path for path in sources if ".." not in path.parts]
        # A path out of the workspace would differ between machines, so its content is stamped.
        self._outside = [path for path in sources if ".." in path.parts]
        corpus = self.settings.corpus.path if self.recipe.has_corpus else ALMANAC
        model = Path(self.settings.model.name)
        users_files = {
            LOAD_CORPUS.name: [] if corpus == ALMANAC else [Path(os.path.relpath(corpus))],
            LOAD_DATA.name: _files(self.settings.eval.sources),
            PIN_MODEL.name: [Path(os.path.relpath(model))] if model.is_dir() else [],
            START_POOL.name: _files([self.recipe.given.source]),
        }
        nodes = []
        for round in self.rounds:
            stages = stages_of(self.recipe, round)
            nodes += [self._node(stage, round, users_files.get(stage.name, ())) for stage in stages]
            nodes.append(self._node(self._track(stages), round))
        self.nodes = [self._check(nodes), *nodes]

    @property
    def rounds(self) -> range:
        return range(self.settings.rounds + 1)

    @cached_property
    def code(self) -> str:
        """A hash of the stages' versions and of the user's recipe."""
        versions = [stage.version for stage in stages_of(self.recipe, 1)]
        return digest(versions, digest_files([*self._sources, *self._outside]))

    def find(self, name: str, round: int) -> Node:
        named = {node.round: node for node in self.nodes if node.stage.name == name}
        if not named:
            names = dict.fromkeys(node.stage.name for node in self.nodes)
            raise InputError(f"unknown stage '{name}'. {suggest(name, names)}")
        if round not in named:
            rounds = ", ".join(map(str, named))
            raise InputError(f"{name} has no round {round}; with these settings it has {rounds}")
        return named[round]

    @cached_property
    def text(self) -> str:
        yaml, text = YAML(), io.StringIO()
        yaml.width = 4096
        stages = {node.name: _entry(node) for node in self.nodes}
        yaml.dump({"stages": stages, **dvc_metrics.sections(self.settings)}, text)
        return HEADER + text.getvalue()

    @property
    def is_saved(self) -> bool:
        return is_current(PARAMS, self.params.text) and is_current(DVC_YAML, self.text)

    def save(self) -> None:
        existing = DVC_YAML.read_bytes().strip() if DVC_YAML.exists() else b""
        if existing and b"coevo stage" not in existing:
            raise InputError(f"{DVC_YAML} was not written by coevo; move it away to go on")
        self.params.save()
        write_if_changed(DVC_YAML, self.text)

    def require_saved(self) -> None:
        written = DVC_YAML.read_text(errors="replace") if DVC_YAML.exists() else ""
        if written != self.text:
            raise InputError(
                f"{DVC_YAML} is not the pipeline that {PARAMS} asks for. "
                "Run `coevo plan` to rewrite it, then try again."
            )

    def _node(self, stage: Stage, round: int, more_deps: Sequence[Path] = ()) -> Node:
        only_scores = stage.name in (EVALUATE.name, WATCH.name, TRACK)
        if 0 < round <= self.settings.inherited_rounds and not only_scores:
            return Node(stage, round, (), (), INHERITED)
        uses_recipe = "recipe" in stage.params
        deps = [*stage.input_paths(round), *more_deps, *(self._sources if uses_recipe else [])]
        # DVC tracks only keys that are in the file, and would not notice one being taken out.
        written = tuple(self.params.written(stage.params))
        unseen = digest(written, digest_files(self._outside if uses_recipe else []))
        pool = self.settings.compute.pool if stage.accelerator else None
        return Node(stage, round, written, tuple(deps), f"v{stage.version}-{unseen[:8]}", pool)

    def _check(self, nodes: list[Node]) -> Node:
        """All else waits for this, so `dvc repro` never runs an outdated graph."""

        def mark_checked(job: Job) -> None:
            # Every stage starts with `require_saved`; this one exists to do only that.
            job.output(CHECKED).write_text(CHECKED_TEXT)

        stage = Stage(CHECK, 1, mark_checked, params=(), inputs=(), outputs=(CHECKED,))
        graph = digest([(node.name, node.stamp) for node in nodes])[:8]
        return Node(stage, 0, (), (PARAMS, *self._sources, *self._outside), graph)

    def _track(self, stages: list[Stage]) -> Stage:
        def mirror_round(job: Job) -> None:
            from flows.results import Results
            from flows.tracking import mirror

            results = Results(self, job.round)
            dvc_metrics.write_metrics(job, results.scores)
            mirror(results)

        keys = tuple(key for key in type(self.settings).model_fields if key not in NOT_RESULTS)
        files = dict.fromkeys([*PIN_MODEL.outputs, *(f for stage in stages for f in stage.outputs)])
        inputs, outputs = (
            (*files, SCORES.base, SCORES.earlier),
            (dvc_metrics.METRICS, dvc_metrics.CURVE),
        )
        return Stage(TRACK, 2, mirror_round, keys, inputs, outputs)


def _files(sources: Sequence[str | None]) -> list[Path]:
    return [
        Path(os.path.relpath(path)) for source in sources if source for path in files_of(source)
    ]


def _entry(node: Node) -> dict[str, Any]:
    outs: list[Any] = [path.as_posix() for path in node.outs]
    if node.stage.name == CHECK:
        outs = [{outs[0]: {"cache": False}}]  # or DVC's run cache could answer for the check
    lists = {"deps": [path.as_posix() for path in node.deps], "params": node.params, "outs": outs}
    entry: dict[str, Any] = {"cmd": node.command} | ({"frozen": True} if node.is_inherited else {})
    for key, values in lists.items():
        if values:
            entry[key] = CommentedSeq(values)
            entry[key].fa.set_flow_style()
    return entry
