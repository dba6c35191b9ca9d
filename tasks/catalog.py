"""The stages of a recipe: those that set a run up, one for each phase, and those that score."""

from dataclasses import replace
from functools import partial
from typing import Any

from coevo_core.errors import InputError
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.phases import Map, Merge, Phase, Update
from coevo_core.recipe.traits import (
    answering_roles,
    has_corpus,
    has_images,
    has_pool,
    in_round,
    roles_among,
    takes_given_task,
)
from tasks import files, mapping, merge, update
from tasks.corpus import EMBED_CORPUS, LOAD_CORPUS
from tasks.evaluate import EVALUATE, OF_BASE
from tasks.files import BASE_MODEL, ENCODER, HELD_OUT, MOMENTS, File, WeightsFolder
from tasks.load_data import LOAD_DATA, LOAD_LABELLED, START_POOL
from tasks.parquet import schema_of
from tasks.pin_model import PIN_MODEL
from tasks.stage import Stage
from tasks.watch import WATCH, watching
from tasks.wiring import ALWAYS, Wiring

VERSION = 9  # of every phase's stage
_SETUP = (LOAD_CORPUS, LOAD_DATA, PIN_MODEL, EMBED_CORPUS, START_POOL, LOAD_LABELLED)
_RESERVED = {stage.name for stage in (*_SETUP, EVALUATE)} | {WATCH, "check", "check_data", "track"}


def stages_of(recipe: Recipe[Any], round: int) -> list[Stage]:
    """Returns a round's stages, each with only the settings and the files that the recipe has."""
    wiring = Wiring(recipe)
    _check_tables(wiring)
    unwanted = {
        LOAD_CORPUS: not has_corpus(recipe),
        EMBED_CORPUS: not (has_corpus(recipe) and recipe.settings.retrieval.method == "dense"),
        START_POOL: not has_pool(recipe),
        LOAD_LABELLED: not recipe.settings.labelled.source,
    }
    setup = [stage for stage in _SETUP if not unwanted.get(stage)]
    phases = [_stage_of(wiring, phase, round) for phase in wiring.phases]
    evaluation = _evaluation(wiring)
    first = (*setup, replace(evaluation, outputs=(*evaluation.outputs, *OF_BASE)))
    later = (*phases, evaluation, watching(phases, round == recipe.settings.inherited_rounds))
    if has_images(recipe):
        first, later = ((*map(_with_images, own),) for own in (first, later))
    made = {file.name for stage in (*first, *later) for file in stage.outputs}
    stages = later if round else first
    return [_fitted(recipe, stage, made | {files.CHECKED.name}) for stage in stages]


def _stage_of(wiring: Wiring, phase: Phase, round: int) -> Stage:
    recipe, names = wiring.recipe, phase.names(wiring.recipe)
    roles = phase.of if isinstance(phase, Merge) else roles_among(recipe, names)
    weights = wiring.weights(roles, phase)
    if isinstance(phase, Update) and phase.starts_from:
        (weights[phase.role],) = wiring.weights([phase.starts_from], phase).values()
    inputs: list[File] = [BASE_MODEL] * bool(roles) + [*filter(None, weights.values())]
    inputs += [*wiring.tables(names, phase), HELD_OUT, *wiring.library(phase)]
    outputs: list[File] = [WeightsFolder(phase.role)] if isinstance(phase, Update | Merge) else []
    outputs += [*wiring.made(phase), *wiring.kept(phase)]
    if isinstance(phase, Update) and "gradients" in recipe.needs:
        inputs += [MOMENTS.previous] * (phase.role != "solver")
        outputs += [MOMENTS] * (phase.role == "solver")
    if ENCODER in outputs:
        names, outputs = [*names, "embeddings"], [*outputs, files.VECTORS]
        inputs += [BASE_MODEL]  # for its precision
    if isinstance(phase, Update) and phase.role == "solver":
        names, inputs = [*names, "labelled.share"], [*inputs, files.LABELLED]
    params, reads = wiring.sections([*ALWAYS, *names]), tuple(dict.fromkeys(inputs))
    stage = partial(Stage, phase.name, VERSION, params=params, inputs=reads, outputs=tuple(outputs))
    if isinstance(phase, Merge):
        return stage(partial(merge.run, phase), weights=weights)
    stage = partial(stage, accelerator=bool(roles) or ENCODER in outputs, weights=weights)
    stage = partial(stage, roles=tuple(roles))
    if isinstance(phase, Update):
        return stage(
            partial(update.run, wiring, phase),
            samples=lambda own: update.samples(phase, in_round(own, round)),
        )
    assert isinstance(phase, Map)
    samples, shards = (
        partial(mapping.samples, wiring, phase),
        partial(mapping.shards, wiring, phase),
    )
    return stage(partial(mapping.run, wiring, phase), samples=samples, shards=shards)


def _evaluation(wiring: Wiring) -> Stage:
    recipe, uses = wiring.recipe, wiring.recipe.answer_uses
    weights = wiring.weights(answering_roles(recipe), None)
    state = [table for table in wiring.tables((), None) if table.view in recipe.state]
    is_searching = recipe.settings.eval.context == "search" or recipe.ways()
    searches = wiring.library(None) if is_searching else ()
    state += [files.GIVEN] * takes_given_task(recipe)
    return replace(
        EVALUATE,
        params=wiring.sections([*EVALUATE.params, *uses], training=False),
        inputs=(BASE_MODEL, *filter(None, weights.values()), *state, *searches, *EVALUATE.inputs),
        roles=tuple(answering_roles(recipe)),
        weights=weights,
    )


def _with_images(stage: Stage) -> Stage:
    """Images are saved with their table. Any model may be shown those that train."""
    seen: list[files.Table[Any]] = [files.GIVEN, files.LABELLED] * (BASE_MODEL in stage.inputs)
    seen = [HELD_OUT] if files.EVALS in stage.outputs else seen
    saved = (folder for table, folder in files.IMAGES.items() if table in stage.outputs)
    inputs = (*stage.inputs, *map(files.IMAGES.__getitem__, seen))
    return replace(stage, inputs=inputs, outputs=(*stage.outputs, *saved))


def _fitted(recipe: Recipe[Any], stage: Stage, made: set[str]) -> Stage:
    sections, named = type(recipe.settings).model_fields, recipe.settings.task
    own = [recipe.task.section] if named and "task" in stage.params else []
    keys = dict.fromkeys([*stage.params, *own])
    return replace(
        stage,
        params=tuple(key for key in keys if key.partition(".")[0] in sections),
        inputs=tuple(file for file in stage.inputs if file.name in made),
        absent=tuple(file for file in stage.inputs if file.name not in made),
    )


def _check_tables(wiring: Wiring) -> None:
    own = [phase.name for phase in wiring.phases if isinstance(phase, Map) and not phase.table]
    tables = {"audits", *dir(wiring.recipe.tables), *(table.view for table in files.TABLES)}
    records = (phase.record for phase in wiring.phases if isinstance(phase, Map) and phase.record)
    for record in (*wiring.recipe.state.values(), *records):
        schema_of(record)  # it refuses a type that Parquet would refuse only after the work
    taken = [phase.name for phase in wiring.phases if phase.name in _RESERVED]
    taken += [name for name in (*wiring.recipe.state, *own) if name in tables]
    if taken:
        raise InputError(f"coevo has a stage or a table called '{taken[0]}'; rename the recipe's")
