"""The stages of a recipe that writes, solves, judges and trains in one go."""

from dataclasses import replace
from functools import cache

from coevo_core.datasets.held_out import kept_from_training
from coevo_core.recipes.scene import Scene
from coevo_core.sampling.player import Player
from coevo_core.training.episodes import Episode
from tasks import files
from tasks.files import BASE_MODEL, COUNTS, HELD_OUT, POOL, ROLLOUTS, STEPS, WEIGHTS
from tasks.stage import Job, Stage
from tasks.update import Players, update


def train(job: Job) -> None:
    recipe, notes = job.recipe, job.recipe.notes
    notes.held_out = list(kept_from_training(job.stream(HELD_OUT)))

    @cache
    def teacher() -> dict[str, Player]:
        from tasks.players import load_teacher

        return {"teacher": load_teacher(job)} if hasattr(job.settings, "teacher") else {}

    def play(players: Players, batch: int, seed: int) -> list[Episode]:
        return recipe.play(Scene(recipe, {**players, **teacher()}, seed))

    if update(job, "solver", play, borrowing=[r for r in recipe.roles if r not in recipe.trained]):
        job.write(files.QUESTIONS, notes.questions)
        job.write(files.ATTEMPTS, notes.attempts)
        job.write(files.VOTES, notes.votes)
        job.write(files.CURRICULUM, notes.decisions)
        job.write(files.VERDICTS, notes.verdicts)
        job.write_pool()
        job.write_counts()


def distil(job: Job) -> None:
    def play(players: Players, batch: int, seed: int) -> list[Episode]:
        return job.recipe.lessons(players["challenger"], job.read(POOL))

    update(job, "challenger", play)


def train_tester(job: Job) -> None:
    def play(players: Players, batch: int, seed: int) -> list[Episode]:
        return job.recipe.attack(Scene(job.recipe, players, seed, trained="challenger"))

    update(job, "challenger", play)


_SHARED = ("recipe", "seed", "control", "tuning", "prompts", "challenger", "solver", "reward")
_PLAYED = (files.QUESTIONS, files.ATTEMPTS, files.VOTES, files.CURRICULUM, files.VERDICTS)

TRAIN = Stage(
    name="train",
    version=4,
    run=train,
    params=(
        *(*_SHARED, "planner", "judge", "teacher", "embeddings"),
        *("vote", "filter", "practice", "sandbox", "train_solver"),
    ),
    inputs=(BASE_MODEL, WEIGHTS["solver"].previous, HELD_OUT, POOL.previous, COUNTS.previous),
    outputs=(WEIGHTS["solver"], ROLLOUTS["solver"], STEPS["solver"], *_PLAYED, POOL, COUNTS),
    accelerator=True,
    samples=lambda recipe: recipe.replies_per_round,
)

DISTIL = Stage(
    name="distil",
    version=2,
    run=distil,
    params=(*_SHARED, "train_challenger"),
    inputs=(BASE_MODEL, WEIGHTS["challenger"].previous, POOL),
    outputs=(WEIGHTS["challenger"], ROLLOUTS["challenger"], STEPS["challenger"]),
    accelerator=True,
)

TRAIN_TESTER = replace(
    DISTIL,
    name="train_tester",
    version=1,
    run=train_tester,
    params=(*_SHARED, "sandbox", "train_challenger", "train_solver"),
    inputs=(BASE_MODEL, *(w.previous for w in WEIGHTS.values()), POOL.previous, COUNTS.previous),
    samples=TRAIN.samples,
)

TRAIN_CODER = replace(
    TRAIN,
    name="train_coder",
    version=1,
    params=TRAIN_TESTER.params,
    inputs=(*TRAIN.inputs, WEIGHTS["challenger"]),
)
