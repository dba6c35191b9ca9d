"""The stages of a recipe that writes, solves, judges and trains in one go."""

from dataclasses import replace
from functools import cache
from typing import Any

from coevo_core.data.held_out import kept_from_training, leaking
from coevo_core.errors import InputError
from coevo_core.hashing import derive_seed
from coevo_core.play.scene import Scene
from coevo_core.progress import log
from coevo_core.sampling.policy import Policy
from coevo_core.training.rollouts import Rollout
from tasks import files
from tasks.files import BASE_MODEL, COUNTS, HELD_OUT, POOL, ROLLOUTS, STEPS, WEIGHTS
from tasks.stage import Job, Stage
from tasks.update import Policies, update


def train(job: Job) -> None:
    recipe, notes = job.recipe, job.recipe.notes
    keep_held_out_apart(job)

    @cache
    def teacher() -> dict[str, Policy]:
        from tasks.policies import load_frozen

        own = getattr(job.settings, "teacher", None)
        return {"teacher": load_frozen(recipe, job.base, "teacher", own)} if own else {}

    def play(policies: Policies, batch: int, seed: int) -> list[Rollout]:
        return recipe.play(Scene(recipe, {**policies, **teacher()}, seed, batch=batch))

    if update(job, "solver", play, borrowing=[r for r in recipe.roles if r not in recipe.trained]):
        job.write(files.QUESTIONS, notes.questions)
        job.write(files.ATTEMPTS, notes.attempts)
        job.write(files.VOTES, notes.votes)
        job.write(files.CURRICULUM, notes.decisions)
        job.write(files.VERDICTS, notes.verdicts)
        job.write_pool()
        job.write_counts()


def distil(job: Job) -> None:
    def play(policies: Policies, batch: int, seed: int) -> list[Rollout]:
        return job.recipe.lessons(policies["challenger"], job.read(POOL))

    update(job, "challenger", play)


def challenge(job: Job) -> None:
    keep_held_out_apart(job)

    @cache
    def influence() -> Any:
        from tasks.policies import load_influence

        seed = derive_seed(job.settings.seed, job.round, PRACTISE.name)
        return load_influence(job, seed) if job.recipe.reads_gradients else None

    def play(policies: Policies, batch: int, seed: int) -> list[Rollout]:
        scene = Scene(job.recipe, policies, seed, "challenger", batch, influence())
        return job.recipe.challenge(scene)

    if update(job, "challenger", play):
        job.write(files.CHALLENGER_VERDICTS, job.recipe.notes.verdicts)


def keep_held_out_apart(job: Job) -> None:
    """Keeps copies of the held-out questions out of what the recipe writes, draws and searches."""
    recipe, rows = job.recipe, job.read(HELD_OUT)
    recipe.notes.held_out = list(kept_from_training(rows))
    if not job.paths(files.PASSAGES):
        return
    if leaks := leaking((passage.text for passage in recipe.library.trained), rows):
        recipe.library.withhold(leaks)
        log.warning(f"{len(leaks):,} passages hold a held-out question, and are left out")
    if not recipe.library.trained:
        raise InputError(
            "corpus.path: every passage that would train holds a held-out question. To train on a "
            "set and score it too, list it in eval.seen alone."
        )


_SHARED = ("recipe", "seed", "control", "tuning", "prompts", "challenger", "solver", "reward")
_PLAYED = (files.QUESTIONS, files.ATTEMPTS, files.VOTES, files.CURRICULUM, files.VERDICTS)

TRAIN = Stage(
    name="train",
    version=6,
    run=train,
    params=(
        *(*_SHARED, "planner", "judge", "teacher", "embeddings"),
        *("vote", "filter", "practice", "sandbox", "train_solver"),
    ),
    inputs=(
        *(BASE_MODEL, WEIGHTS["solver"].previous, HELD_OUT),
        *(POOL.previous, COUNTS.previous, files.PASSAGES, files.INDEX),
    ),
    outputs=(WEIGHTS["solver"], ROLLOUTS["solver"], STEPS["solver"], *_PLAYED, POOL, COUNTS),
    accelerator=True,
    samples=lambda recipe: recipe.replies_per_round,
)

DISTIL = Stage(
    name="distil",
    version=3,
    run=distil,
    params=(*_SHARED, "train_challenger"),
    inputs=(BASE_MODEL, WEIGHTS["challenger"].previous, POOL),
    outputs=(WEIGHTS["challenger"], ROLLOUTS["challenger"], STEPS["challenger"]),
    accelerator=True,
)

CHALLENGE = Stage(
    name="challenge",
    version=3,
    run=challenge,
    params=(*_SHARED, "judge", "vote", "sandbox", "train_challenger", "train_solver"),
    inputs=(
        *(BASE_MODEL, *(weights.previous for weights in WEIGHTS.values()), files.MOMENTS.previous),
        *(POOL.previous, COUNTS.previous, files.PASSAGES, files.INDEX, HELD_OUT),
    ),
    outputs=(*DISTIL.outputs, files.CHALLENGER_VERDICTS),
    accelerator=True,
    samples=TRAIN.samples,
)

PRACTISE = replace(
    TRAIN,
    name="practise",
    version=3,
    params=(*CHALLENGE.params, "filter"),
    inputs=(*TRAIN.inputs, WEIGHTS["challenger"]),
    outputs=(*TRAIN.outputs, files.MOMENTS),
)
