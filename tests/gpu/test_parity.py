"""The fast paths against plain transformers: one padded batch, and every logit in memory.

In bfloat16 the plain path has rounding errors of its own. Both paths are then compared with
float32, and ours may be only a little further from it.
"""

import random
from pathlib import Path

import pytest
import torch
from conversations import CROWDS, logprob_errors
from tiny import save_random_model
from tiny_seer import save_random_seer
from transformers import TrainerCallback

from coevo_core.config.schema import Model
from coevo_core.config.validation import merge
from coevo_core.images.marks import BLANK, image_tokens
from coevo_core.models.loading import load_trainee
from coevo_core.models.source import pin
from coevo_core.models.weights import base_weights
from coevo_core.recipe.assembly import assemble
from coevo_core.recipes.catalog import configure
from coevo_core.sampling.decoding import draw
from coevo_core.sampling.protocol import Decoding, Request
from coevo_core.sampling.reply import Reply
from coevo_core.training.grpo import RolloutTrainer
from coevo_core.training.rollouts import Reward, group_relative
from coevo_core.training.training_log import TrainingLog

TEMPERATURE, SAMPLES = 0.8, 4
START = tuple(range(10, 110))
# Replies end at different times, and the longest outgrows its cache.
LENGTHS = {(*START, 200): 150, (*START, 201, 202, 203): 40, (*START, 204): 9}
VALUES = {
    "train_solver": {
        "batches": 1,
        "prompts": len(LENGTHS),
        "prompts_per_update": None,
        "samples": SAMPLES,
        "temperature": TEMPERATURE,
        "kl": 0,
        "max_grad_norm": 1e9,
    },
    "solver": {"max_tokens": 150},
    "compute": {"sampler": "transformers", "sample_batch": 64, "train_batch": 4},
}


def shake(model):
    """A new adapter does nothing, so it would hide a mistake."""
    torch.manual_seed(0)
    for name, weights in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weights, std=0.02)
    return model


def gradient(model):
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad])


class Update:
    """One batch that coevo samples, on a model that it can train."""

    def __init__(self, folder, device, method, precision, quantization=None, image=(), **compute):
        changes = {"tuning": {"method": method}, "compute": {"device": device, **compute}}
        recipe = configure(merge(VALUES, changes))
        base = pin(Model(name=str(folder), quantization=quantization), precision)
        weights = {"solver": base_weights(base)}
        policies, self.models = assemble(recipe, base, weights, Path(), trained="solver")
        self.settings, self.sampler = recipe.settings, policies["solver"].sampler
        shake(self.models.trainee)
        lengths = {(*prompt, *image, 7) if image else prompt: n for prompt, n in LENGTHS.items()}
        requests = [Request(prompt, SAMPLES, n, seed=n) for prompt, n in lengths.items()]
        self.sampler.sync()
        drawn = self.sampler.sample("solver", requests, Decoding(TEMPERATURE), lambda _: None)
        groups = [
            [Reply(prompt, (*c.tokens,), (True,) * len(c.tokens), (*c.logprobs,)) for c in group]
            for prompt, group in zip(lengths, drawn, strict=True)
        ]
        rewards = [Reward(number % 3) for number in range(len(groups) * SAMPLES)]
        self.episodes = group_relative(groups, rewards)

    def ours(self):
        """Returns the sampler's log-probabilities, the trainer's, and the gradient."""
        found = []

        class Recorder(TrainerCallback):
            def on_pre_optimizer_step(self, *_, model, **__):
                found.append(gradient(model))

        settings, journal = self.settings.train_solver, TrainingLog(1, "solver")
        trainer = RolloutTrainer(
            self.models, settings, lambda _: self.episodes, journal, Path("c"), 0
        )
        sampled = torch.tensor([one for e in self.episodes for one in e.reply.logprobs])
        gaps = torch.tensor([gap for row in trainer.sampler_gaps(self.episodes) for gap in row])
        trainer.add_callback(Recorder())
        trainer.train()
        return sampled, sampled + gaps, found[0]

    def plain(self, precision):
        """Returns the log-probabilities, once for each of ours, and the gradient."""
        models, replies = self.models, [episode.reply for episode in self.episodes]
        model = load_trainee(
            models.base, models.weights["solver"], self.settings.tuning, models.device, 0
        )
        model = shake(model.float() if precision == "float32" else model)
        rows = [torch.tensor(reply.prompt + reply.tokens) for reply in replies]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(models.device)
        with torch.autocast(models.device, torch.bfloat16, enabled=precision == "bfloat16"):
            logits = model(ids).logits[:, :-1].float() / TEMPERATURE
        every = logits.log_softmax(-1).gather(2, ids[:, 1:, None] % logits.size(2))[..., 0]
        own = [
            row[len(r.prompt) - 1 :][: len(r.tokens)] for row, r in zip(every, replies, strict=True)
        ]
        loss = -sum(e.advantage * row.sum() for e, row in zip(self.episodes, own, strict=True))
        (loss / sum(map(len, own))).backward()
        logprobs = torch.cat(own).detach().cpu()
        return logprobs, logprobs, gradient(model)


def errors(found, exact):
    """The log-probabilities' errors are means over tokens, and the gradient's is relative."""
    sampler, trainer, slope = (one - other for one, other in zip(found, exact, strict=True))
    return {
        "sampler": sampler.abs().mean().item(),
        "trainer": trainer.abs().mean().item(),
        "gradient": (slope.norm() / exact[2].norm()).item(),
    }


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", ["lora", "full"])
@pytest.mark.parametrize("model_type", ["qwen3", "llama", "gemma3_text"])
def test_log_probabilities_and_gradients_equal_the_plain_paths(
    tmp_path, device, model_type, method, precision, record_property
):
    save_random_model(tmp_path / "model", model_type)
    checkpointing = model_type == "qwen3"
    update = Update(
        tmp_path / "model", device, method, precision, gradient_checkpointing=checkpointing
    )
    exact = update.plain("float32")
    record_property("errors", ours := errors(update.ours(), exact))
    if precision == "float32":
        assert max(ours.values()) < 1e-4
    else:
        record_property("plain_errors", plain := errors(update.plain("bfloat16"), exact))
        assert all(ours[name] < 2 * plain[name] for name in ours)


def test_a_prompt_with_an_image_gives_the_plain_paths_gradient(tmp_path, device, record_property):
    save_random_seer(model := tmp_path / "model")
    update = Update(model, device, "lora", "float32", image=image_tokens(BLANK, 4))
    record_property("errors", ours := errors(update.ours(), update.plain("float32")))
    assert max(ours.values()) < 1e-4


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", ["lora", "full"])
def test_an_update_repeats_exactly(tmp_path, device, method, precision):
    save_random_model(model := tmp_path / "model", "qwen3")
    first, second = (Update(model, device, method, precision).ours() for _ in range(2))
    assert all(map(torch.equal, first, second))


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.15)])
@pytest.mark.parametrize("model_type", ["qwen2", "qwen3"])
def test_conversations_have_the_log_probabilities_of_a_plain_pass(
    tmp_path, device, model_type, precision, tolerance, record_property
):
    save_random_model(model := tmp_path / "model", model_type)
    rng, found = random.Random(0), []
    for slots, starts in CROWDS:
        models = Update(model, device, "lora", precision, sample_batch=slots).models
        found += logprob_errors(models, starts, rng)
    record_property("largest_error", max(found))
    assert len(found) > 100 and max(found) < tolerance


@pytest.mark.parametrize("bits", ["4bit", "8bit"])
def test_a_quantized_model_samples_what_it_trains_on(tmp_path, device, bits, record_property):
    pytest.importorskip("bitsandbytes")
    save_random_model(tmp_path / "model", "qwen3")
    update = Update(tmp_path / "model", device, "lora", "bfloat16", bits)
    record_property("errors", found := errors(update.ours(), update.plain("bfloat16")))
    assert max(found.values()) < 0.05


@pytest.mark.parametrize("decoding", [Decoding(top_p=0.95), Decoding(temperature=0.01)])
def test_an_impossible_token_is_never_drawn(device, decoding):
    torch.manual_seed(0)
    logits = 3 * torch.randn(256 if device == "cuda" else 4, 151_936, device=device)
    for uniform in (0, 2**-24, 2**-23, 1 - 2**-24):
        _, logprobs = draw(logits, logits.new_full(logits.shape[:1], uniform), decoding)
        assert logprobs.isfinite().all()
