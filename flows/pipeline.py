"""Builds the graph of stages that `coevo run` and `dvc repro` follow, and writes dvc.yaml."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq

from coevo_core.config.sets import ALMANAC
from coevo_core.data.held_out import TEST, VALIDATION
from coevo_core.data.sources import files_of
from coevo_core.errors import InputError, RunError, suggest
from coevo_core.hashing import digest, digest_files
from coevo_core.recipe.traits import given_of, has_corpus, task_files
from coevo_core.recipe.user_source import user_source
from flows.workspace import PARAMS, Params, is_current, write_if_changed
from tasks.catalog import stages_of
from tasks.corpus import LOAD_CORPUS
from tasks.evaluate import EVALUATE
from tasks.files import CHECKED, HELD_OUT, LOADED, SCORES, File, WeightsFolder
from tasks.load_data import LOAD_DATA, LOAD_LABELLED, START_POOL
from tasks.pin_model import PIN_MODEL
from tasks.stage import Stage
from tasks.watch import WATCH

DVC_YAML = Path("dvc.yaml")
HEADER = "# Written by `coevo plan` from params.yaml. Edits here are lost.\n"
CHECK, CHECK_DATA, TRACK = "check", "check_data", "track"
# No weights rest on these stages, so they may rerun whenever coevo or a test file changes.
SCORING = frozenset({CHECK, CHECK_DATA, LOAD_DATA.name, EVALUATE.name, WATCH, TRACK})
# These files never change. Depending on one only makes DVC run its stage first.
MARKERS = {CHECKED: "dvc.yaml matched params.yaml\n", LOADED: "the held-out sets were loaded\n"}
METRICS, CURVE = File("metrics.json"), File("curve.csv")  # for `dvc metrics` and `dvc plots`
INHERITED = "inherited"  # the stamp of a stage that ran in another workspace
MIGRATED = "m"  # follows the version of a stage whose entry in dvc.lock was migrated
VERSION = re.compile(rf"(?<=--stamp )(v\d+){MIGRATED}?")
# Keys that change how much is done, or how, and never what a round gives.
NOT_RESULTS = frozenset({"format", "rounds", "early_stop", "spending", "compute"})


@dataclass(frozen=True)
class Node:
    """A node is a stage in a round, which DVC reruns when a new `stamp` changes its command."""

    stage: Stage
    round: int
    params: tuple[str, ...]
    deps: tuple[Path, ...]
    stamp: str
    pool: str | None = None  # whose workers run it, in place of the flow's machine
    # Of the deps, the user's recipe and model, and the user's data, which the stage copies.
    sources: tuple[Path, ...] = ()
    data: tuple[Path, ...] = ()

    def __str__(self) -> str:
        return f"round {self.round} {self.stage.name}"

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
        """Tells whether the command runs this node, in any version of its stage."""
        return VERSION.sub("", command) == VERSION.sub("", self.command)

    @property
    def outs(self) -> list[Path]:
        return self.stage.output_paths(self.round)

    @property
    def weights(self) -> dict[str, Path]:
        """Maps each role that the stage trains to the folder of its new weights."""
        folders = (file for file in self.stage.outputs if isinstance(file, WeightsFolder))
        return {folder.name: folder.path(self.round) for folder in folders}

    @property
    def is_inherited(self) -> bool:
        return self.stamp == INHERITED

    @property
    def is_bookkeeping(self) -> bool:
        return self.stage.name in (CHECK, CHECK_DATA, TRACK)

    @property
    def shapes_weights(self) -> bool:
        return self.stage.name not in SCORING


class Pipeline:
    """Lists the recipe's stages for each round, with a check first and `track` after each."""

    def __init__(self, params: Params) -> None:
        self.params, self.recipe, self.settings = params, params.recipe, params.recipe.settings
        sources = [Path(os.path.relpath(path)) for path in user_source(self.recipe)]
        self.recipe_files = [path for path in sources if ".." not in path.parts]
        # A path out of the workspace would differ between machines, so its content is stamped.
        self._outside = [path for path in sources if ".." in path.parts]
        self._task_files = [Path(os.path.relpath(path)) for path in task_files(self.recipe)]
        corpus = self.settings.corpus.path if has_corpus(self.recipe) else ALMANAC
        model = Path(self.settings.model.name)
        users_files = {
            LOAD_CORPUS.name: [] if corpus == ALMANAC else [Path(os.path.relpath(corpus))],
            LOAD_DATA.name: self._files(self.settings.eval.sources),
            PIN_MODEL.name: [Path(os.path.relpath(model))] if model.is_dir() else [],
            START_POOL.name: self._files([given_of(self.recipe).source]),
            LOAD_LABELLED.name: self._files([self.settings.labelled.source]),
        }
        nodes = []
        for round in self.rounds:
            stages = stages_of(self.recipe, round)
            for stage in stages:
                nodes.append(self._node(stage, round, users_files.get(stage.name, ())))
                nodes += [self._node(_CHECK_DATA, 0)] * (stage.name == LOAD_DATA.name)
            nodes.append(self._node(self._track(stages), round))
        self.nodes = [self._check(nodes), *nodes]

    @property
    def rounds(self) -> range:
        return range(self.settings.rounds + 1)

    @cached_property
    def code(self) -> str:
        """Hashes the stages' versions and the user's recipe."""
        versions = [stage.version for stage in stages_of(self.recipe, 1)]
        return digest(versions, digest_files([*self.recipe_files, *self._outside]))

    def weights(self, round: int) -> dict[str, Path]:
        """Maps each role that the round trains to the folder of its new weights."""
        own = (node for node in self.nodes if node.round == round)
        return {role: folder for node in own for role, folder in node.weights.items()}

    def find(self, name: str, round: int) -> Node:
        named = {node.round: node for node in self.nodes if node.stage.name == name}
        if not named:
            names = dict.fromkeys(node.stage.name for node in self.nodes)
            raise InputError(f"unknown stage '{name}'. {suggest(name, names)}")
        if round not in named:
            rounds = ", ".join(map(str, named))
            raise InputError(f"{name} has no round {round}; with these settings it has {rounds}")
        return named[round]

    def text(self, commands: Mapping[str, str] | None = None) -> str:
        """Renders dvc.yaml. The stages in `commands` keep those that an earlier coevo ran."""
        yaml, text = YAML(), io.StringIO()
        yaml.width = 4096
        stages = {n.name: _entry(n, (commands or {}).get(n.name, n.command)) for n in self.nodes}
        yaml.dump({"stages": stages, **self._metrics_and_plots()}, text)
        return HEADER + text.getvalue()

    @property
    def is_saved(self) -> bool:
        return is_current(PARAMS, self.params.text) and self._is_in_dvc_yaml()

    def save(self, commands: Mapping[str, str] | None = None) -> None:
        existing = DVC_YAML.read_bytes().strip() if DVC_YAML.exists() else b""
        if existing and b"coevo stage" not in existing:
            raise InputError(f"{DVC_YAML} was not written by coevo; move it away to go on")
        self.params.save()
        write_if_changed(DVC_YAML, self.text(commands))

    def require_saved(self) -> None:
        if not self._is_in_dvc_yaml():
            raise InputError(
                f"{DVC_YAML} is not the pipeline that {PARAMS} and this coevo ask for. "
                "Run `coevo plan` to rewrite it, then try again."
            )

    def require_same_settings(self, node: Node) -> None:
        """Refuses an edit made during the stage, whose outputs DVC would credit to the edit."""
        before, after = (p.written(node.stage.params) for p in (self.params, Params.read()))
        if changed := [key for key in node.stage.params if before.get(key) != after.get(key)]:
            raise RunError(
                f"'{changed[0]}' in {PARAMS} changed while {node.stage.name} ran; run it again"
            )

    def _is_in_dvc_yaml(self) -> bool:
        written = DVC_YAML.read_text(errors="replace") if DVC_YAML.exists() else ""
        return VERSION.sub("", written) == self._text_without_versions

    @cached_property
    def _text_without_versions(self) -> str:
        return VERSION.sub("", self.text())

    def _files(self, sources: Sequence[str | None]) -> list[Path]:
        named = [*filter(None, sources)]
        paths = [path for source in named for path in files_of(source)]
        if self.settings.task:
            paths += dict.fromkeys(p for one in named for p in self.recipe.task.files_behind(one))
        return [Path(os.path.relpath(path)) for path in paths]

    def _node(self, stage: Stage, round: int, users_files: Sequence[Path] = ()) -> Node:
        only_scores = stage.name in SCORING
        if 0 < round <= self.settings.inherited_rounds and not only_scores:
            return Node(stage, round, (), (), INHERITED)
        # Training reads the test sets to keep them out, and an edit of one must not repeat it.
        in_place = {} if only_scores else {HELD_OUT.path(0): LOADED.path(0)}
        inputs = [in_place.get(path, path) for path in stage.input_paths(round)]
        uses_recipe = "recipe" in stage.params or ("task" in stage.params and self.settings.task)
        code = (*self.recipe_files, *self._task_files) if uses_recipe else ()
        data = () if stage.name == PIN_MODEL.name else tuple(users_files)
        # DVC tracks only keys that are in the file, and would not notice one being taken out.
        written = tuple(self.params.written(stage.params))
        # Any setting may decide whether a recipe gets the answers, so the outcome is stamped.
        answers = ["labels"] * (stage.name == START_POOL.name and "labels" in self.recipe.needs)
        unseen = digest(written, digest_files(self._outside if uses_recipe else []), *answers)
        return Node(
            stage,
            round,
            written,
            deps=(*inputs, *users_files, *code),
            stamp=f"v{stage.version}-{unseen[:8]}",
            pool=self.settings.compute.pool if stage.accelerator else None,
            sources=tuple(path for path in (*users_files, *code) if path not in data),
            data=data,
        )

    def _check(self, nodes: list[Node]) -> Node:
        """Makes the node that runs first after any edit, and stops an outdated graph."""
        stage = _bookkeeping(CHECK, 1, outputs=(CHECKED,))
        # The stages that shape weights may keep an earlier version, and the others may not.
        stamps = [
            (n.name, n.stamp.partition("-")[2] if n.shapes_weights else n.stamp) for n in nodes
        ]
        users_files = (path for node in nodes for path in (*node.sources, *node.data))
        deps = dict.fromkeys([PARAMS, *self.recipe_files, *self._outside, *users_files])
        return Node(stage, 0, (), tuple(deps), digest(stamps)[:8])

    def _track(self, stages: list[Stage]) -> Stage:
        keys = tuple(key for key in type(self.settings).model_fields if key not in NOT_RESULTS)
        files = dict.fromkeys([*PIN_MODEL.outputs, *(f for stage in stages for f in stage.outputs)])
        inputs = (*files, SCORES.base, SCORES.earlier)
        return _bookkeeping(TRACK, 2, keys, inputs, outputs=(METRICS, CURVE))

    def _metrics_and_plots(self) -> dict[str, Any]:
        """These sections of dvc.yaml name no metric, so that `dvc exp run -S` can change it."""
        splits = [TEST, VALIDATION] if self.settings.eval.validation else [TEST]
        lines = {CURVE.path(self.settings.rounds).as_posix(): splits}
        return {
            "metrics": [METRICS.path(round).as_posix() for round in self.rounds],
            "plots": [{"headline": {"x": "round", "y": lines, "y_label": "score"}}],
        }


def _bookkeeping(
    name: str,
    version: int,
    params: tuple[str, ...] = (),
    inputs: tuple[File, ...] = (),
    *,
    outputs: tuple[File, ...],
) -> Stage:
    """Declares a stage whose work needs the whole pipeline, so `run/bookkeeping.py` supplies it."""
    return Stage(name, version, lambda job: None, params, inputs, outputs)


_CHECK_DATA = _bookkeeping(CHECK_DATA, 1, inputs=(HELD_OUT,), outputs=(LOADED,))


def _entry(node: Node, command: str) -> dict[str, Any]:
    outs: list[Any] = [path.as_posix() for path in node.outs]
    if node.stage.name == CHECK:
        outs = [{outs[0]: {"cache": False}}]  # or DVC's run cache could answer for the check
    deps = [path.as_posix().replace("${", r"\${") for path in node.deps]  # or DVC would expand it
    lists = {"deps": deps, "params": node.params, "outs": outs}
    entry: dict[str, Any] = {"cmd": command} | ({"frozen": True} if node.is_inherited else {})
    for key, values in lists.items():
        if values:
            entry[key] = CommentedSeq(values)
            entry[key].fa.set_flow_style()
    return entry
