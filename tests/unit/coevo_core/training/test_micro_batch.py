"""Updates on a device that runs out of memory."""

from pathlib import Path

import pytest
import torch
from helpers import make_models
from tiny import save_random_model

from coevo_core.config.training import Imitation, Preference, Training
from coevo_core.sampling.reply import Reply
from coevo_core.training import fitting, grpo
from coevo_core.training.rollouts import Reward, Rollout
from coevo_core.training.training_log import TrainingLog

LENGTHS = (12, 2, 3, 2, 4, 3, 2, 5)  # the short ones together fit the room of the long one
SETTINGS = {
    # The second batch needs the reference, and each needs its old log-probabilities.
    "grpo": Training(batches=2, prompts=1, samples=8, prompts_per_update=1, epochs=2, kl=0.5),
    "sft": Imitation(steps=2),
    "dpo": Preference(steps=2),
}


def episodes(_):
    replies = [
        Reply((10, 11), tuple(range(20 * n, 20 * n + length)), (True,) * length, (-7.0,) * length)
        for n, length in enumerate(LENGTHS, 1)
    ]
    return [Rollout(0, reply, Reward(0), (-1.0) ** n) for n, reply in enumerate(replies)]


@pytest.fixture
def run_out():
    """Makes the passes of every model fail while `fails` says so, given their counts of tokens.

    A pass with a gradient fails half-way back, when the last layer already has its own.
    """
    hooks = []

    def install(fails):
        failures = []

        def fail(*_):
            failures.append(torch.is_grad_enabled())
            raise torch.OutOfMemoryError("CUDA out of memory")

        def after(module, _, output):
            is_first = "DecoderLayer" in type(module).__name__ and module.self_attn.layer_idx == 0
            if is_first and fails(output.shape[:2].numel(), output.requires_grad):
                output.register_hook(fail) if output.requires_grad else fail()

        hooks.append(torch.nn.modules.module.register_module_forward_hook(after))
        return failures

    yield install
    for hook in hooks:
        hook.remove()


def update(model, loss, method, folder):
    models, journal = make_models(model, method=method, train_batch=8), TrainingLog(1, "solver")
    settings = SETTINGS[loss].model_copy(update={"learning_rate": 1e-3})
    trainer = grpo if loss == "grpo" else fitting
    optimiser = trainer.train(models, settings, episodes, journal, Path(folder), 0)
    # AdamW's first moments are a weighted sum of all the steps' gradients.
    gradients = torch.cat([state["exp_avg"].flatten() for state in optimiser.state.values()])
    return gradients, [step.loss for step in journal.steps]


def assert_same(found, expected):
    assert (found[0] - expected[0]).norm() < 1e-3 * expected[0].norm()
    assert found[1] == pytest.approx(expected[1], rel=1e-3, abs=1e-6)


@pytest.mark.parametrize(
    ("loss", "model_type", "method", "room"),
    [
        ("grpo", "llama", "lora", 14),
        ("grpo", "gemma3_text", "full", 30),
        ("sft", "llama", "full", 30),
        ("dpo", "llama", "lora", 30),
    ],
)
def test_passes_shrink_for_good_and_the_gradients_stay(
    tmp_path, run_out, caplog, loss, model_type, method, room
):
    save_random_model(tmp_path, model_type)
    expected = update(tmp_path, loss, method, "roomy")
    failures = run_out(lambda tokens, has_gradient: has_gradient and tokens > room)
    assert_same(update(tmp_path, loss, method, "tight"), expected)
    assert 1 <= len(failures) == caplog.text.count("memory ran out") <= 3


@pytest.mark.parametrize(
    ("method", "failing"), [("lora", 1), ("lora", 2), ("full", 5), ("lora", 5)]
)
def test_a_pass_with_no_gradient_is_split_too(random_model, run_out, method, failing):
    """A batch probes the sampler and scores the old weights. The second adds the reference."""
    expected, passes = update(random_model, "grpo", method, "roomy"), []

    def fails(_, has_gradient):
        passes.extend([] if has_gradient else [1])
        return not has_gradient and len(passes) == failing

    failures = run_out(fails)
    assert_same(update(random_model, "grpo", method, "tight"), expected)
    assert failures == [False]


@pytest.mark.parametrize("loss", SETTINGS)
def test_the_error_stands_when_one_example_does_not_fit(random_model, run_out, loss):
    sizes = []
    run_out(lambda tokens, has_gradient: has_gradient and not sizes.append(tokens))
    with pytest.raises(torch.OutOfMemoryError):
        update(random_model, loss, "lora", "tight")
    assert sizes[0] > sizes[-1] and sizes[-1] <= (2 + max(LENGTHS)) * (2 if loss == "dpo" else 1)
