"""The estimate and the sizes that it chooses. `make test-gpu` holds it against real peaks."""

import json
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import SELF_CONTAINED, init_arguments, sets
from shapes import save_shape

from coevo_core.config import params_file
from coevo_core.config.validation import merge
from coevo_core.errors import InputError
from coevo_core.memory import allocation
from coevo_core.memory.allocation import Device, budget
from coevo_core.memory.shape import shape_of
from coevo_core.recipes.catalog import RECIPES, configure, preset_values
from flows.pipeline import Pipeline
from flows.run import memory
from flows.workspace import Params

CARDS = (24, 48, 80)


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    @cache
    def folder_of(name):
        save_shape(folder := tmp_path_factory.mktemp("shape"), name)
        return str(folder)

    return folder_of


@pytest.fixture(autouse=True)
def vllm_is_installed(monkeypatch):
    monkeypatch.setattr(allocation, "find_spec", lambda name: object())


@pytest.fixture
def budgets(folder_of):
    """Returns the budget of each stage of the second round, when every role is tuned."""

    def budgets(recipe, preset, card, precision="bfloat16", **changes):
        values = merge(preset_values(recipe, preset), {"rounds": 2, **changes})
        values["model"] = {"name": folder_of(values["model"]["name"])}
        if recipe == "opensir":
            values["embeddings"] = {"model": folder_of(values["embeddings"]["model"])}
        if recipe in ("distil", "remit"):
            values["teacher"] = values["teacher"] | {"model": folder_of(values["teacher"]["model"])}
        if "experts" in RECIPES[recipe].schema.model_fields:
            values["embeddings"] = {"model": folder_of("Qwen3-0.6B")}
        if "google/IFEval" in values["eval"]["datasets"]:
            values = merge(values, {"eval": {"datasets": ["instructions"]}})
        if "openai/openai_humaneval" in values["eval"]["datasets"]:
            values = merge(values, {"eval": {"datasets": ["code_problems"]}})
        pipeline = Pipeline(Params.from_text(params_file.render(configure(values).settings)))
        nodes = [node for node in pipeline.nodes if node.round == 2]
        return {
            node.stage.name: budget(work, pipeline.settings.compute, Device("cuda", card * 1e9))
            for node, work in memory.workloads(pipeline.recipe, nodes, precision)
        }

    return budgets


def test_a_shape_has_the_published_sizes(folder_of):
    shape = shape_of(folder_of("Qwen3-4B"))
    assert shape.parameters == 4_022_468_096
    assert 32 * shape.adapter_per_rank == 66_060_288
    assert shape.cache_per_token == 2 * 36 * 8 * 128


@pytest.mark.parametrize("recipe", SELF_CONTAINED)
def test_every_preset_for_gpus_fits_its_cards(budgets, recipe):
    for preset in ("gpu", "paper"):
        for one in budgets(recipe, preset, 80).values():
            assert one.compute.device == "cuda"
            assert one.peak(one.allocation()) < one.device.memory


def test_the_gpu_preset_caps_the_papers_sizes_and_keeps_its_method():
    gpu, paper = (configure(preset_values("r_zero", name)).settings for name in ("gpu", "paper"))
    assert (gpu.challenger.max_tokens, gpu.solver.max_tokens) == (1024, 2048)
    assert (gpu.tuning.method, gpu.generate.questions, gpu.vote) == ("lora", 4000, paper.vote)
    for train in (gpu.train_challenger, gpu.train_solver):
        assert (train.prompts, train.prompts_per_update, train.learning_rate) == (128, 32, 1e-5)


def test_a_larger_card_gets_larger_sizes(budgets):
    plain, engines = (
        [budgets("r_zero", "gpu", card, compute=compute)["train_solver"] for card in CARDS]
        for compute in ({"sampler": "transformers"}, {})
    )
    for key in ("sample_batch", "train_batch"):
        small, middle, large = (getattr(one.allocation(), key) for one in plain)
        assert small < middle <= large
    small, middle, large = (one.allocation().vllm_memory for one in engines)
    assert small < middle < large < allocation.USABLE
    for one in (*plain, *engines):
        assert one.peak(one.allocation()) < one.device.memory


def test_the_sampler_is_apart_only_if_all_its_engines_are_on_other_gpus(budgets):
    def is_apart(**compute):
        return budgets("r_zero", "gpu", 80, compute=compute)["train_solver"].allocation().is_apart

    assert is_apart(vllm_gpus=[1])
    assert not any([is_apart(), is_apart(vllm_gpus=[0, 1]), is_apart(sampler="transformers")])


def test_a_judge_and_a_reference_take_room(budgets, folder_of):
    def evaluate(**changes):
        return budgets("r_zero", "gpu", 80, **changes)["evaluate"].allocation().vllm_memory

    rubrics = {"datasets": ["rubric_tasks"], "judge_model": folder_of("Qwen3-8B")}
    assert (evaluate() - evaluate(eval=rubrics)) * 80 > 16
    assert evaluate(eval=rubrics | {"judge_server": "http://judge/v1"}) == evaluate()
    assert evaluate(compute={"vllm_memory": 0.4}) == 0.4
    with_kl, without = (
        budgets("r_zero", "paper", 80, train_solver={"kl": kl})["train_solver"] for kl in (0.01, 0)
    )
    assert with_kl.least - without.least > 4e9 * 4 / 8


def test_auto_leaves_vllm_where_it_cannot_serve(budgets):
    assert budgets("cure", "gpu", 48)["train"].vllm
    assert not budgets("cure", "gpu", 32)["train"].vllm
    assert not any(one.vllm for one in budgets("r_zero", "gpu", 80, "float32").values())
    with pytest.raises(InputError, match="LoRA adapters in float32"):
        budgets("r_zero", "gpu", 80, "float32", compute={"sampler": "vllm"})


@pytest.mark.parametrize(
    ("preset", "card", "compute", "remedies"),
    [
        ("paper", 80, {"processes": 1}, {"compute.processes=2", "tuning.method=lora"}),
        ("gpu", 24, {"sampler": "vllm", "vllm_memory": 0.2}, {"compute.vllm_memory=null"}),
        ("gpu", 24, {"gradient_checkpointing": False}, {"compute.gradient_checkpointing=true"}),
    ],
)
def test_a_refusal_says_what_would_fit(budgets, preset, card, compute, remedies):
    with pytest.raises(InputError, match=f"this GPU has {card}.0 GB") as refusal:
        budgets("r_zero", preset, card, compute=compute)
    for remedy in remedies:
        assert remedy in str(refusal.value)
        changes = params_file.parse_assignment(remedy, configure({}).settings)
        budgets("r_zero", preset, card, **merge({"compute": compute}, changes))


def test_plan_shows_the_sizes_and_no_command_starts_what_cannot_fit(cli, random_model, monkeypatch):
    cli(*init_arguments("w", random_model, "compute.sample_batch=null"))
    rows = {row["stage"]: row for row in json.loads(cli("plan", "--format", "json").stdout)}
    assert (rows["train_solver"]["sample_batch"], rows["train_solver"]["train_batch"]) == (64, 4)
    assert rows["solve"]["train_batch"] is rows["verify"]["worst_case_gb"] is None
    cli("stage", "check", "--round", 0)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1000))
    for command in (["plan"], ["run"], ["stage", "pin_model", "--round", 0]):
        assert "with batches of one" in cli(*command, code=2).stderr
    assert not Path("rounds/model.json").exists()


@pytest.mark.parametrize("preset", ["gpu", "paper"])
def test_a_preset_for_gpus_never_runs_on_a_cpu(cli, folder_of, monkeypatch, preset):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    cli("init", "w", "--preset", preset, *sets(f"model.name={folder_of('Qwen3-4B')}"))
    assert "each GPU needs at least" in cli("plan").stderr
    cli("stage", "check", "--round", 0)
    for command in (["run"], ["stage", "pin_model", "--round", 0]):
        assert "driver 580" in cli(*command, code=2).stderr
    assert not Path("rounds/model.json").exists()
