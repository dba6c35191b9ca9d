"""Checks the model and the data that the settings name, before anything is saved or loaded."""

import json
import os
from pathlib import Path
from typing import Any

from coevo_core.config.roles import Teacher
from coevo_core.config.schema import MODEL_KEYS, Model, Prompts
from coevo_core.config.sets import ALMANAC, BENCHMARKS, CLOZE, SUITES
from coevo_core.corpus.passages import check_corpus
from coevo_core.data.given import given_items
from coevo_core.data.held_out import reader_of
from coevo_core.data.image_items import SCENES
from coevo_core.errors import InputError
from coevo_core.extras import require_extra
from coevo_core.models.checks import check_model
from coevo_core.models.source import BaseModel, ModelNotFound, find_config, unpinned
from coevo_core.models.weights import CARD, base_weights
from coevo_core.progress import log
from coevo_core.prompting import Prompter
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.frozen_models import local_models, servers_of
from coevo_core.recipe.in_memory import in_memory
from coevo_core.recipe.lengths import QUESTION, check_prompts, role_prompts
from coevo_core.recipe.presets import SIZES
from coevo_core.recipe.traits import (
    apart,
    given_needs,
    given_of,
    has_corpus,
    has_images,
    has_pool,
    loader_of,
    other_models,
    takes_given_task,
    trained_roles,
)
from coevo_core.records import CODE, INSTRUCTIONS, PoolEntry
from coevo_core.sampling.server_keys import check_keys
from coevo_core.sandbox.runner import Sandbox
from tasks.files import WeightsFolder


def check(recipe: Recipe[Any], pinned: BaseModel | None = None) -> Prompter:
    """Checks the prompts against the settings' model, or the pinned one if there is one."""
    if "embeddings.model" in other_models(recipe):
        require_extra("embeddings", "embeddings.model")
    if recipe.task.kind == INSTRUCTIONS:
        require_extra("instructions", recipe.settings.recipe)
    if recipe.extra:
        require_extra(recipe.extra, recipe.settings.recipe)
    model = recipe.settings.model
    check_model(base := pinned or unpinned(model, model.precision), recipe.settings.tuning)
    prompter = Prompter.of(base, recipe.settings.prompts)
    check_prompts(recipe, prompter)
    if has_images(recipe) and not (prompter.image_tokens or apart(recipe, "solver")):
        raise InputError(
            f"model.name: coevo cannot show an image to '{model.name}'. Name a model of SmolVLM's "
            f"kind, such as {recipe.task.model}."
        )
    if (
        prompter.image_tokens
        and recipe.settings.tuning.method == "full"
        and recipe.settings.compute.processes > 1
    ):
        raise InputError("a model that sees cannot be sharded; set tuning.method to lora")
    for key, other in () if pinned else local_models(recipe).items():
        find_config(other, None, key)
    if "teacher_scores" in recipe.needs:
        _check_teacher(recipe.settings.teacher, prompter)
    return prompter


def _check_teacher(teacher: Teacher, solver: Prompter) -> None:
    if not teacher.model:
        raise InputError("teacher.model: name the model to learn from")
    theirs = Prompter.of(unpinned(Model(name=teacher.model), "auto"), Prompts())
    # A tuned model often has a few more tokens than its base.
    if not solver.tokenizer.get_vocab().items() <= theirs.tokenizer.get_vocab().items():
        raise InputError(
            f"teacher.model: '{teacher.model}' has other tokens than the solver, so it cannot "
            "score the solver's replies. Choose a larger model of the same family."
        )


def check_if_reachable(recipe: Recipe[Any], home: Path | None = None) -> None:
    """A preset's model is known to exist, so one can plan for it on a machine that is offline."""
    check_data(recipe, home)
    try:
        check(recipe)
    except ModelNotFound as error:
        presets = (*SIZES.values(), *recipe.presets.values(), recipe.schema().model_dump())
        known = {one.get(section, {}).get(key) for one in presets for section, key in MODEL_KEYS}
        if not {recipe.settings.model.name, *local_models(recipe).values()} <= known:
            raise
        log.warning(str(error))


def check_data(recipe: Recipe[Any], home: Path | None = None) -> None:
    """Checks the data, and the sandbox if it is needed. The first stage fetches benchmarks."""
    recipe.task.validate()
    if "trial_calls" in recipe.needs and not recipe.settings.toolset.allow:
        raise InputError(
            f"{recipe.settings.recipe} learns by calling your tools. Give an MCP configuration as "
            "--data, and name each tool that is safe to call with --allow."
        )
    check_keys(servers_of(recipe).values())
    if has_corpus(recipe):
        if (path := recipe.settings.corpus.path) != ALMANAC:
            _check_trackable("corpus.path", path, home or Path.cwd())
        check_corpus(recipe.settings.corpus)
    if has_images(recipe) and has_pool(recipe):
        _check_images(recipe, home or Path.cwd())
    if (labelled := recipe.settings.labelled).source not in (None, *BENCHMARKS):
        given_items(labelled, given_needs(recipe)._replace(answers=True), True, "labelled")
    if needs_sandbox(recipe):
        with Sandbox(recipe.settings.sandbox):
            pass


def _check_images(recipe: Recipe[Any], workspace: Path) -> None:
    name, source = recipe.settings.recipe, given_of(recipe).source or ""
    if Path(source).is_dir():
        _check_trackable("given.source", source, workspace)
        if "images" not in recipe.needs:
            raise InputError(
                f"{name} writes no questions on images, so it needs a file with the columns image "
                "and question. For a folder, leave out --recipe."
            )
    items = given_items(given_of(recipe), given_needs(recipe), quiet=True)
    if "scenes" in recipe.needs and (bare := sum(not item.solution for item in items)):
        raise InputError(
            f"{name} needs the geometry of every image, in {SCENES} in their folder, and {bare:,} "
            f"of the {len(items):,} in {source} have none. See docs/images.md."
        )


def _check_trackable(key: str, folder: str, workspace: Path) -> None:
    """DVC hashes every file in it, and fails or hangs at one that it cannot open."""
    if workspace.is_relative_to(os.path.realpath(folder)):
        raise InputError(f"{key}: {folder} holds the workspace; keep the two apart")
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    if shut := sorted(str(one) for one in files if not (os.access(one, os.R_OK) and one.is_file())):
        raise InputError(
            f"{key}: DVC cannot track {', '.join(shut[:5])}. Move or mend each broken link, "
            f"pipe or file that you may not read; there are {len(shut):,}."
        )


def held_out_kinds(recipe: Recipe[Any]) -> set[str]:
    """It reads the sets to tell, and so refuses a bad one. Benchmarks are left out."""
    settings = recipe.settings.eval
    return {
        reader_of(source, settings, loader_of(recipe))(source, settings.names, quiet=True)[0].kind
        for source in settings.sources
        if source not in (*BENCHMARKS, *SUITES, CLOZE)
    }


def needs_sandbox(recipe: Recipe[Any]) -> bool:
    kinds = held_out_kinds(recipe)
    if has_pool(recipe) and given_of(recipe).source not in BENCHMARKS:
        kinds |= {
            item.kind for item in given_items(given_of(recipe), given_needs(recipe), quiet=True)
        }
    return "sandbox" in recipe.needs or CODE in kinds


def check_weights(name: str) -> None:
    """A model's folder needs its weights for a run, though not for a plan."""
    folder = Path(name)
    if folder.is_dir() and not any((*folder.glob("*.safetensors"), *folder.glob("*.bin"))):
        raise InputError(f"model.name: the folder '{name}' has no weights")


def inherited_card(recipe: Recipe[Any]) -> list[Path]:
    """Lists the card that tells how any inherited rounds began."""
    roles = trained_roles(recipe)
    first = ["solver"] if "solver" in roles else roles[:1]
    return [
        WeightsFolder(role).path(1) / CARD for role in first if recipe.settings.inherited_rounds
    ]


def check_inherited(recipe: Recipe[Any], base: BaseModel) -> None:
    """An edit of params.yaml must not put inherited weights on another model."""
    for path in inherited_card(recipe):
        card, method = json.loads(path.read_text()), recipe.settings.tuning.method
        if (card["parent"], card["kind"]) != (base_weights(base).hash, method):
            raise InputError(
                "the inherited rounds have another model or tuning.method; "
                "change it back, or set inherited_rounds to 0 to start afresh"
            )


def rendered_prompts(recipe: Recipe[Any]) -> list[dict[str, Any]]:
    """Lists what each role reads, the form of its reply, and what ends that."""
    if takes_given_task(recipe) and given_of(recipe).source not in BENCHMARKS:
        first = given_items(given_of(recipe), given_needs(recipe), quiet=True)[:1]
        recipe = in_memory(recipe, pool=[PoolEntry(0, "", "", kind=item.kind) for item in first])
    prompter = check(recipe)
    ends = [prompter.decode([token]) for token in sorted(prompter.end_tokens)]
    return [
        {
            "role": role,
            "prompt": prompter.render(prompt),
            "reply": "".join(f"{blank.lead}..." for blank in prompt.form),
            "stop": [*getattr(recipe.settings, role).stop, *prompter.stop, *ends],
        }
        for role, prompt in role_prompts(recipe, QUESTION).items()
    ]
