from dataclasses import replace

import pytest
import torch
from helpers import make_models, make_policy
from tiny import save_random_model
from transformers import AutoModelForCausalLM, GenerationConfig

from coevo_core import scheduler
from coevo_core.errors import InputError
from coevo_core.models.hardware import choose_device, choose_precision
from coevo_core.prompting import Blank, Prompt
from coevo_core.sampling.decoding import decode, draw
from coevo_core.sampling.protocol import GREEDY, Decoding, Request
from coevo_core.sampling.transformers_sampler import TransformersSampler

START = tuple(range(10, 30))
PROMPTS = [(*START, 40), (*START, 41, 42, 43, 44, 45), (*START, 40), START]
ARCHITECTURES = {
    "llama": {},
    "qwen2": {},
    "qwen3": {},
    "gemma3_text": {"sliding_window": 8},
    "gpt2": {},
}


def sample(models, requests, decoding=None):
    return TransformersSampler(models).sample(
        "solver", requests, decoding or Decoding(), lambda _: None
    )


@pytest.mark.parametrize("model_type", ARCHITECTURES)
@pytest.mark.parametrize(
    "prompts", [PROMPTS, [(5,), (6, 7, 8)]], ids=["shared start", "no shared start"]
)
def test_log_probabilities_equal_those_of_a_plain_forward_pass(tmp_path, model_type, prompts):
    save_random_model(tmp_path, model_type, **ARCHITECTURES[model_type])
    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    # Rows end at different times, so the batch shrinks and grows its cache.
    requests = [Request(prompt, 3, 3 + 13 * seed, seed) for seed, prompt in enumerate(prompts)]
    groups = sample(make_models(tmp_path), requests, Decoding(temperature=0.7))
    for request, group in zip(requests, groups, strict=True):
        for completion in group:
            ids = torch.tensor([[*request.prompt, *completion.tokens]])
            logits = model(ids).logits[0, len(request.prompt) - 1 : -1] / 0.7
            expected = logits.log_softmax(-1)[range(len(logits)), completion.tokens]
            assert completion.logprobs == pytest.approx(expected.tolist(), abs=1e-4)


def test_the_odds_of_a_first_token_are_the_models(random_model):
    model = AutoModelForCausalLM.from_pretrained(random_model)
    requests = [Request(prompt, 2, 3, 0, weighed=True) for prompt in PROMPTS]
    groups = sample(make_models(random_model), requests, Decoding(0.7))
    for prompt, (_, completion) in zip(PROMPTS, groups, strict=True):
        odds, tokens = (model(torch.tensor([prompt])).logits[0, -1] / 0.7).softmax(-1).topk(20)
        expected = dict(zip(tokens.tolist(), odds.tolist(), strict=True))
        assert dict(completion.odds) == pytest.approx(expected, abs=1e-5)


def test_greedy_replies_equal_those_of_generate(random_model):
    model = AutoModelForCausalLM.from_pretrained(random_model)
    requests = [Request(prompt, 1, 12, 0) for prompt in PROMPTS]
    groups = sample(make_models(random_model), requests, Decoding(temperature=0))
    for prompt, (completion,) in zip(PROMPTS, groups, strict=True):
        expected = model.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)
        assert completion.tokens == expected[0, len(prompt) :].tolist()


def test_a_greedy_reply_beside_the_samples_changes_neither(random_model):
    models = make_models(random_model)
    policy = make_policy(models, TransformersSampler(models), max_tokens=12)
    prompts = [Prompt("", text, form=(Blank("A", ("e", "a")), Blank("B"))) for text in "xyz"]

    def texts(prompts, count, decoding, *beside):
        async def replies(prompt):
            own = policy.replies(prompt, count, decoding)
            groups = await scheduler.gather([own, *(one.replies(prompt, 1) for one in beside)])
            return [reply.text for group in groups for reply in group]

        return scheduler.run(scheduler.gather(map(replies, prompts)))

    both = texts(prompts, 3, Decoding(), replace(policy, greedy=True))
    assert [group[3:] for group in both] == texts(prompts, 1, GREEDY)
    assert [len(set(group)) for group in both] == [4] * 3
    assert [group[:3] for group in both] == texts(prompts, 3, Decoding())


@pytest.mark.parametrize("model_type", ["llama", "gemma3_text"])
def test_a_shared_prompt_is_computed_once(tmp_path, model_type):
    save_random_model(tmp_path, model_type)
    models, embedded = make_models(tmp_path, method="full"), []
    embeddings = models.trainee.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: embedded.append(inputs[0].numel()))
    sample(models, [Request(START, 8, 1, seed) for seed in range(2)])
    assert sum(embedded) == len(START)


def test_padding_and_samples_that_have_not_yet_differed_cost_nothing(random_model):
    models, embedded = make_models(random_model, method="full"), []
    embeddings = models.trainee.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: embedded.append(inputs[0].numel()))
    sample(models, [Request(prompt, 8, 3, 0) for prompt in PROMPTS[:2]], Decoding(top_k=1))
    assert embedded == [len(START), 1 + 5, 2, 2]


def test_a_frozen_output_layer_gets_an_input_that_needs_no_copy_of_it(tmp_path):
    save_random_model(tmp_path, "gemma3_text")
    models, contiguous = make_models(tmp_path, method="lora"), []
    head = models.trainee.get_output_embeddings()
    head.register_forward_pre_hook(lambda _, inputs: contiguous.append(inputs[0].is_contiguous()))
    sample(models, [Request(prompt, 2, 2, 0) for prompt in PROMPTS])
    assert len(contiguous) >= 2 and all(contiguous)


def test_samples_vary_by_seed_alone_whatever_the_models_file_says(tmp_path):
    save_random_model(tmp_path)
    GenerationConfig(do_sample=True, top_k=1).save_pretrained(tmp_path)

    def drawn(seed, **compute):
        groups = sample(
            make_models(tmp_path, **compute), [Request(START, 4, 5, seed + n) for n in range(4)]
        )
        return [tuple(completion.tokens) for group in groups for completion in group]

    assert len(set(drawn(0))) == 16
    assert drawn(0) == drawn(0, sample_batch=5) == drawn(0, sample_batch=1)
    assert not set(drawn(0)) & set(drawn(100))


def test_a_stop_string_ends_a_reply_even_across_tokens(random_model):
    models = make_models(random_model)
    ((free,),) = sample(models, [Request(START, 1, 30, 0)])
    texts = [models.prompter.decode([token]) for token in free.tokens]
    end = next(i for i in range(3, 30) if (texts[i - 1] + texts[i]).isascii())
    stop = texts[end - 1] + texts[end][0]
    ((stopped,),) = sample(models, [Request(START, 1, 30, 0, (stop,))])
    assert (free.truncated, stopped.truncated) == (True, False)
    assert stopped.tokens == free.tokens[: end + 1]


@pytest.mark.parametrize(
    ("decoding", "expected"),
    [
        (Decoding(), [0.1, 0.4, 0.2, 0.3]),
        (Decoding(temperature=0.5), [1 / 30, 16 / 30, 4 / 30, 9 / 30]),
        (Decoding(top_k=2), [0, 4 / 7, 0, 3 / 7]),
        (Decoding(top_p=0.8), [0, 4 / 9, 2 / 9, 3 / 9]),
        (Decoding(top_k=9, top_p=0.01), [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_in_the_right_proportions(decoding, expected):
    logits = torch.tensor([0.1, 0.4, 0.2, 0.3]).log().expand(1000, -1)
    tokens, logprobs = draw(logits, torch.arange(1000) / 1000, decoding)
    assert (tokens.bincount(minlength=4) / 1000).tolist() == pytest.approx(expected, abs=2e-3)
    assert logprobs.exp().tolist() == pytest.approx([expected[token] for token in tokens], abs=1e-5)


def test_the_likeliest_of_a_large_vocabulary_are_all_drawn_and_no_others():
    logits = torch.randn(4096, generator=torch.Generator().manual_seed(0))
    logits[128:131] = 4  # the best three are neighbours
    tokens, logprobs = draw(logits.expand(500, -1), torch.arange(500) / 500, Decoding(top_k=9))
    best, expected = logits.topk(9)
    assert {*tokens.tolist()} == {*expected.tolist()}
    assert logprobs.tolist() == pytest.approx((logits[tokens] - best.logsumexp(0)).tolist())


def test_the_hardware_chooses_the_precision(monkeypatch):
    for features, precision in (({"avx512_bf16": True}, "bfloat16"), ({"avx2": True}, "float32")):
        monkeypatch.setattr(torch.cpu, "get_capabilities", features.copy)
        assert choose_precision("auto", "cpu") == precision
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="finds no such device"):
        choose_device("cuda")


def test_running_out_of_memory_halves_the_batch_and_changes_no_reply(random_model, monkeypatch):
    requests = [Request(prompt, 2, 8, seed) for seed, prompt in enumerate(PROMPTS)]
    expected, room = sample(make_models(random_model), requests), 3

    def cramped(batch, prompter, requests, decoding):
        for finished in decode(batch, prompter, requests, decoding):
            if batch.vacancies(0) > room:
                raise torch.OutOfMemoryError
            yield finished

    monkeypatch.setattr("coevo_core.sampling.transformers_sampler.decode", cramped)
    found = sample(make_models(random_model), requests)
    assert [[c.tokens for c in g] for g in found] == [[c.tokens for c in g] for g in expected]
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        sample(make_models(random_model), requests)
