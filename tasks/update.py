"""The stage of an update: it trains one role's weights on the batches that its phase plays."""

from collections.abc import Collection, Sequence
from typing import Any

from coevo_core.config.training import Training
from coevo_core.errors import InputError
from coevo_core.hashing import derive_seed
from coevo_core.models.weights import follow_umask, write_card
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.phases import Update, with_decoding
from coevo_core.recipe.remedies import remedies
from coevo_core.recipe.run import Run
from coevo_core.recipe.supervised import labelled_rollouts
from coevo_core.records import Decision
from coevo_core.training import controls, team
from coevo_core.training.rollouts import Rollout
from coevo_core.training.training_log import TrainingLog
from tasks.encoder import train_encoder
from tasks.files import (
    CURRICULUM,
    ENCODER,
    LABELLED,
    MOMENTS,
    QUESTIONS,
    ROLLOUTS,
    STEPS,
    WeightsFolder,
    of,
)
from tasks.stage import Job
from tasks.tables import require_recorded, state_rows
from tasks.wiring import Wiring


def run(wiring: Wiring, phase: Update, job: Job) -> None:
    recipe, role, recorded = job.recipe, phase.role, wiring.recorded(phase)
    if CURRICULUM in job.stage.inputs:
        _require_kept(recipe.tables.curriculum, phase.shape(recipe)[0] if phase.full_batches else 1)
    label = "q" if QUESTIONS in job.stage.outputs else f"{role}-"
    train = train_encoder if role == ENCODER.name else _train
    if log := train(job, phase, label, recorded):
        job.write(of(role, ROLLOUTS), log.rollouts)
        job.write(of(role, STEPS), log.steps)
        for name, table in recorded.items():
            job.write(table, recipe.tables.ledger.rows(name))
        for table, rows in zip(kept := wiring.kept(phase), state_rows(job, kept), strict=True):
            job.write(table, rows)


def samples(phase: Update, recipe: Recipe[Any]) -> int:
    (items, episodes), settings = phase.shape(recipe), recipe.training(phase.role)
    batches = settings.batches if isinstance(settings, Training) else 1
    labelled = recipe.settings.labelled
    mixed = labelled.share * (phase.role == "solver" and labelled.source is not None)
    return round(batches * items * episodes * (phase.replies(recipe.settings) + mixed))


def _train(job: Job, phase: Update, label: str, recorded: Collection[str]) -> TrainingLog | None:
    """Saves the new weights. Only the one process that writes the outputs gets the log."""
    from coevo_core.models.loading import save_trainee
    from coevo_core.models.sharding import whole_weights
    from coevo_core.training import fitting, grpo
    from coevo_core.training.influence import Moments
    from tasks.policies import load_influence, load_policies, load_trials

    recipe, role, control = job.recipe, phase.role, job.settings.control
    settings = recipe.training(role)
    if role == "challenger":
        settings = controls.challenger_training(control, settings)
    policies, models = load_policies(job, trained=role)
    roles, sampler = with_decoding(policies, settings.decoding), policies[role].sampler
    influence = load_influence(job, role) if MOMENTS.previous in job.stage.inputs else None
    assert models
    trials = load_trials(job, models) if "trials" in recipe.needs and role != "solver" else None

    def play(batch: int) -> list[Rollout]:
        sampler.sync()
        seed = derive_seed(job.seed, batch)
        rollouts = phase.play(Run(recipe, roles, batch, label, influence, trials), seed)
        if LABELLED in job.stage.inputs:
            own_seed = derive_seed(seed, LABELLED.view)
            rollouts += labelled_rollouts(Run(recipe, roles, batch), rollouts, own_seed)
        sampler.sleep()
        require_recorded(job, recorded)
        if role == "challenger":
            return rollouts
        rule = phase.advantage_rule(recipe)
        return controls.solver_rollouts(control, rollouts, recipe.task.read, seed, rule, role)

    log = TrainingLog(job.round, role, recipe.tables.ledger)
    trainer = grpo if isinstance(settings, Training) else fitting
    is_sharded = team.shards(job.settings.tuning)
    # Any number of processes can resume from shards, but a single one reads another layout.
    checkpoints = job.checkpoints / "sharded" if is_sharded else job.checkpoints
    optimiser = trainer.train(models, settings, play, log, checkpoints, job.seed)
    whole = whole_weights(models.trainee, "float32", keep=not team.rank()) if is_sharded else None
    moments = Moments.of(models.trainee, optimiser) if MOMENTS in job.stage.outputs else None
    team.leave()
    if team.rank():
        return None
    save_trainee(models.trainee, folder := job.output(WeightsFolder(role)), whole)
    follow_umask(folder)
    origin = {"role": role, "round": job.round, "base": job.base.revision}
    write_card(folder, job.settings.tuning.method, models.weights[role], **origin, **job.provenance)
    if moments:
        moments.save(job.output(MOMENTS))
    return log


def _require_kept(curriculum: Sequence[Decision], needed: int) -> None:
    if (kept := sum(decision.kept for decision in curriculum)) >= needed:
        return
    or_lower = " or lower train_solver.prompts" * (needed > 1)
    lead = (
        f"the filter kept {kept} of {len(curriculum)} questions, and a batch needs {needed}. "
        f"Raise generate.questions{or_lower}."
    )
    raise InputError("\n  ".join([lead, *remedies(curriculum)]))
