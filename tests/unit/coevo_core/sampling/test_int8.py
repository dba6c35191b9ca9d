"""Sampling in 8 bits is close to the exact path, and reaches only the roles that it is set for."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from adapters import models_of
from helpers import init_arguments

from coevo_core.models import decoder
from coevo_core.models.packing import can_pack_int8, packed_in_int8
from coevo_core.sampling.protocol import GREEDY, Request
from coevo_core.sampling.transformers_sampler import TransformersSampler

pytestmark = pytest.mark.skipif(not can_pack_int8(), reason="it needs an x86 CPU")
LARGEST_SUMS = """
import torch
from coevo_core.models.packing import packed_in_int8
torch.cpu.get_capabilities = dict
layer = torch.nn.Linear(64, 64, bias=False)
layer.weight.data.fill_(1)
print(round(packed_in_int8([layer], torch.float32)(torch.ones(8, 64)).mean().item()))
"""


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_each_row_is_close_whatever_its_size_and_its_neighbours(dtype):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(64, width, bias=True).requires_grad_(False) for width in (32, 48)]
    layers[0].weight[0] = 0
    inputs = (torch.randn(4, 64) * torch.tensor([[0], [1], [30], [1000]])).to(dtype)
    product = packed_in_int8(layers, dtype)
    found, exact = product(inputs), torch.cat([layer(inputs.float()) for layer in layers], dim=1)
    assert found.dtype == dtype
    assert ((found - exact).norm(dim=1) < 0.02 * exact.norm(dim=1)).all()
    assert torch.equal(product(inputs[1:2]), found[1:2])


@pytest.mark.slow
def test_no_sum_overflows_on_a_cpu_without_vnni():
    env = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", LARGEST_SUMS], env=env) == b"64\n"


@pytest.mark.parametrize(("int8", "rounded"), [("frozen", {"judge"}), ("all", {"judge", "solver"})])
def test_the_setting_chooses_the_roles(random_model, int8, rounded):
    def logprob(models, role):
        sampler, request = TransformersSampler(models), Request((10, 11, 12), 1, 1, 0)
        return sampler.sample(role, [request], GREEDY, bool)[0][0].logprobs[0]

    exact = models_of(random_model, "lora")
    lossy = replace(exact, base=replace(exact.base, int8=int8))
    gaps = {role: abs(logprob(lossy, role) - logprob(exact, role)) for role in exact.weights}
    assert {role for role, gap in gaps.items() if gap} == rounded
    has = torch.cpu.get_capabilities()  # without VNNI the weights have one bit fewer
    assert max(gaps.values()) < (0.05 if has.get("avx512_vnni") or has.get("avx_vnni") else 0.1)


def test_training_samples_in_8_bits_and_evaluation_never_does(cli, playing_model, monkeypatch):
    made = []
    monkeypatch.setattr(
        decoder, "packed_in_int8", lambda *parts: made.append(1) or packed_in_int8(*parts)
    )
    cli(*init_arguments("w", playing_model, "compute.device=cpu", "model.int8=all"))
    for stage in ("check", "load_data", "pin_model", "evaluate"):
        cli("stage", stage, "--round", 0)
    assert not made
    cli("stage", "train_challenger", "--round", 1)
    assert made
