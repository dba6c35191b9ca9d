"""Finds the settings and the model for a command that measures, in a workspace or outside one."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from coevo_core.config.roles import Teacher
from coevo_core.config.schema import Allocation
from coevo_core.config.validation import Values, merge
from coevo_core.corpus.indexes import Dense
from coevo_core.corpus.library import Library
from coevo_core.errors import InputError
from coevo_core.models.adapter import find_adapter
from coevo_core.models.checks import require_trained_on
from coevo_core.models.source import BaseModel, pin
from coevo_core.models.weights import Weights, base_weights, lora_weights, read_weights
from coevo_core.prompting import Prompter
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.tables import Tables
from coevo_core.recipe.traits import answering_roles, apart, takes_given_task
from coevo_core.recipe.workloads import SideModels
from coevo_core.recipes.catalog import DEFAULT_RECIPE, preset_values
from coevo_core.sampling.policy import Policy
from flows import workspace
from flows.pipeline import Pipeline
from flows.process.environment import keep_freed_memory
from flows.results.rounds import Results
from flows.workspace import Params, preflight
from tasks.evaluate import EVALUATE
from tasks.files import PASSAGES, POOL, VECTORS, StateTable, WeightsFolder


@dataclass(frozen=True)
class Subject:
    base: BaseModel
    weights: Weights
    round: int = 0
    # A workspace's recipe may answer with other roles too, and with its state.
    others: Mapping[str, Weights] = field(default_factory=dict)
    tables: Tables | None = None


def enter_if_any() -> Path:
    """Moves to the workspace's root if there is one, and returns the folder that it left."""
    if workspace.find_root(Path.cwd()):
        return workspace.enter()
    sys.path.append(str(Path.cwd()))
    return Path.cwd()


def settings_here(preset: str | None, assignments: Sequence[str], origin: Path) -> Values:
    """Returns the preset's settings, or else the workspace's or the defaults. It saves nothing."""
    values = Params.read().values if workspace.find_root(Path.cwd()) else {}
    if preset:
        values = preset_values(values.get("recipe", DEFAULT_RECIPE), preset)
    return merge(values, workspace.parse_assignments(values, assignments, origin, Path()))


def find_subject(name: str | None, recipe: Recipe[Any], origin: Path) -> Subject:
    """Finds a checkpoint of this workspace, a model's or an adapter's folder, or a hub's model."""
    from coevo_core.models.hardware import choose_device, choose_precision

    if name and (name in ("base", "best", "latest") or name.isdecimal()):
        workspace.enter()
        results = Results(Pipeline(Params.read()))
        if name != "base" or results.trained >= 0:
            return checkpoint(results, results.trained_round(name))
        name = None
    if name and apart(recipe, "solver"):
        raise InputError(
            "--model: this recipe answers with solver.model, so give a round here, and name "
            "another model with --set solver.model=NAME"
        )
    model, adapter = recipe.settings.model, None
    if name:
        adapter = find_adapter(name := workspace.rebased(name, origin), None)
        # Named here, an adapter is measured against its base and is no starting point.
        source, revision = adapter.base if adapter else (name, None)
        model = model.model_copy(update={"name": source, "revision": revision})
    device = choose_device(recipe.settings.compute.device)
    base = pin(model, choose_precision(model.precision, device))
    if not adapter:
        return Subject(base, base_weights(base))
    require_trained_on(adapter, base)
    return Subject(base, lora_weights(adapter.tensors.parent))


def checkpoint(results: Results, round: int) -> Subject:
    """Finds this workspace's solver after that round. A frozen one is the base model."""
    preflight.check_inherited(results.pipeline.recipe, base := results.base)
    if not round:
        return Subject(base, base_weights(base))
    recipe, stage = results.pipeline.recipe, results.pipeline.find(EVALUATE.name, round).stage
    folders = {role: own.paths(round) for role, own in stage.weights.items() if own}
    others = {role: read_weights(paths[0]) for role, paths in folders.items() if paths}
    tables = (table for table in stage.inputs if isinstance(table, StateTable))
    state = {table.view: results.read(table, round) for table in tables}
    state |= {"pool": results.read(POOL, 0)[:1]} if takes_given_task(recipe) else {}  # for its kind
    own = Tables.outside_a_run(recipe.settings, **state) if state else None
    if VECTORS in stage.inputs:
        own = own or Tables.outside_a_run(recipe.settings)
        index = VECTORS.path(round).parent.resolve()
        own.library = Library(results.read(PASSAGES, 0), lambda _: Dense.load(index))
    return Subject(base, others.pop("solver", base_weights(base)), round, others, own)


def weights_of(role: str, round: int, base: BaseModel) -> Weights:
    """Finds a trained role's weights after that round."""
    return read_weights(WeightsFolder(role).path(round)) if round else base_weights(base)


@contextmanager
def policies(
    recipe: Recipe[Any],
    base: BaseModel,
    weights: Mapping[str, Weights],
    asked: Sequence[str],
    server: str | None = None,
    judge: Teacher | None = None,
) -> Iterator[dict[str, Policy]]:
    if server:
        served = _served(recipe, base, weights["solver"], server)
        roles = answering_roles(recipe)
        yield {r: replace(served, role=r, settings=recipe.settings_of(r)) for r in roles}
        return
    if own := apart(recipe, "solver"):
        from tasks.policies import load_frozen

        yield {"solver": load_frozen(recipe, base, "solver", own)}
        return
    from coevo_core.recipe.assembly import assemble_answering

    keep_freed_memory()
    beside = SideModels().with_judge(judge)
    with TemporaryDirectory() as scratch:
        yield assemble_answering(recipe, base, weights, Path(scratch), asked, beside)


def _served(recipe: Recipe[Any], base: BaseModel, weights: Weights, server: str) -> Policy:
    from coevo_core.sampling.server_sampler import ServerSampler

    if weights.kind != "base":
        raise InputError("--server takes a whole model; `coevo export` makes one of a checkpoint")
    settings = recipe.settings
    prompter = Prompter.of(base, settings.prompts)
    at_once = settings.compute.sample_batch or Allocation().sample_batch
    sampler = ServerSampler(server, base.name, prompter, at_once)
    return Policy("solver", settings.solver, weights.hash, sampler, prompter)
