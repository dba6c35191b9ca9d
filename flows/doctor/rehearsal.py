"""Runs one update of a role, as large as a run's can get, in a process of its own."""

import json
import random
import sys
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean
from typing import Any

from coevo_core.data.word_problems import word_problems
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import base_weights
from coevo_core.recipe.assembly import assemble
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.lengths import prompt_of
from coevo_core.recipes.catalog import configure
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import Decoding
from coevo_core.sampling.reply import Reply
from coevo_core.training.grpo import PROBED_ROLLOUTS, RolloutTrainer
from coevo_core.training.rollouts import Reward, Rollout, group_relative
from coevo_core.training.training_log import TrainingLog
from flows.process.environment import keep_freed_memory
from flows.process.watched import OUTCOME

# Large enough that a sampler with stale weights cannot hide in the rounding.
LEARNING_RATES = {"lora": 1e-3, "full": 1e-4}


def rehearse(recipe: Recipe[Any], base: BaseModel, role: str) -> dict[str, float]:
    weights = dict.fromkeys((role, "solver"), base_weights(base))
    policies, models = assemble(recipe, base, weights, Path(), trained=role)
    policy, settings = policies[role], recipe.training(role)
    size = settings.rollouts_per_update // settings.samples
    rate = LEARNING_RATES[recipe.settings.tuning.method]
    shape = {"batches": 1, "prompts": size, "epochs": 1, "learning_rate": rate}
    items = islice(cycle(word_problems("validation")), size)
    prompts = [prompt_of(recipe, role, item.question) for item in items]

    def play(groups: int, samples: int) -> list[Rollout]:
        policy.sampler.sync()
        replies = policy.sample(prompts[:groups], samples, Decoding(settings.temperature), seed=0)
        policy.sampler.sleep()
        return group_relative(replies, [Reward(n) for n in range(groups * samples)])

    def gap(episodes: list[Rollout]) -> float:
        return fmean(abs(token) for row in trainer.sampler_gaps(episodes) for token in row)

    started = time.monotonic()
    episodes = play(size, settings.samples)
    sampled, rng = time.monotonic(), random.Random(0)
    longest = [replace(one, reply=_lengthened(one.reply, policy, rng)) for one in episodes]
    settings = settings.model_copy(update=shape)
    trainer = RolloutTrainer(
        models, settings, lambda _: longest, TrainingLog(1, role), Path("steps"), 0
    )
    trainer.train()
    return {
        "seconds_per_reply": (sampled - started) / len(episodes),
        "seconds_per_update": time.monotonic() - sampled,
        "stale_gap": gap(episodes[:PROBED_ROLLOUTS]),
        "gap": gap(play(1, PROBED_ROLLOUTS)),
    }


def _lengthened(reply: Reply, policy: Policy, rng: random.Random) -> Reply:
    """Fills it to the role's limit with tokens that no other reply shares.

    It has no log-probabilities, so the trainer takes its own.
    """
    missing = policy.settings.max_tokens - sum(reply.sampled)
    return replace(
        reply,
        tokens=(*reply.tokens, *rng.choices(reply.prompt, k=missing)),
        sampled=reply.sampled + (True,) * missing,
        logprobs=(),
    )


if __name__ == "__main__":
    keep_freed_memory()
    folder, values, pinned, role = json.loads(sys.argv[1])
    sys.path.append(folder)  # for a user's recipe
    OUTCOME.write_text(json.dumps(rehearse(configure(values), BaseModel(**pinned), role)))
