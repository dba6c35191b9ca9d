"""vLLM's engines against the trainer, through sleep and new weights. They need the vllm extra."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from coevo_core.config.schema import Model
from coevo_core.models.loading import load_trainee, save_trainee
from coevo_core.models.source import pin
from coevo_core.models.weights import base_weights, read_weights, write_card
from coevo_core.recipe.assembly import assemble
from coevo_core.recipes.catalog import configure
from coevo_core.sampling.protocol import Decoding, Request, Scoring

pytest.importorskip("vllm")
PROMPT, TEMPERATURE = tuple(range(100, 140)), 2.0


def shake(model):
    """Stands for a large update."""
    with torch.no_grad():
        for weight in model.parameters():
            if weight.requires_grad:
                weight += torch.randn_like(weight) * 0.03


def sample(sampler, role, samples=4, stop=()):
    request = Request(PROMPT, samples, 16, seed=0, stop=stop)
    return sampler.sample(role, [request], Decoding(TEMPERATURE), lambda _: None)[0]


def scored(sampler, role, completions):
    """Returns the completions with the log-probabilities that `score` gives them."""
    scores = sampler.score(role, [Scoring(PROMPT, tuple(one.tokens)) for one in completions])
    return [replace(one, logprobs=own) for one, own in zip(completions, scores, strict=True)]


@torch.no_grad()
def gap(model, completions, temperature=TEMPERATURE):
    """Returns the mean distance of the sampler's log-probabilities from the model's."""
    gaps = []
    for completion in completions:
        ids = torch.tensor([[*PROMPT, *completion.tokens]], device=model.device)
        logits = model(ids).logits[0, len(PROMPT) - 1 : -1].float() / temperature
        expected = logits.log_softmax(-1)[range(len(logits)), completion.tokens].cpu()
        gaps += (expected - torch.tensor(completion.logprobs)).abs().tolist()
    return sum(gaps) / len(gaps)


@pytest.mark.parametrize(
    ("method", "precision", "tolerance"), [("lora", "bfloat16", 0.1), ("full", "float32", 0.01)]
)
def test_vllm_follows_the_trainer_and_the_frozen_role_stays(
    arithmetic_folder, device, method, precision, tolerance
):
    model = Model(name=str(arithmetic_folder / "model"))
    values = {"tuning": {"method": method}, "compute": {"device": device, "sampler": "vllm"}}
    recipe, base = configure(values), pin(model, precision)
    frozen = load_trainee(base, base_weights(base), recipe.settings.tuning, device, 0)
    shake(frozen)
    save_trainee(frozen, Path("frozen"))
    write_card(Path("frozen"), method, base_weights(base))
    weights = {"solver": base_weights(base), "challenger": read_weights(Path("frozen"))}
    policies, models = assemble(recipe, base, weights, Path(), trained="solver")
    sampler = policies["solver"].sampler
    for _ in range(3):
        sampler.sync()
        before = sample(sampler, "solver")
        assert gap(models.trainee, before) < tolerance
        assert gap(models.trainee, scored(sampler, "solver", before), 1) < 2 * tolerance
        sampler.sleep()
        if device == "cuda":
            free, total = torch.cuda.mem_get_info()
            assert free > 0.7 * total
        shake(models.trainee)
        assert gap(models.trainee, before) > 2 * tolerance
    assert gap(frozen, sample(sampler, "challenger")) < tolerance
    assert gap(frozen, scored(sampler, "challenger", before), 1) < 2 * tolerance

    assert len({tuple(one.tokens) for one in sample(sampler, "challenger", 16)}) > 8
    for one in sample(sampler, "challenger", 16, stop=("e",)):
        assert "e" not in models.prompter.decode(one.tokens[:-1])
    ended = []
    requests = [Request(PROMPT, samples, 8, samples, greedy=True) for samples in (0, 2)]
    (alone,), (first, *_) = sampler.sample("challenger", requests, Decoding(2), ended.append)
    assert alone.tokens == first.tokens
    assert sum(ended) == 4
