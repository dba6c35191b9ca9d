"""How coevo starts, rests and ends vLLM's engines, against a stand-in."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import fake_vllm
import pytest
from helpers import init_arguments, make_models
from paths import SUPPORT

from coevo_core.errors import InputError
from coevo_core.images.marks import BLANK, with_image
from coevo_core.images.store import open_image
from coevo_core.models.weights import base_weights
from coevo_core.prompting import Prompt
from coevo_core.sampling.protocol import GREEDY, Decoding, Request, Scoring
from coevo_core.training.grpo import RolloutTrainer

SAMPLER = "coevo_core.sampling.vllm_sampler"
CRASH = """
import sys, fake_vllm, helpers
from pathlib import Path
models = helpers.make_models(sys.argv[1], vllm_memory=0.5)
fake_vllm.install()
from coevo_core.sampling.vllm_sampler import VllmSampler
sampler = VllmSampler(models, Path())
raise RuntimeError("the stage crashed")
"""


@pytest.fixture
def engines(monkeypatch):
    """Returns the engines that have started so far."""
    for name, module in fake_vllm.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(fake_vllm.LLM, "started", ())
    yield lambda: fake_vllm.LLM.started
    sys.modules.pop(SAMPLER, None)
    for engine in fake_vllm.LLM.started:
        engine.core.kill()


@pytest.mark.parametrize(("method", "count"), [("lora", 1), ("full", 2)])
@pytest.mark.parametrize("gpus", [[], [1]])
def test_engines_sleep_only_on_the_trainers_gpu_and_wake_for_work(
    engines, random_model, method, count, gpus
):
    from coevo_core.sampling.vllm_sampler import VllmSampler

    models = make_models(random_model, method=method, device="cpu", vllm_gpus=gpus, vllm_memory=0.4)
    weights = {**models.weights, "challenger": base_weights(models.base)}
    sampler = VllmSampler(replace(models, device="cuda", weights=weights), Path())
    for _ in range(2):
        sampler.sync()
        for role in weights:
            assert sampler.sample(role, [Request((5, 6), 2, 4, 0)], Decoding(), bool)
            sampler.sleep()
            sampler.sleep()
            assert [engine.asleep for engine in engines()] == [not gpus] * count


def test_a_request_is_passed_on_once_it_is_whole_with_its_greedy_reply_first(engines, random_model):
    from coevo_core.sampling.vllm_sampler import VllmSampler

    sampler, ended = VllmSampler(make_models(random_model, device="cpu"), Path()), []
    requests = [Request((5,), 2, 4, 0, greedy=True), Request((6,), 1, 4, 0)]
    groups = sampler.sample("solver", requests, Decoding(), ended.append)
    assert [[one.logprobs for one in group] for group in groups] == [[[0], [-1], [-1]], [[-1]]]
    assert ended == [(1, {1: groups[1]}), (2, {}), (1, {0: groups[0]})]


def test_an_engine_wakes_to_score_a_text_as_long_as_any_reply(engines, random_model):
    from coevo_core.sampling.vllm_sampler import VllmSampler

    models = make_models(random_model, method="lora", device="cpu", vllm_memory=0.4)
    sampler = VllmSampler(replace(models, device="cuda", longest_sequence=4), Path())
    sampler.sync()
    sampler.sleep()
    requests = [Scoring((9,), (50, 25, 75)), Scoring((5,), ()), Scoring((5, 6), (100,))]
    assert sampler.score("solver", requests) == [[-0.5, -0.25, -0.75], [], [-1.0]]
    assert engines()[0].adapter.lora_name == "solver-1"
    with pytest.raises(InputError, match="5 tokens is too long to score"):
        sampler.score("solver", [Scoring((9, 9), (50, 25, 75))])


def test_every_stage_keeps_to_the_share_and_sleeps_before_a_step(
    engines, cli, playing_model, monkeypatch
):
    from coevo_core.sampling.vllm_sampler import VllmSampler

    step, asleep = RolloutTrainer._start_batch, []

    def watched(trainer, episodes, is_stale):
        asleep.append(engines()[-1].asleep)
        return step(trainer, episodes, is_stale)

    monkeypatch.setattr(RolloutTrainer, "_start_batch", watched)
    monkeypatch.setattr(VllmSampler, "_sleeps", True)
    own = ("compute.device=cpu", "compute.sampler=vllm", "compute.vllm_memory=0.25")
    cli(*init_arguments("w", playing_model, *own))
    for stage in ("check", "load_data", "pin_model", "evaluate"):
        cli("stage", stage, "--round", 0)
    cli("stage", "train_challenger", "--round", 1)
    assert [engine.arguments["gpu_memory_utilization"] for engine in engines()] == [0.25] * 2
    assert asleep == [True]


@pytest.mark.slow
def test_a_crash_ends_the_engines_and_the_process(random_model):
    command = [sys.executable, "-c", CRASH, random_model]
    env = os.environ | {"PYTHONPATH": str(SUPPORT)}
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 1
    assert "the stage crashed" in ended.stderr


def test_vllm_gets_one_token_and_the_pixels_for_each_image(engines, seeing_model):
    from coevo_core.sampling.vllm_sampler import VllmSampler

    models = make_models(seeing_model, method="lora", device="cpu", vllm_memory=0.4)
    sampler, prompter = VllmSampler(models, Path()), models.prompter
    prompt = Prompt("", with_image(BLANK, "Why?"))
    sampler.sample(
        "solver", [Request(tuple(prompter.encode(prompt)), 1, 1, 0)], GREEDY, lambda _: None
    )
    (sent,) = engines()[0].prompts
    assert prompter.decode(sent["prompt_token_ids"]) == prompter.render(prompt)
    assert sent["multi_modal_data"] == {"image": [open_image(BLANK)]}
    assert engines()[0].arguments["mm_processor_kwargs"]["size"] == {"longest_edge": 32}
