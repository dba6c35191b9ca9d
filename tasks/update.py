"""Trains one role's weights on what a stage plays, and writes them with their two tables."""

from collections.abc import Callable, Mapping, Sequence

from coevo_core.config.training import Training
from coevo_core.hashing import derive_seed
from coevo_core.models.weights import follow_umask, write_card
from coevo_core.sampling.player import Player
from coevo_core.training import controls, team
from coevo_core.training.episodes import Episode
from coevo_core.training.journal import Journal
from tasks.files import MOMENTS, ROLLOUTS, STEPS, WEIGHTS
from tasks.stage import Job

Players = Mapping[str, Player]


def update(
    job: Job,
    role: str,
    play: Callable[[Players, int, int], list[Episode]],
    start: str | None = None,
    borrowing: Sequence[str] = (),
) -> bool:
    """`play` gets a batch's number and seed. True in the one process that writes the outputs."""
    from coevo_core.models.loading import save_trainee
    from coevo_core.models.sharding import whole_weights
    from coevo_core.training import fitting, grpo
    from coevo_core.training.influence import Moments
    from tasks.players import load_players

    recipe, control = job.recipe, job.settings.control
    settings = recipe.training(role)
    if role == "challenger":
        settings = controls.challenger_training(control, settings)
    players, cast = load_players(job, trained=role, start=start, borrowing=borrowing)

    def play_on_policy(batch: int) -> list[Episode]:
        players[role].sampler.sync()
        episodes = play(players, batch, seed := derive_seed(job.seed, batch))
        players[role].sampler.sleep()
        if role == "challenger":
            return episodes
        return controls.solver_episodes(
            control, episodes, recipe.read_answer, seed, recipe.rule(role)
        )

    journal = Journal(job.round, role, recipe.notes)
    trainer = grpo if isinstance(settings, Training) else fitting
    is_sharded = team.shards(job.settings.tuning)
    # Any number of processes can resume from shards, but a single one reads another layout.
    checkpoints = job.checkpoints / "sharded" if is_sharded else job.checkpoints
    optimiser = trainer.train(cast, settings, play_on_policy, journal, checkpoints, job.seed)
    whole = whole_weights(cast.trainee, "float32", keep=not team.rank()) if is_sharded else None
    moments = Moments.of(cast.trainee, optimiser) if MOMENTS in job.stage.outputs else None
    team.leave()
    if team.rank():
        return False
    folder = job.output(WEIGHTS[role])
    save_trainee(cast.trainee, folder, whole)
    follow_umask(folder)
    kind = job.settings.tuning.method
    origin = {"role": role, "round": job.round, "base": job.base.revision}
    write_card(folder, kind, cast.weights[role], **origin, **job.provenance)
    if moments:
        moments.save(job.output(MOMENTS))
    job.write(ROLLOUTS[role], journal.rollouts)
    job.write(STEPS[role], journal.steps)
    return True
