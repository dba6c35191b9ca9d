"""Updates that one process and a team both make, so that tests can compare them.

Run as a program, it is a member of a team. It needs nothing that the GPU check lacks.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import torch
from tiny import save_random_model
from transformers import AutoModelForCausalLM

from coevo_core.config.schema import Model
from coevo_core.config.training import Imitation, Preference, Training
from coevo_core.models.loading import save_trainee
from coevo_core.models.sharding import is_sharded, own_shard, whole, whole_weights
from coevo_core.models.source import pin
from coevo_core.models.weights import base_weights
from coevo_core.prompting import Prompt
from coevo_core.recipe.assembly import assemble
from coevo_core.recipes.catalog import configure
from coevo_core.sampling.protocol import Scoring
from coevo_core.sampling.reply import Reply
from coevo_core.training import fitting, grpo, team
from coevo_core.training.influence import Influence, Moments
from coevo_core.training.rollouts import Reward, Rollout
from coevo_core.training.training_log import TrainingLog

RATE = {"learning_rate": 1e-4, "max_grad_norm": 1.0}
LOSSES = {
    "grpo": Training(batches=2, prompts=2, samples=3, prompts_per_update=1, kl=0.5, **RATE),
    "sft": Imitation(steps=2, **RATE),
    "dpo": Preference(steps=2, **RATE),
}
MODELS = {
    # An odd vocabulary gives the processes shards of different sizes.
    "tied": {"model_type": "qwen3", "tie_word_embeddings": True, "words": ["odd"]},
    "untied": {"model_type": "llama"},
    "no_tree": {"model_type": "gemma3_text"},
}


def save_models(folder):
    for name, options in MODELS.items():
        save_random_model(folder / name, **options)


def episodes(batch):
    """Two processes get unequal numbers of passes, and only some of those are trees."""
    lengths = (3, 150, 4, 2, 5, 3)
    tokens = [tuple(range(20 + 7 * n + batch, 600)[:length]) for n, length in enumerate(lengths)]
    replies = [Reply(tuple(range(10, 19)), one, (True,) * len(one)) for one in tokens]
    return [Rollout(n // 3, r, Reward(0), (1.0, -0.5, -0.25)[n % 3]) for n, r in enumerate(replies)]


def update(model, folder, loss="grpo", device="cpu", precision="float32", stop_at=None, **compute):
    """Trains, and returns what must not depend on the number of processes."""
    compute = {"device": device, "sampler": "transformers", "train_batch": 1} | compute
    values = {"model": {"name": str(model)}, "solver": {"max_tokens": 8}, "compute": compute}
    recipe, base = configure(values), pin(Model(name=str(model)), precision)
    # A stage joins its team once. Here, several updates share one.
    joined = torch.distributed.is_initialized()
    with patch.object(team, "join", (lambda _: None) if joined else team.join):
        policies, models = assemble(
            recipe, base, {"solver": base_weights(base)}, folder, trained="solver"
        )
    solver, journal, settings = policies["solver"], TrainingLog(1, "solver"), LOSSES[loss]

    def play(batch):
        if batch == stop_at:
            raise KeyboardInterrupt
        return episodes(batch)

    optimiser = (grpo if loss == "grpo" else fitting).train(
        models, settings, play, journal, folder, 0
    )
    weights = whole_weights(models.trainee, "float32")
    # AdamW's first moments are a weighted sum of all the steps' gradients.
    named = dict(models.trainee.named_parameters())
    gradients = whole({n: optimiser.state[w]["exp_avg"] for n, w in named.items()}, "float32")
    moments = Moments.of(models.trainee, optimiser)

    # Each process writes a copy, as it does for its own vLLM engine.
    saved = folder / f"saved-{team.rank()}"
    save_trainee(models.trainee, saved, dict(weights) if is_sharded(models.trainee) else None)
    reloaded = AutoModelForCausalLM.from_pretrained(saved)

    solver.sampler.sync()
    groups = solver.sample([Prompt("", "a"), Prompt("", "b")], 2, settings.decoding, 0)
    solver.sampler.sleep()
    # With one request, the second process has nothing to score and must still give its shards.
    scores = [
        solver.sampler.score("solver", [Scoring((10, 11), (20 + n, 21)) for n in range(count)])
        for count in (1, 3)
    ]
    solver.sampler.sleep()
    influence = Influence(models.trainee, Moments(*team.agreed(moments)), 1.0)
    return {
        "gradient": torch.cat([one.flatten() for one in gradients.values()]),
        "squares": torch.cat(
            [one.flatten() for one in moments.squares.values()] or [torch.ones(0)]
        ),
        "weights": torch.cat([one.detach().flatten() for one in reloaded.parameters()]),
        "steps": torch.tensor([(s.loss, s.grad_norm) for s in journal.steps]),
        "sampled": torch.tensor([p for group in groups for r in group for p in r.logprobs]),
        "scored": torch.tensor([p for some in scores for own in some for p in own]),
        "influence": torch.tensor(
            influence.score(*(influence.gradient(episodes(n)) for n in (0, 1)))
        ),
        "held": torch.tensor(float(sum(own_shard(w, w).numel() for w in named.values()))),
    }


def resumed(model, folder, **options):
    with suppress(KeyboardInterrupt):
        update(model, folder, stop_at=1, **options)
    return update(model, folder, stop_at=0, **options)  # it fails if it starts from the beginning


def distance(found, expected):
    return float((found - expected).norm() / expected.norm())


if __name__ == "__main__":
    folder, cases = Path(sys.argv[1]), json.loads(sys.argv[2])
    results = {}
    for name, options in cases.items():
        run = resumed if options.pop("resume", False) else update
        results[name] = run(folder / options.pop("model"), Path(name), **options)
    group = torch.distributed.group.WORLD._get_backend(torch.device("cpu"))
    results["timeout"] = group.options._timeout.total_seconds()
    team.leave()
    torch.save(results, f"results-{team.rank()}.pt")
