import fake_flash
import pytest
import torch
from helpers import DEVICE, make_models
from hypothesis import given
from hypothesis import strategies as st
from tiny import save_random_model
from torch.nn.utils.rnn import pad_sequence

from coevo_core.models import logprobs, tree
from coevo_core.models.attention import is_plain_transformer
from coevo_core.models.tree import Tree, score_as_tree
from coevo_core.sampling.reply import Reply
from coevo_core.training.passes import in_trees
from coevo_core.training.rollouts import Reward, Rollout

SEQUENCES = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9), min_size=1, max_size=12)


def prefixes(sequences):
    return {tuple(one[:end]) for one in sequences for end in range(1, len(one) + 1)}


@given(SEQUENCES)
def test_each_prefix_is_one_node_that_sees_its_ancestors_alone(sequences):
    built = Tree(sequences)
    assert len(built.tokens) == len(prefixes(sequences))
    for sequence, path in zip(sequences, built.paths, strict=True):
        assert [built.tokens[node] for node in path] == sequence
        for depth, node in enumerate(path):
            assert built.positions[node] == depth
            assert [n for n in range(node + 1) if built.ends[n] > node] == path[: depth + 1]


@given(SEQUENCES)
def test_with_no_room_each_episode_passes_alone(sequences):
    episodes = [Rollout(n, Reply((), tuple(one)), Reward(0), 1) for n, one in enumerate(sequences)]
    assert [*map(len, in_trees(episodes, 0))] == [1] * len(episodes)


@given(SEQUENCES, st.integers(1, 4))
def test_packing_loses_no_episode_and_never_holds_more_than_padded_rows(sequences, rows):
    episodes = [Rollout(n, Reply((), tuple(one)), Reward(0), 1) for n, one in enumerate(sequences)]
    trees = in_trees(episodes, rows)
    assert sorted(e.group for one in trees for e in one) == list(range(len(episodes)))
    assert len(trees) <= -(-len(episodes) // rows)
    for one in trees:
        assert len(prefixes([e.reply.tokens for e in one])) <= rows * max(map(len, sequences))


@pytest.mark.parametrize("in_blocks", [True, False])
@pytest.mark.parametrize("method", ["lora", "full"])
@pytest.mark.parametrize("model_type", ["llama", "qwen2", "qwen3"])
def test_blocks_and_chunks_give_the_plain_log_probabilities_and_gradients(
    tmp_path, monkeypatch, model_type, method, in_blocks
):
    if not in_blocks:
        fake_flash.install(monkeypatch)
        monkeypatch.setattr(tree, "MOST_KEY_COPIES", 99)
    monkeypatch.setattr(tree, "SMALLEST_BLOCK", 7)
    monkeypatch.setattr(logprobs, "CHUNK_ON_CPU", 5)
    monkeypatch.setattr(logprobs, "CHUNK", 5)
    save_random_model(tmp_path, model_type)
    model = make_models(tmp_path, method=method).trainee
    torch.manual_seed(0)
    prompts = torch.cat([torch.arange(10, 22).expand(8, -1), torch.randint(30, 32, (8, 2))], dim=1)
    replies = [torch.randint(40, 42, (length,)) for length in (1, 1, 1, 3, 3, 6, 9, 12)]
    ids = torch.cat([prompts, pad_sequence(replies, batch_first=True)], dim=1).to(DEVICE)
    weights = torch.randn(8, 12).to(DEVICE) * (ids[:, -12:] > 0)

    def outcome(scores):
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        gradients = torch.autograd.grad((scores * weights).sum(), trained)
        return scores * weights, torch.cat([gradient.flatten() for gradient in gradients])

    packed = outcome(score_as_tree(model, ids, ids > 0, 12, 0.7))
    every = (model(ids).logits[:, -13:-1] / 0.7).log_softmax(-1)
    plain = outcome(every.gather(2, ids[:, -12:, None])[..., 0])
    for ours, theirs in zip(packed, plain, strict=True):
        assert (ours - theirs).norm() < 1e-5 * theirs.norm()


def test_long_replies_that_share_little_take_the_plain_path(random_model):
    model = make_models(random_model, method="lora").trainee
    ids = torch.cat([torch.full((2, 10), 5), torch.arange(10, 590).view(2, -1)], dim=1)
    assert score_as_tree(model, ids, ids > 0, 290, 1) is None


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("gemma3_text", {}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 8}),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}),
    ],
)
def test_a_model_that_the_fast_paths_cannot_serve_is_known(tmp_path, model_type, options):
    assert not is_plain_transformer(save_random_model(tmp_path, model_type, **options))
