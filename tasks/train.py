"""The stages in which a challenger and a solver train in turns."""

from collections import Counter
from collections.abc import Sequence

from coevo_core.batching import shuffled_batches
from coevo_core.config.training import Training
from coevo_core.errors import InputError
from coevo_core.records import Decision
from coevo_core.training.rollouts import Rollout
from tasks.files import BASE_MODEL, COUNTS, CURRICULUM, POOL, ROLLOUTS, STEPS, VERDICTS, WEIGHTS
from tasks.stage import Job, Stage
from tasks.update import Policies, update

REMEDIES = {
    "below_band": "lower filter.low or vote.temperature",
    "above_band": "raise filter.high",
    "no_label": "raise solver.max_tokens or set prompts.style to examples",
    "too_many_abstentions": "raise solver.max_tokens or vote.max_abstentions",
    "truncated": "raise challenger.max_tokens",
    "too_short": "give challenger.examples, or lower generate.temperature",
    "no_question_tags": "set prompts.style to examples",
    "no_boxed_answer": "set prompts.style to examples",
    "copied_from_prompt": "raise generate.temperature",
    "unconfirmed": "lower vote.least",
    "ungrounded": "train the challenger for longer, or turn filter.grounded off",
    "duplicate": "raise generate.temperature",
    "held_out": "take held-out questions out of challenger.examples",
}


def train_challenger(job: Job) -> None:
    def play(policies: Policies, batch: int, seed: int) -> list[Rollout]:
        return job.recipe.challenger_episodes(policies["challenger"], policies["solver"], seed)

    if update(job, "challenger", play, start=job.recipe.challenger_starts_from()):
        job.write_counts()
        job.write(VERDICTS, job.recipe.notes.verdicts)


def train_solver(job: Job) -> None:
    settings: Training = job.settings.train_solver
    curriculum = job.recipe.notes.decisions = job.read(CURRICULUM)
    batches = shuffled_batches(
        _kept(curriculum, settings.prompts), settings.batches, settings.prompts, job.seed
    )

    def play(policies: Policies, batch: int, seed: int) -> list[Rollout]:
        return job.recipe.solver_episodes(policies["solver"], batches[batch], seed)

    update(job, "solver", play)


def _kept(curriculum: Sequence[Decision], needed: int) -> list[Decision]:
    kept = [decision for decision in curriculum if decision.kept]
    if len(kept) >= needed:
        return kept
    dropped = Counter(decision.reason for decision in curriculum if not decision.kept)
    raise InputError(
        "\n".join(
            [
                f"the filter kept {len(kept)} of {len(curriculum)} questions, and a batch needs "
                f"{needed}. Raise generate.questions or lower train_solver.prompts.",
                *(
                    f"  {count} {reason}: {REMEDIES.get(reason, 'see the curriculum table')}"
                    for reason, count in dropped.most_common()
                ),
            ]
        )
    )


def _episodes(settings: Training) -> int:
    return settings.batches * settings.rollouts_per_batch


_SHARED = (
    "recipe",
    "seed",
    "control",
    "tuning",
    "prompts",
    "solver",
    "reward",
    "anchors",
    "sandbox",
)

TRAIN_CHALLENGER = Stage(
    name="train_challenger",
    version=6,
    run=train_challenger,
    params=(
        *(*_SHARED, "challenger", "vote", "train_challenger"),
        *("judge", "embeddings", "memory", "coverage"),
    ),
    inputs=(
        BASE_MODEL,
        WEIGHTS["challenger"].previous,
        WEIGHTS["solver"].previous,
        POOL.previous,
        COUNTS.previous,
    ),
    outputs=(WEIGHTS["challenger"], ROLLOUTS["challenger"], STEPS["challenger"], COUNTS, VERDICTS),
    accelerator=True,
    samples=lambda recipe: (
        _episodes(recipe.settings.train_challenger) * (1 + recipe.settings.vote.samples)
    ),
)

TRAIN_SOLVER = Stage(
    name="train_solver",
    version=6,
    run=train_solver,
    params=(*_SHARED, "train_solver", "refill"),
    inputs=(BASE_MODEL, WEIGHTS["solver"].previous, CURRICULUM, POOL.previous),
    outputs=(WEIGHTS["solver"], ROLLOUTS["solver"], STEPS["solver"]),
    accelerator=True,
    samples=lambda recipe: _episodes(recipe.settings.train_solver),
)
