"""A base model in 4 or 8 bits samples, trains and resumes, through the real bitsandbytes."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from adapters import logprobs, models_of, save_adapter, scorer
from fixed_batch import fixed_episodes, train_briefly
from pytest import approx
from shapes import save_shape
from transformers import AutoModelForCausalLM

from coevo_core.config.schema import Compute, Model, Tuning
from coevo_core.config.training import Imitation, Preference
from coevo_core.errors import InputError, RunError
from coevo_core.memory import allocation
from coevo_core.memory.shape import shape_of
from coevo_core.memory.workload import GB, Workload
from coevo_core.models.checks import check_model
from coevo_core.models.loading import load_merged
from coevo_core.models.source import unpinned
from coevo_core.recipes.catalog import configure
from coevo_core.training import fitting
from coevo_core.training.training_log import TrainingLog

in_both = pytest.mark.parametrize("bits", ["4bit", "8bit"])


@pytest.fixture(scope="module")
def saved(random_model, tmp_path_factory):
    return save_adapter(random_model, tmp_path_factory.mktemp("adapter"))


@in_both
def test_it_is_near_the_original_and_equals_its_widened_copy(saved, bits):
    folder, original = saved
    scores = scorer(models := models_of(folder, quantization=bits))()
    assert scores == approx(original, abs=0.5) and scores != approx(original, abs=1e-4)
    weights = models.weights["solver"]
    load_merged(models.base, weights, "cpu", "float32").save_pretrained("wide")
    assert logprobs(AutoModelForCausalLM.from_pretrained("wide")) == approx(scores, abs=1e-4)
    unrounded = load_merged(models.base.unquantized(), weights, "cpu", "float32")
    assert logprobs(unrounded) == approx(original, abs=1e-4)


@in_both
@pytest.mark.slow
def test_after_sampling_its_gradient_is_that_of_its_widened_copy(random_model, bits):
    quantized = models_of(random_model, "lora", quantization=bits, gradient_checkpointing=True)
    load_merged(quantized.base, quantized.weights["solver"], "cpu", "float32").save_pretrained("w")
    quantized.prompter.tokenizer.save_pretrained("w")
    ours, plain = (
        train_briefly(models, folder, batches=1)[0].steps[0]
        for folder, models in (("a", quantized), ("b", models_of(Path("w").resolve(), "lora")))
    )
    assert ours.sampler_gap < 1e-4 and ours.grad_norm == approx(plain.grad_norm, rel=1e-3) != 0


@pytest.mark.slow
@in_both
def test_an_update_in_bfloat16_resumes_exactly_with_float32_adapters(saved, bits):
    unbroken, broken, resumed = (models_of(saved[0], "lora", "bfloat16", bits) for _ in range(3))
    whole, _ = train_briefly(unbroken, "unbroken", batches=2, kl=0.1)
    with pytest.raises(KeyboardInterrupt):
        train_briefly(broken, interrupt_at=1, batches=2, kl=0.1)
    log, played = train_briefly(resumed, batches=2, kl=0.1)
    assert played == [1] and (log.rollouts, log.steps) == (whole.rollouts, whole.steps)
    for name, weight in resumed.trainee.named_parameters():
        assert torch.equal(weight, unbroken.trainee.get_parameter(name))
        assert (weight.dtype == torch.float32) == ("lora_" in name), name


@pytest.mark.parametrize(("kind", "bits"), [(Imitation, "4bit"), (Preference, "8bit")])
def test_sft_and_dpo_keep_updates_that_bfloat16_would_lose(saved, kind, bits):
    models = models_of(saved[0], "lora", "bfloat16", bits)
    before = {w: w.clone() for w in models.trainee.parameters() if w.requires_grad}
    settings, log = kind(steps=1, learning_rate=1e-6), TrainingLog(1, "solver")
    fitting.train(models, settings, fixed_episodes, log, Path("c"), 0)
    assert all(0 < (new - old).abs().max() < 2e-6 for new, old in before.items())


@in_both
def test_the_estimate_covers_the_real_weights(random_model, bits):
    model = models_of(random_model, "lora", quantization=bits).trainee
    real = sum(weight.nbytes for weight in model.parameters() if not weight.requires_grad)
    work = Workload(
        shape_of(str(random_model)), "float32", 1, {"solver": "base"}, quantization=bits
    )
    assert real < work.resident(Compute(), vllm=False) < 1.01 * real


def test_four_bits_are_offered_when_they_fit_and_then_transformers_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(allocation, "find_spec", lambda name: object())
    save_shape(tmp_path, "Qwen3-8B")
    work = Workload(shape_of(str(tmp_path)), "bfloat16", 1024, {}, Tuning(method="lora"))
    compute, small = Compute(gradient_checkpointing=True), replace(work, quantization="4bit")
    with pytest.raises(InputError, match=r"would fit with model\.quantization=4bit"):
        allocation.budget(work, compute, allocation.Device("cuda", 16 * GB))
    for card in (16, 80):
        assert not allocation.budget(small, compute, allocation.Device("cuda", card * GB)).vllm


def test_what_cannot_work_is_refused_before_anything_loads(random_model, monkeypatch):
    lora = {"model": {"quantization": "4bit"}, "tuning": {"method": "lora"}}
    with pytest.raises(InputError, match="neither trained nor sharded"):
        configure(lora | {"tuning": {"method": "full"}})
    with pytest.raises(InputError, match="only transformers samples"):
        configure(lora | {"compute": {"sampler": "vllm"}})
    monkeypatch.setitem(sys.modules, "bitsandbytes", None)
    with pytest.raises(RunError, match=r"coevo\[quantization\]"):
        check_model(unpinned(Model(name=str(random_model), quantization="8bit"), ""), Tuning())
