"""Scores of given tokens, against a plain forward pass."""

import random
from pathlib import Path

import pytest
import torch
from helpers import make_models
from tiny import save_random_model

from coevo_core.errors import InputError
from coevo_core.models.loading import save_trainee
from coevo_core.models.weights import base_weights, lora_weights
from coevo_core.sampling import scoring, transformers_sampler
from coevo_core.sampling.protocol import Scoring
from coevo_core.sampling.transformers_sampler import TransformersSampler

START = tuple(range(10, 30))
ARCHITECTURES = {
    "qwen3": {},
    "gemma2": {"sliding_window": 8, "final_logit_softcapping": 1.0},
    "gpt2": {},
}


def some_requests():
    """Few distinct tokens make for shared prefixes, repeats and empty continuations."""
    rng = random.Random(0)
    return [
        Scoring(
            START[: rng.choice([1, 7, 20])],
            tuple(rng.choices([17, 18], k=rng.choice([0, 1, 2, 15]))),
        )
        for _ in range(24)
    ]


@torch.no_grad()
def plain(model, requests):
    expected = []
    for request in requests:
        ids = torch.tensor([request.sequence], device=model.device)
        logprobs = model(ids).logits[0, len(request.prompt) - 1 :].log_softmax(-1)
        own = [float(logprobs[place, token]) for place, token in enumerate(request.tokens)]
        expected.append(pytest.approx(own, abs=1e-4))
    return expected


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_scores_equal_those_of_a_plain_forward_pass(tmp_path, model_type):
    save_random_model(tmp_path, model_type, **ARCHITECTURES[model_type])
    models, requests = make_models(tmp_path, method="full", sample_batch=5), some_requests()
    expected = plain(models.trainee, requests)
    models.trainee.train()
    assert TransformersSampler(models).score("solver", requests) == expected
    assert models.trainee.training


def test_each_role_scores_with_its_own_adapter(random_model):
    def shaken(models):
        for weight in models.trainee.parameters():
            weight.data += torch.randn_like(weight) * 0.05 * weight.requires_grad
        return plain(models.trainee, requests)

    requests, other = some_requests()[:6], make_models(random_model, method="lora")
    expected = {"base": plain(other.trainee, requests), "frozen": shaken(other)}
    save_trainee(other.trainee, Path("frozen"))
    weights = {"base": base_weights(other.base), "frozen": lora_weights(Path("frozen"))}
    models = make_models(random_model, method="lora", weights=weights)
    torch.manual_seed(1)
    expected["solver"] = shaken(models)
    sampler = TransformersSampler(models)
    assert {role: sampler.score(role, requests) for role in expected} == expected


def test_a_shared_prompt_is_computed_once(random_model):
    models, embedded = make_models(random_model, method="full"), []
    embeddings = models.trainee.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: embedded.append(inputs[0].numel()))
    TransformersSampler(models).score("solver", [Scoring(START, (n,)) for n in range(8)])
    assert embedded == [len(START)]


@pytest.mark.parametrize("model_type", ["qwen3", "gpt2"])
def test_long_rows_never_have_all_their_logits_at_once(tmp_path, model_type):
    save_random_model(tmp_path, model_type)
    models, rows = make_models(tmp_path, method="full"), []
    head = models.trainee.get_output_embeddings()
    head.register_forward_hook(lambda _, __, logits: rows.append(logits[..., 0].numel()))
    TransformersSampler(models).score("solver", [Scoring((n,), START * 20) for n in range(4)])
    assert max(rows) <= scoring.CHUNK < sum(rows)


def test_running_out_of_memory_changes_no_score(random_model, monkeypatch):
    def cramped(model, batch):
        if len(batch) > 3:
            raise torch.OutOfMemoryError
        return scoring.score_together(model, batch)

    monkeypatch.setattr(transformers_sampler, "score_together", cramped)
    models, requests = make_models(random_model, method="full"), some_requests()
    assert TransformersSampler(models).score("solver", requests) == plain(models.trainee, requests)


def test_a_text_beyond_the_context_is_refused(random_model):
    with pytest.raises(InputError, match="1025 tokens is too long to score"):
        TransformersSampler(make_models(random_model)).score("solver", [Scoring((5,), (6,) * 1024)])
