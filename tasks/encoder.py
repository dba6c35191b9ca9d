"""Trains the encoder, in the stage of its update."""

from collections.abc import Collection

from coevo_core.corpus.indexes import Dense
from coevo_core.models.pins import pinned
from coevo_core.models.weights import follow_umask, full_weights, write_card
from coevo_core.recipe.phases import Update, with_decoding
from coevo_core.recipe.run import Run
from coevo_core.training import controls
from coevo_core.training.training_log import TrainingLog
from tasks.files import ENCODER
from tasks.on_demand import policies_on_demand
from tasks.stage import Job
from tasks.tables import index_of, require_recorded


def train_encoder(job: Job, phase: Update, label: str, recorded: Collection[str]) -> TrainingLog:
    """Saves the new encoder, and its vectors of the passages."""
    from coevo_core.models.hardware import choose_device
    from coevo_core.training import contrast

    recipe, role, index = job.recipe, phase.role, index_of(job)
    assert index
    settings, library = recipe.training(role), recipe.tables.library
    roles = with_decoding(policies_on_demand(job)(), settings.decoding)
    pairs = phase.play(Run(recipe, roles, label=label), job.seed)
    require_recorded(job, recorded)
    for policy in roles.values():
        policy.sampler.sleep()
    control, rule = job.settings.control, phase.advantage_rule(recipe)
    pairs = controls.solver_rollouts(control, pairs, recipe.task.read, job.seed, rule, role)
    log = TrainingLog(job.round, role, recipe.tables.ledger)
    encoder = Dense.load(index, choose_device(job.settings.compute.device)).encoder
    texts = {passage.passage_id: passage.text for passage in library.passages}
    scratch, precision = job.scratch / "steps", job.base.precision
    contrast.train(encoder, settings, pairs, texts, log, scratch, job.seed, precision)
    folder = job.output(ENCODER)
    Dense.by(encoder, [*texts.values()]).save(folder.parent)
    follow_umask(folder)
    base = pinned("embeddings.model", job.settings.embeddings.model)
    origin = {"role": role, "round": job.round, "base": base.revision, "base_model": base.name}
    write_card(folder, "full", full_weights(index / role), **origin, **job.provenance)
    return log
