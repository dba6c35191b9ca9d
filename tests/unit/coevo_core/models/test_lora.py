from copy import deepcopy

import pytest
import torch
from peft import LoraConfig, get_peft_model
from tiny import save_random_model

from coevo_core.models.lora import with_lean_adapters

IDS = torch.arange(10, 34).view(2, -1)


def adapted(folder, model_type="llama", **options):
    config = LoraConfig(r=4, lora_alpha=6, target_modules="all-linear", **options)
    model = get_peft_model(save_random_model(folder, model_type), config)
    model.add_adapter("other", LoraConfig(r=2, target_modules=["q_proj"]))
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.1)
    return model


def outcome(model):
    torch.manual_seed(0)
    logits = model(IDS).logits
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(logits.square().mean(), trained)
    return torch.cat([part.flatten() for part in gradients]), logits


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        *((name, {}) for name in ("llama", "qwen2", "qwen3", "gemma3_text")),
        ("llama", {"use_dora": True}),
        ("llama", {"lora_dropout": 0.5}),
        ("qwen2", {"lora_bias": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*lora_bias")
def test_lean_adapters_give_pefts_logits_and_gradients(tmp_path, model_type, options):
    plain = adapted(tmp_path, model_type, **options)
    lean = with_lean_adapters(deepcopy(plain))
    for name in ("default", "other"):
        for model in (plain, lean):
            model.set_adapter(name)
        for ours, theirs in zip(outcome(lean), outcome(plain), strict=True):
            assert (ours - theirs).norm() < 1e-5 * theirs.norm()
    with plain.disable_adapter(), lean.disable_adapter():
        assert torch.equal(lean(IDS).logits, plain(IDS).logits)


def test_gpt2s_transposed_layers_are_served_too(tmp_path):
    config = LoraConfig(target_modules="all-linear", init_lora_weights=False, fan_in_fan_out=True)
    plain = get_peft_model(save_random_model(tmp_path, "gpt2"), config).eval()
    lean = with_lean_adapters(deepcopy(plain))
    assert torch.allclose(lean(IDS).logits, plain(IDS).logits, atol=1e-4)
