import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from coevo_core.models.masked_attention import masked_attention


@pytest.mark.parametrize("kept", [0, 30])
def test_plain_products_in_bfloat16_are_exact_up_to_rounding_with_their_gradients(
    monkeypatch, kept
):
    monkeypatch.setattr("coevo_core.models.masked_attention.MOST_KEYS_KEPT", kept)
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, tokens, 16).bfloat16() for tokens in (20, 30, 30)]
    bias = torch.where(torch.ones(20, 30).tril(5) > 0, 0, -torch.inf)
    slopes = torch.randn(2, 3, 20, 16)

    def results(attend, dtype):
        own = [part.to(dtype, copy=True).requires_grad_() for part in inputs]
        mixed = attend(*own, bias.to(dtype), scale=0.3)
        return [mixed, *torch.autograd.grad(mixed, own, slopes.to(dtype))]

    found = results(masked_attention, torch.bfloat16)
    assert "ByProducts" in found[0].grad_fn.name()
    exact = results(scaled_dot_product_attention, torch.float32)
    for one, expected in zip(found, exact, strict=True):
        assert (one - expected).norm() < 0.01 * expected.norm()
