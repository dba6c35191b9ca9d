"""The accelerator paths: `pytest -m gpu`. They need CUDA, and most need the vllm extra."""

import gc
import os
from pathlib import Path

import pytest
import torch
from helpers import init_arguments, make_cast, query, sets, shell

from coevo_core.models.loading import save_trainee
from coevo_core.models.weights import read_weights, write_card
from coevo_core.sampling.protocol import Decoding, Request
from coevo_core.sampling.transformers_sampler import TransformersSampler

# With a CPU build of vLLM, COEVO_TEST_DEVICE=cpu runs the same tests.
DEVICE = os.environ.get("COEVO_TEST_DEVICE", "cuda")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = tuple(range(100, 140))

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="no CUDA device"),
]


@pytest.fixture
def serve(tmp_path):
    pytest.importorskip("vllm")
    from coevo_core.sampling.vllm_sampler import VllmSampler

    samplers = []

    def serve(cast):
        samplers.append(VllmSampler(cast, tmp_path))
        return samplers[-1]

    yield serve
    for engine in {engine for sampler in samplers for engine in sampler._engines.values()}:
        engine.llm_engine.engine_core.shutdown()
    gc.collect()


def cast_on_device(method, weights=None, precision="bfloat16", model=MODEL):
    options = {"device": DEVICE, "precision": precision, "vllm_memory": 0.15}
    return make_cast(model, method=method, weights=weights, **options)


def shake(model):
    """Stands for a large update."""
    with torch.no_grad():
        for weight in model.parameters():
            if weight.requires_grad:
                weight += torch.randn_like(weight) * 0.03


def sample(sampler, role, samples=4, stop=()):
    request = Request(PROMPT, samples, 16, seed=0, stop=stop)
    return sampler.sample(role, [request], Decoding(0.8), lambda _: None)[0]


def gap(model, completions):
    """The mean distance of the sampler's log-probabilities from the model's."""
    gaps = []
    for completion in completions:
        ids = torch.tensor([[*PROMPT, *completion.tokens]], device=DEVICE)
        with torch.no_grad():
            logits = model(ids).logits[0, len(PROMPT) - 1 : -1].float() / 0.8
        expected = logits.log_softmax(-1)[range(len(logits)), completion.tokens].cpu()
        gaps += (expected - torch.tensor(completion.logprobs)).abs().tolist()
    return sum(gaps) / len(gaps)


def test_transformers_samples_on_the_device(random_model):
    cast = cast_on_device("lora", model=random_model)
    assert gap(cast.trainee, sample(TransformersSampler(cast), "solver")) < 0.1


# On CUDA, vLLM serves adapters only in half precision, whose rounding needs the wider tolerance.
@pytest.mark.parametrize(
    ("method", "engines", "precision", "tolerance"),
    [("lora", 1, "bfloat16", 0.1), ("full", 2, "float32", 0.01)],
)
def test_vllm_follows_the_trainer_and_the_frozen_role_stays(
    serve, method, engines, precision, tolerance
):
    torch.manual_seed(0)
    frozen = cast_on_device(method, precision=precision)
    shake(frozen.trainee)
    save_trainee(frozen.trainee, Path("frozen"))
    write_card(Path("frozen"), method, frozen.weights["solver"])
    cast = cast_on_device(method, {"judge": read_weights(Path("frozen"))}, precision)
    torch.manual_seed(1)
    sampler = serve(cast)
    assert len(set(sampler._engines.values())) == engines
    for _ in range(3):
        sampler.sync()
        before = sample(sampler, "solver")
        assert gap(cast.trainee, before) < tolerance
        shake(cast.trainee)
        assert gap(cast.trainee, before) > 0.2
    assert gap(frozen.trainee, sample(sampler, "judge")) < tolerance


def test_vllm_samples_vary_stop_and_report_progress(serve):
    cast = cast_on_device("lora")
    sampler, ended = serve(cast), []
    assert len({tuple(completion.tokens) for completion in sample(sampler, "solver", 16)}) > 12
    stopped = [
        c
        for c in sample(sampler, "solver", 16, stop=("e",))
        if "e" in cast.prompter.decode(c.tokens)
    ]
    assert stopped
    for completion in stopped:
        assert not completion.truncated
        assert "e" not in cast.prompter.decode(completion.tokens[:-1])
    sampler.sample("solver", [Request(PROMPT, 3, 2, 0)] * 2, Decoding(), ended.append)
    assert sum(ended) == 6
    requests = [Request(PROMPT, samples, 8, samples, greedy=True) for samples in (0, 2)]
    (alone,), (first, *others) = sampler.sample("solver", requests, Decoding(2), ended.append)
    assert alone.tokens == first.tokens != others[0].tokens


@pytest.mark.parametrize("method", ["lora", "full"])
def test_two_rounds_on_one_device_with_vllm(tmp_path, method):
    pytest.importorskip("vllm")
    rate = {"lora": 1e-4, "full": 1e-6}[method]
    changes = sets(
        "rounds=2",
        f"tuning.method={method}",
        f"train_challenger.learning_rate={rate}",
        f"train_solver.learning_rate={rate}",
        f"compute.device={DEVICE}",
        "compute.sampler=vllm",
        "compute.vllm_memory=0.15",
    )
    shell("coevo", "init", "w", "--preset", "smoke", *changes, cwd=tmp_path)
    shell("coevo", "run", cwd=tmp_path / "w")
    steps = query(tmp_path / "w", "from steps")
    assert len(steps) == 4
    assert all(step["sampler_gap"] < 0.1 for step in steps)


@pytest.mark.parametrize("method", ["lora", "full"])
def test_two_rounds_in_bfloat16_with_transformers(tmp_path, playing_model, method):
    changes = (f"tuning.method={method}", f"compute.device={DEVICE}", "model.precision=bfloat16")
    plain = ("rounds=2", "compute.sampler=transformers")
    shell("coevo", *init_arguments("w", playing_model, *changes, *plain), cwd=tmp_path)
    shell("coevo", "run", cwd=tmp_path / "w")
    steps = query(tmp_path / "w", "from steps")
    assert len(steps) == 4
    assert all(step["sampler_gap"] < 0.1 for step in steps)
    with_signal = [step for step in steps if step["signal"]]  # equal rewards give no gradient
    assert {step["role"] for step in with_signal} == {"challenger", "solver"}
    assert all(step["grad_norm"] > 0 for step in with_signal)
