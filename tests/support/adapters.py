"""Adapters as people save them with PEFT, and the roles of a run that starts from any model."""

from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from coevo_core.config.schema import Allocation, Model, Prompts, Tuning
from coevo_core.models.loading import load_trainee
from coevo_core.models.source import pin
from coevo_core.models.weights import base_weights
from coevo_core.prompting import Prompter
from coevo_core.sampling.protocol import Scoring
from coevo_core.sampling.role_models import RoleModels
from coevo_core.sampling.transformers_sampler import TransformersSampler

PROMPT, REPLY = (10, 11, 12), (20, 21, 22)


def save_adapter(base, folder="adapter", scale=0.1, **options):
    """Returns the folder, and the log-probabilities that PEFT gives with this adapter."""
    config = {"r": 4, "lora_alpha": 8, "target_modules": ["q_proj", "v_proj"]} | options
    torch.manual_seed(1)
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), LoraConfig(**config))
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=scale)
    model.save_pretrained(folder)
    return Path(folder).resolve(), logprobs(model.eval())


@torch.no_grad()
def logprobs(model):
    logits = model(torch.tensor([PROMPT + REPLY[:-1]])).logits[0, -len(REPLY) :]
    return logits.float().log_softmax(-1)[range(len(REPLY)), REPLY].tolist()


def models_of(name, method=None, precision="float32", quantization=None, **compute):
    """With a `method`, the solver is in training and the judge is frozen."""
    base = pin(Model(name=str(name), quantization=quantization), precision)
    start, prompter = base_weights(base), Prompter.of(base, Prompts())
    trainee = method and load_trainee(base, start, Tuning(method=method), "cpu", 0)
    weights = dict.fromkeys(["solver", "judge"] if method else ["solver"], start)
    own = Allocation(packed_bytes=1e9, **compute)
    return RoleModels(base, weights, prompter, 1024, "cpu", own, method and "solver", trainee)


def scorer(models):
    sampler = TransformersSampler(models)
    return lambda role="solver": sampler.score(role, [Scoring(PROMPT, REPLY)])[0]
