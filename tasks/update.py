"""Trains one role's weights on what a stage plays, and writes them with their two tables."""

from collections.abc import Callable, Mapping, Sequence

from coevo_core.config.training import Training
from coevo_core.hashing import derive_seed
from coevo_core.models.weights import follow_umask, write_card
from coevo_core.sampling.policy import Policy
from coevo_core.training import controls, team
from coevo_core.training.rollouts import Rollout
from coevo_core.training.training_log import TrainingLog
from tasks.files import MOMENTS, ROLLOUTS, STEPS, WEIGHTS
from tasks.stage import Job

Policies = Mapping[str, Policy]


def update(
    job: Job,
    role: str,
    play: Callable[[Policies, int, int], list[Rollout]],
    start: str | None = None,
    borrowing: Sequence[str] = (),
) -> bool:
    """`play` gets a batch's number and seed. True in the one process that writes the outputs."""
    from coevo_core.models.loading import save_trainee
    from coevo_core.models.sharding import whole_weights
    from coevo_core.training import fitting, grpo
    from coevo_core.training.influence import Moments
    from tasks.policies import load_policies

    recipe, control = job.recipe, job.settings.control
    settings = recipe.training(role)
    if role == "challenger":
        settings = controls.challenger_training(control, settings)
    policies, models = load_policies(job, trained=role, start=start, borrowing=borrowing)

    def play_on_policy(batch: int) -> list[Rollout]:
        policies[role].sampler.sync()
        episodes = play(policies, batch, seed := derive_seed(job.seed, batch))
        policies[role].sampler.sleep()
        if role == "challenger":
            return episodes
        return controls.solver_episodes(
            control, episodes, recipe.read_answer, seed, recipe.rule(role)
        )

    journal = TrainingLog(job.round, role, recipe.notes)
    trainer = grpo if isinstance(settings, Training) else fitting
    is_sharded = team.shards(job.settings.tuning)
    # Any number of processes can resume from shards, but a single one reads another layout.
    checkpoints = job.checkpoints / "sharded" if is_sharded else job.checkpoints
    optimiser = trainer.train(models, settings, play_on_policy, journal, checkpoints, job.seed)
    whole = whole_weights(models.trainee, "float32", keep=not team.rank()) if is_sharded else None
    moments = Moments.of(models.trainee, optimiser) if MOMENTS in job.stage.outputs else None
    team.leave()
    if team.rank():
        return False
    folder = job.output(WEIGHTS[role])
    save_trainee(models.trainee, folder, whole)
    follow_umask(folder)
    kind = job.settings.tuning.method
    origin = {"role": role, "round": job.round, "base": job.base.revision}
    write_card(folder, kind, models.weights[role], **origin, **job.provenance)
    if moments:
        moments.save(job.output(MOMENTS))
    job.write(ROLLOUTS[role], journal.rollouts)
    job.write(STEPS[role], journal.steps)
    return True
