"""Continuous batching and the cache that it keeps, against a plain forward pass."""

import random
from functools import partial

import fake_flash
import helpers
import pytest
import torch
from conversations import CROWDS, START, asker, logprob_errors
from helpers import as_on_cuda
from tiny import save_random_model

from coevo_core import scheduler
from coevo_core.sampling.protocol import Decoding, Request
from coevo_core.sampling.transformers_sampler import TransformersSampler

# A replayed graph calls no hook, so passes cannot be counted on a GPU.
make_models = partial(helpers.make_models, device="cpu")


def tokens_read(models):
    """Returns a list that gets the number of tokens in each forward pass."""
    counts, embeddings = [], models.trainee.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: counts.append(inputs[0].numel()))
    return counts


def shake(model):
    """A new adapter changes nothing, and a new model has biases of 0 and norms of 1."""
    torch.manual_seed(0)
    for name, weights in model.named_parameters():
        if "lora_B" in name or weights.dim() == 1:
            weights.data += torch.randn_like(weights) / 10


@pytest.mark.parametrize("path", ["packed", "unpacked", "as on CUDA", "by flash"])
@pytest.mark.parametrize("model_type", ["llama", "qwen2", "qwen3"])
def test_conversations_have_the_log_probabilities_of_a_plain_pass(
    tmp_path, monkeypatch, model_type, path
):
    save_random_model(tmp_path, model_type)
    monkeypatch.setattr("coevo_core.sampling.continuous.GROWTH", 8)
    monkeypatch.setattr("coevo_core.sampling.continuous.READ_ON_CPU", 60)
    if path == "unpacked":
        monkeypatch.setattr("coevo_core.sampling.transformers_sampler.can_pack", lambda _: False)
    elif path != "packed":
        as_on_cuda(monkeypatch)
    if path == "by flash":
        fake_flash.install(monkeypatch)
    rng, errors = random.Random(f"{model_type} {path}"), []
    for slots, starts in CROWDS:
        models = make_models(tmp_path, method="lora", sample_batch=slots)
        shake(models.trainee)
        errors += logprob_errors(models, starts, rng)
    assert len(errors) > 100 and max(errors) < 1e-4


def test_a_reply_starts_as_soon_as_another_ends(random_model):
    models = make_models(random_model, method="full", sample_batch=2)
    ask, passes = asker(models, Decoding(temperature=0)), tokens_read(models)
    lengths = [3, 9, 3, 3]

    async def one(number):
        return await ask(Request((20 + number,), 1, lengths[number], 0))

    groups = scheduler.run(scheduler.gather(map(one, range(4))))
    assert [len(reply.tokens) for (reply,) in groups] == lengths
    # Both slots are busy in all nine steps. In two of them, one reads a new prompt.
    assert passes == [2, 2, 2, 1, 1, 2, 2, 1, 1, 2, 2]


def test_an_episode_goes_on_in_plain_pytorch_once_its_own_reply_has_ended(random_model):
    models = make_models(random_model, method="full", precision="bfloat16")
    ask, passes = asker(models, Decoding(temperature=0)), tokens_read(models)

    async def one(length):
        await ask(Request((20 + length,), 1, length, 0))
        return len(passes), torch.is_grad_enabled(), (torch.eye(2) @ torch.eye(2)).dtype

    found = scheduler.run(scheduler.gather(map(one, [9, 2])))
    assert found == [(9, True, torch.float32), (2, True, torch.float32)]


@pytest.mark.parametrize("conversations", [1, 3])
def test_a_conversation_reads_each_of_its_tokens_once(random_model, conversations):
    models = make_models(random_model, method="full")
    ask, read = asker(models), tokens_read(models)

    async def converse(number):
        text = (*START, 60 + number)
        for turn in range(4):
            (reply,) = await ask(Request(text := (*text, 70, 71), 1, 5, turn))
            text += tuple(reply.tokens)
        return len(text) - len(START) - 1  # its last token is never read

    own = scheduler.run(scheduler.gather(map(converse, range(conversations))))
    assert sum(read) == len(START) + sum(own)


def test_a_later_wave_of_a_vote_reads_only_its_prompts_last_token(random_model):
    models = make_models(random_model, method="full")
    ask, read = asker(models), tokens_read(models)

    async def vote(number):
        for wave in range(3):
            await ask(Request((*START, *[60 + number] * 9), 4, 1, wave))

    scheduler.run(scheduler.gather(map(vote, range(2))))
    assert read == [len(START), 2 * 9, 2, 2]


def test_nothing_is_cached_from_one_batch_of_episodes_to_the_next(random_model):
    models = make_models(random_model, method="full")
    ask, read = asker(models), tokens_read(models)

    async def episode():
        return await ask(Request(START, 1, 1, 0))

    assert scheduler.run(episode()) == scheduler.run(episode())
    assert sum(read) == 2 * len(START)


@pytest.mark.parametrize("method", ["lora", "full"])
def test_replies_follow_the_weights_that_train(random_model, method):
    models = make_models(random_model, method=method)
    sampler, requests = TransformersSampler(models), [Request(START, 2, 4, 0)]
    before = sampler.sample("solver", requests, Decoding(), bool)
    for weights in filter(lambda weights: weights.requires_grad, models.trainee.parameters()):
        weights.data += torch.randn_like(weights) / 10
    sampler.sync()
    after = sampler.sample("solver", requests, Decoding(), bool)
    assert (
        before != after == TransformersSampler(models).sample("solver", requests, Decoding(), bool)
    )
