"""An image's tokens give what the model's own processor and vision encoder give."""

import random
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from fixed_batch import COMPLETIONS, REWARDS, assert_same_gradients, stock_trainer
from helpers import make_models, make_policy
from PIL import Image
from tiny_seer import COLOURS, paint, save_random_seer
from torch.nn.utils.rnn import pad_sequence
from transformers import Idefics3ForConditionalGeneration
from trl import GRPOTrainer

from coevo_core.config.training import Training
from coevo_core.images import store
from coevo_core.images.marks import with_image
from coevo_core.models import sight
from coevo_core.prompting import Prompt
from coevo_core.sampling.protocol import GREEDY, Decoding
from coevo_core.sampling.reply import Reply
from coevo_core.sampling.transformers_sampler import TransformersSampler
from coevo_core.training.grpo import RolloutTrainer
from coevo_core.training.rollouts import Reward, group_relative
from coevo_core.training.training_log import TrainingLog

ASKED = "What is it?"


@pytest.fixture
def seer(tmp_path):
    save_random_seer(tmp_path / "seer")
    return tmp_path / "seer"


@pytest.fixture
def paths():
    return [paint(Path(f"{colour}.png"), colour, random.Random(0)) for colour in COLOURS]


def prompt_on(path):
    return Prompt("", with_image(store.add(path), ASKED))


def processor_of(models):
    return sight.processor_of(models.base, models.prompter.tokenizer, 4)


def test_replies_equal_those_of_plain_transformers_and_each_image_is_encoded_once(seer, paths):
    models, encoded = make_models(seer, method="lora"), []
    policy = make_policy(models, TransformersSampler(models), max_tokens=8)
    models.trainee.model.model.connector.register_forward_hook(lambda *_: encoded.append(1))
    prompts = [*map(prompt_on, paths)]
    policy.sample(prompts, 4, Decoding(), 0)
    ours = [list(reply.tokens) for (reply,) in policy.sample(prompts, 1, GREEDY, 0)]
    assert len(encoded) == 3 == len({*map(tuple, ours)})
    plain = Idefics3ForConditionalGeneration.from_pretrained(seer).to(models.device)
    for path, tokens in zip(paths, ours, strict=True):
        text = f"<|turn|>user\n<image>{ASKED}<|turn_end|>\n<|turn|>assistant\n"
        inputs = processor_of(models)(Image.open(path), text, return_tensors="pt").to(models.device)
        assert plain.generate(**inputs, max_new_tokens=8)[0, -len(tokens) :].tolist() == tokens


def test_gradients_equal_stock_trls_on_the_same_images(seer, paths, monkeypatch):
    shape = {"batches": 1, "prompts": 2, "samples": 4, "epochs": 2, "prompts_per_update": 2}
    settings = Training(**shape, temperature=0.7, kl=0.5, learning_rate=3e-3, max_grad_norm=1e9)
    models = make_models(seer, method="lora")
    ended = [(*tokens, models.prompter.end_of_reply) for tokens in COMPLETIONS]
    prompts = [tuple(models.prompter.encode(prompt_on(path))) for path in paths]
    replies = [Reply(prompts[n // 4], one, (True,) * len(one)) for n, one in enumerate(ended)]
    rollouts = group_relative([replies[:4], replies[4:]], [*map(Reward, REWARDS)])

    def generate(model, input_ids, **_):
        rows = pad_sequence(
            [*map(torch.tensor, ended)], True, models.prompter.tokenizer.pad_token_id
        )
        return torch.cat([input_ids, rows.to(input_ids.device)], dim=1)

    def stock():
        monkeypatch.setattr("coevo_core.models.loading.with_sight", lambda *_: None)
        monkeypatch.setattr(Idefics3ForConditionalGeneration, "generate", generate)
        config = stock_trainer(
            make_models(seer, method="lora"), settings, shuffle_dataset=False
        ).args
        message = [{"role": "user", "content": ASKED}]
        rows = Dataset.from_list(
            [{"prompt": message, "image": Image.open(one).copy()} for one in paths[:2]]
        )
        trainee = make_models(seer, method="lora").trainee
        return GRPOTrainer(
            trainee, lambda **_: REWARDS, config, rows, processing_class=processor_of(models)
        )

    log = TrainingLog(1, "solver")
    assert_same_gradients(
        RolloutTrainer(models, settings, lambda _: rollouts, log, Path("ours"), 0), stock
    )
