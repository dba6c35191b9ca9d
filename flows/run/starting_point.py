"""Lets `coevo init --model` name an adapter, or another workspace, whose best solver it copies."""

import json
import shutil
import sys
import weakref
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from tempfile import mkdtemp

from coevo_core.config.schema import Prompts
from coevo_core.config.validation import Values
from coevo_core.errors import blaming
from coevo_core.models.adapter import BASE_NAME, CONFIG, TENSORS, find_adapter
from coevo_core.models.checks import tuning_of
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import CARD, Weights
from coevo_core.progress import log
from coevo_core.prompting import Prompter
from flows import workspace
from flows.pipeline import Pipeline
from flows.results.rounds import Results
from flows.run import subject
from flows.workspace import Params

START = Path("start")  # in the new workspace
OWN_BASE = "base"  # inside it, for a base model that the other workspace held


class StartingPoint:
    """Adds the settings that a model brings to the user's `assignments`, which still win.

    Another workspace's files are only linked, in a temporary folder, until all checks have passed.
    """

    def __init__(self, assignments: Sequence[str]) -> None:
        typed = {key.strip(): text for key, _, text in (one.partition("=") for one in assignments)}
        name, revision = workspace.rebased(typed.get("model.name", ""), Path()), None
        self._links: Path | None = None
        self._brought: Values = {}
        self._origin, replaced = "", []
        if name and workspace.find_root(Path(name)) == Path(name).resolve():
            with blaming(f"--model {name}"):
                name = self._take_solver(Path(name))
            replaced = [f"model.name={name}"]
        elif typed.get("model.revision") != "null":
            revision = typed.get("model.revision")
        if name and (adapter := find_adapter(name, revision)):
            self._brought |= {f"tuning.{key}": value for key, value in tuning_of(adapter).items()}
        brought = [f"{key}={value}" for key, value in self._brought.items() if value is not None]
        self.assignments = [*brought, *assignments, *replaced]

    def copy_into(self, folder: Path) -> Values:
        """Gives the new workspace its own copy, and returns the change of settings for that."""
        if not self._links:
            return {}
        shutil.copytree(self._links, folder / START, copy_function=shutil.copyfile)
        (folder / START).chmod(folder.stat().st_mode)
        log.info(f"copied {self._origin} to {folder / START}")
        return {"model": {"name": str(START)}}

    def _take_solver(self, source: Path) -> str:
        """Returns the name of a model that equals the workspace's best solver."""
        with chdir(source):
            paths = [*sys.path]
            workspace.enter()
            results = Results(Pipeline(Params.read()))
            settings = results.settings
            round = results.trained_round("best" if settings.eval.validation else "latest")
            solver = subject.checkpoint(results, round)
            solver.base.require_unchanged()
            self._origin = f"the solver of round {round} of {source}"
            self._bring_prompts(results, base := solver.base.anywhere())
            name = self._link(base, solver.weights)
            sys.path[:] = paths
        if not round and results.trained:
            log.warning(f"no round of {source} beat its starting model, so this starts from that")
        return name

    def _bring_prompts(self, results: Results, base: BaseModel) -> None:
        """The weights were trained under this chat format, and on this quantization."""
        prompts, adapter = results.settings.prompts, base.starting_adapter()
        own = adapter and prompts.format in ("auto", "chat") and adapter.chat_template
        self._brought = {
            "model.quantization": base.quantization,
            "prompts.format": "template" if own else prompts.format,
            "prompts.template": own or prompts.template,
            "prompts.thinking": None if prompts.thinking is None else json.dumps(prompts.thinking),
        }

    def _link(self, base: BaseModel, weights: Weights) -> str:
        is_inside = Path(base.name).is_relative_to(Path.cwd())
        if not (weights.folder or is_inside):
            self._brought["model.revision"] = base.hub_revision
            return base.name
        self._links = links = Path(mkdtemp(prefix="coevo-start-"))
        weakref.finalize(self, shutil.rmtree, links)
        folder = weights.folder or Path(base.name)
        if weights.kind != "lora":
            _link_files(folder, links)
        else:
            _link_files(folder, links, only=(TENSORS, CARD))
            if is_inside:
                _link_files(Path(base.name), links / OWN_BASE)
            own = {BASE_NAME: OWN_BASE if is_inside else base.name, "revision": base.hub_revision}
            config = json.loads((folder / CONFIG).read_bytes()) | own
            (links / CONFIG).write_text(json.dumps(config, indent=2) + "\n")
        if weights.kind == "full":  # trained weights are saved with no tokenizer
            Prompter.of(base, Prompts()).tokenizer.save_pretrained(links)
        return str(links)


def _link_files(folder: Path, target: Path, only: Sequence[str] = ()) -> None:
    target.mkdir(exist_ok=True)
    for file in folder.iterdir():
        if file.is_file() and (file.name in only or not only):
            (target / file.name).symlink_to(file.resolve())
