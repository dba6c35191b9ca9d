"""Merged weights, against sums that are worked out from the loaded parents."""

import json
from pathlib import Path

import pytest
import torch
from peft.tuners.lora import LoraLayer
from tiny import save_random_model

from coevo_core.config.parts import Merging
from coevo_core.config.schema import Model, Tuning
from coevo_core.errors import InputError
from coevo_core.models.loading import TRAINED_ADAPTER, load_trainee, save_trainee
from coevo_core.models.merging import merge
from coevo_core.models.source import pin
from coevo_core.models.weights import CARD, base_weights, read_weights, write_card

LORA, FULL = Tuning(method="lora", rank=4, alpha=12), Tuning(method="full")


def trained(base, tuning, seed):
    model, folder = load_trainee(base, base_weights(base), tuning, "cpu", seed), Path(f"p{seed}")
    torch.manual_seed(seed)
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) * 0.05 * weight.requires_grad
    save_trainee(model, folder)
    write_card(folder, tuning.method, base_weights(base))
    return read_weights(folder)


def merged(base, parents, shares, tuning, name="merged"):
    merge(base, parents, shares, tuning, Path(name))
    write_card(Path(name), tuning.method, *parents)
    return read_weights(Path(name))


def changes(base, weights, tuning):
    """Returns each adapted layer's change, or under full tuning each weight."""
    model = load_trainee(base, weights, tuning, "cpu", 0)
    if tuning.method == "full":
        return [weight.detach() for weight in model.parameters()]
    layers = [layer for layer in model.modules() if isinstance(layer, LoraLayer)]
    return [layer.get_delta_weight(TRAINED_ADAPTER).detach() for layer in layers]


def files(weights):
    return {path.name: path.read_bytes() for path in weights.folder.iterdir()}


@pytest.mark.parametrize(
    ("shares", "precision"),
    [((0.5, 0.3, 0.2), "bfloat16"), ((0.5, -2.0), "float32"), ((1.0,), "float32")],
)
def test_an_adapter_is_the_nearest_of_its_rank_to_the_sum(random_model, shares, precision):
    base = pin(Model(name=str(random_model)), precision)
    others = (LORA, Tuning(method="lora", rank=2, alpha=1))[: len(shares) - 1]
    parents = [base_weights(base), *(trained(base, own, n) for n, own in enumerate(others))]
    result = merged(base, parents, shares, LORA)
    theirs = [changes(base, parent, LORA) for parent in parents]
    for found, *own in zip(changes(base, result, LORA), *theirs, strict=True):
        left, values, right = torch.linalg.svd(sum(map(torch.mul, own, shares)).double())
        nearest = left[:, :4] * values[:4] @ right[:4]
        torch.testing.assert_close(found, nearest.float(), atol=1e-6, rtol=1e-4)
    model = load_trainee(base, result, LORA, "cpu", 0)
    config = model.peft_config[TRAINED_ADAPTER]
    assert (config.r, config.lora_alpha) == (4, 12)
    ids = torch.arange(10, 20)[None]
    model(ids, labels=ids).loss.backward()
    assert all(w.grad.any(dim=0).all() for name, w in model.named_parameters() if "lora_B" in name)


def test_each_expert_of_a_mixture_is_merged_on_its_own(tmp_path):
    sizes = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    save_random_model(tmp_path / "model", "qwen3_moe", **sizes)
    base = pin(Model(name=str(tmp_path / "model")), "float32")
    parent = trained(base, LORA, 1)
    found = changes(base, merged(base, [parent, parent], (1.0, 0.5), LORA), LORA)
    assert any(change.dim() == 3 for change in found)
    torch.testing.assert_close(found, [1.5 * change for change in changes(base, parent, LORA)])


def test_full_weights_are_the_base_plus_the_weighted_changes(tmp_path):
    save_random_model(tmp_path / "model", "qwen3", tie_word_embeddings=True)
    base = pin(Model(name=str(tmp_path / "model")), "float32")
    parents = [base_weights(base), trained(base, FULL, 1), trained(base, FULL, 2)]
    result = merged(base, parents, (0.1, 0.5, 0.75), FULL)
    loaded = (changes(base, weights, FULL) for weights in (result, *parents))
    for found, start, one, two in zip(*loaded, strict=True):
        torch.testing.assert_close(found, start + 0.5 * (one - start) + 0.75 * (two - start))
    assert not base.has_changed and read_weights(parents[1].folder) == parents[1]


@pytest.mark.parametrize("tuning", [LORA, FULL])
def test_equal_inputs_give_equal_bytes_in_the_layout_of_a_trained_role(random_model, tuning):
    base = pin(Model(name=str(random_model)), "float32")
    parents = [trained(base, tuning, seed) for seed in (1, 2)]
    first, second = (merged(base, parents, (0.5, 0.5), tuning, name) for name in "ab")
    assert files(first) == files(second) and files(first).keys() == files(parents[0]).keys()
    assert first.parent == parents[0].hash
    assert json.loads(files(first)[CARD])["parents"] == [parent.hash for parent in parents]
    assert [*json.loads(files(parents[0])[CARD])] == ["kind", "hash", "parent"]
    with pytest.raises(InputError, match="weights cannot merge"):
        merge(base, parents, (0.5, 0.5), FULL if tuning is LORA else LORA, Path("c"))
    with pytest.raises(InputError, match="a finite share for each"):
        merge(base, parents, (1.0,), tuning, Path("c"))


@pytest.mark.parametrize("tuning", [LORA, FULL])
def test_ties_keeps_the_larger_half_of_a_change_on_which_the_parents_agree(random_model, tuning):
    base = pin(Model(name=str(random_model)), "float32")
    parent, start = trained(base, tuning, 1), base_weights(base)
    merge(base, [parent, parent], (0.5, 0.5), tuning, Path("ties"), Merging(method="ties"))
    write_card(Path("ties"), tuning.method, parent)
    loaded = (changes(base, one, tuning) for one in (read_weights(Path("ties")), parent, start))
    for found, own, first in zip(*loaded, strict=True):
        kept = (own - first) * ((own - first).abs() > (own - first).abs().median())
        if tuning.method == "lora":
            left, values, right = torch.linalg.svd(kept)
            kept = left[:, :4] * values[:4] @ right[:4]
        assert (found - first - kept).norm() < 0.02 * kept.norm()


def test_noise_scales_the_singular_values_and_follows_the_seed(random_model):
    base = pin(Model(name=str(random_model)), "float32")
    parent, found = trained(base, LORA, 1), []
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        merge(base, [parent], (1.0,), LORA, Path(name), Merging(noise=0.25), seed)
        write_card(Path(name), "lora", parent)
        found.append(changes(base, read_weights(Path(name)), LORA)[0])
    assert found[0].equal(found[1]) and not found[0].allclose(found[2])
    left, values, right = torch.linalg.svd(changes(base, parent, LORA)[0])
    scaled = left[:, :4].T @ found[0] @ right[:4].T
    torch.testing.assert_close(scaled, scaled.diag().diag(), atol=1e-4, rtol=0)
    assert not scaled.diag().allclose(values[:4], rtol=0.01)
