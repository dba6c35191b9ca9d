"""Decoding as on CUDA, with a stand-in for its graphs. `make test-gpu` tests the real ones."""

import pytest
import torch
from helpers import as_on_cuda, make_models
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from coevo_core.sampling.cuda_graph import PLAIN_CALLS
from coevo_core.sampling.protocol import Decoding, Request
from coevo_core.sampling.transformers_sampler import TransformersSampler

# A capture cannot read a value in Python, size a result by its data, or copy from main memory.
UNCAPTURABLE = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh"}
START = tuple(range(10, 30))


class Graph(TorchDispatchMode):
    """Records operations, and replays them on the very same tensors, with none of their Python."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name = operation.overloadpacket.__name__
        assert name not in UNCAPTURABLE
        if name.startswith("index"):
            assert all(getattr(one, "dtype", 0) != torch.bool for one in tree_leaves(arguments))
        result = operation(*arguments, **options or {})
        if not operation.is_view:
            self.operations.append((operation, arguments, options or {}, result))
        return result

    def replay(self):
        Graph.replays += 1
        with torch.autocast("cpu", enabled=False):  # the casts were recorded too
            for operation, arguments, options, kept in self.operations:
                found = operation(*arguments, **options)
                for old, new in zip(tree_leaves(kept), tree_leaves(found), strict=True):
                    if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                        old.copy_(new)


@pytest.mark.parametrize(
    ("method", "precision"), [(None, "float32"), ("lora", "float32"), ("full", "bfloat16")]
)
@pytest.mark.parametrize("start", [START, ()], ids=["shared start", "no shared start"])
def test_replayed_steps_give_the_plain_steps_replies(
    random_model, monkeypatch, method, precision, start
):
    compute = {"device": "cpu", "precision": precision, "sample_batch": 10}
    models = make_models(random_model, method=method, **compute)
    # Rows join and fork late and end at different times, and the longest outgrow their cache.
    requests = [Request((*start, *range(40 + n, 42 + 2 * n)), 3, 9 + 14 * n, n) for n in range(4)]

    def sample():
        groups = TransformersSampler(models).sample("solver", requests, Decoding(top_k=2), bool)
        return [completion for group in groups for completion in group]

    as_on_cuda(monkeypatch)
    plain = sample()
    monkeypatch.setattr("coevo_core.sampling.cuda_graph.PLAIN_CALLS", PLAIN_CALLS)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, **_: graph)
    monkeypatch.setattr(Graph, "replays", 0)
    replayed = sample()
    assert Graph.replays > 20
    for found, expected in zip(replayed, plain, strict=True):
        assert found.tokens == expected.tokens
        assert found.logprobs == pytest.approx(expected.logprobs, abs=1e-4)
