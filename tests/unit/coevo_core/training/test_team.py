"""Updates that several processes share."""

import re
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
import torch
from helpers import BIN, change, gone, init_arguments, outputs, run_here, shell, wait_until
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load

from coevo_core.config.schema import Compute
from coevo_core.errors import InputError
from coevo_core.training import team
from flows.run import ranks

# Several steps a batch, a reference policy, and passes that do not split evenly.
UNEVEN = ("batches=2", "prompts=2", "prompts_per_update=1", "samples=5", "kl=0.1")
# Among the many unlikely tokens, a rounding error in the weights would change which one is drawn.
UNEVEN += ("top_p=0.9",)


@given(st.lists(st.integers()), st.integers(1, 9))
def test_shares_are_even_and_lose_nothing(items, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(team, "size", lambda: size)
        shares = team.shares(items)
    assert [item for share in shares for item in share] == items
    assert len(shares) == size and max(map(len, shares)) - min(map(len, shares)) <= 1


def test_each_process_gets_a_gpu_of_its_own(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    assert ranks.devices(Compute(processes=2)) == [{"CUDA_VISIBLE_DEVICES": n} for n in "57"]
    with pytest.raises(InputError, match="is 3, and this stage sees 2 CUDA GPUs"):
        ranks.devices(Compute(processes=3))


@pytest.mark.slow
@pytest.mark.parametrize(("role", "method"), [("solver", "lora"), ("challenger", "full")])
def test_two_processes_make_the_update_that_one_makes(cli, select, playing_model, role, method):
    own = [f"train_{role}.{setting}" for setting in UNEVEN]
    cli(
        *init_arguments(
            "w", playing_model, f"tuning.method={method}", "compute.train_batch=2", *own
        )
    )
    run_here()

    def update():
        (file,) = Path("rounds/1", role).glob("*.safetensors")
        steps = select(f"select loss, grad_norm from steps where role = '{role}'")
        rollouts = select(f"select text, advantage from rollouts where role = '{role}'")
        return load(file.read_bytes()), steps, rollouts

    alone = update()
    change("compute.processes=2")
    printed = shell("coevo", "stage", f"train_{role}", "--round", 1, cwd=".").stderr
    shared = update()
    assert printed.count("4/4 steps") == 1 and "resuming" not in printed
    assert shared[2] == alone[2]
    assert shared[1] == [pytest.approx(step, rel=1e-3, abs=1e-6) for step in alone[1]]
    assert any(step["grad_norm"] > 0.01 for step in alone[1])
    # Four steps move a weight by up to 4e-3. AdamW magnifies the rounding of a gradient near 0.
    gaps = torch.cat([(shared[0][name] - alone[0][name]).flatten() for name in alone[0]])
    assert gaps.abs().mean() < 1e-6


@pytest.mark.slow
def test_processes_that_are_killed_resume_and_end_with_the_same_files(cli, playing_model):
    cli(*init_arguments("w", playing_model, "train_solver.batches=12"))
    run_here()
    change("compute.processes=2")
    arguments = ("stage", "train_solver", "--round", "1")
    shell("coevo", *arguments, cwd=".")
    unbroken = outputs(Path())
    shutil.rmtree(".coevo/work")
    with subprocess.Popen([BIN / "coevo", *arguments], stderr=subprocess.DEVNULL) as stage:
        wait_until(lambda: any(Path(".coevo/work").glob("*/*/checkpoint-*/seal")))
        family = psutil.Process(stage.pid).children(recursive=True)
        stage.kill()
    wait_until(lambda: all(map(gone, family)), seconds=30)
    resumed = re.search(r"resuming after step (\d+)", shell("coevo", *arguments, cwd=".").stderr)
    assert int(resumed[1]) < 12
    assert outputs(Path()) == unbroken


TIGHT = """
import os
import torch
from coevo.extend import RZero

passes = []


def run_out(gradient):
    raise torch.OutOfMemoryError


def fail_in_the_third_pass(module, inputs, output):
    if type(module) is torch.nn.Embedding and torch.is_grad_enabled():
        passes.append(module)
    if len(passes) == 3 and "DecoderLayer" in type(module).__name__ and output.requires_grad:
        output.register_hook(run_out)


if os.environ.get("RANK") == "1" and "COEVO_TRAIN_BATCH" not in os.environ:
    torch.nn.modules.module.register_module_forward_hook(fail_in_the_third_pass)


class Tight(RZero):
    pass
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", ["lora", "full"])
def test_when_one_process_runs_out_of_memory_all_go_on_with_smaller_passes(
    cli, select, playing_model, method
):
    (recipe := Path(f"tight_{method}.py").resolve()).write_text(TIGHT)
    own = [f"train_solver.{setting}" for setting in UNEVEN]
    arguments = init_arguments("w", playing_model, f"tuning.method={method}", *own)
    cli(*arguments, "--recipe", f"{recipe.stem}:Tight")
    run_here()
    alone = select(steps := "select loss, grad_norm from steps where role = 'solver'")
    change("compute.processes=2")
    arguments = ("stage", "train_solver", "--round", 1)
    printed = shell("coevo", *arguments, cwd=".").stderr
    assert printed.count("memory ran out") == 1 and "resuming after step 2" in printed
    assert "error" not in printed
    assert select(steps) == [pytest.approx(step, rel=1e-3, abs=1e-6) for step in alone]


@pytest.mark.slow
def test_an_error_in_the_processes_is_shown_once(cli, playing_model):
    cli(*init_arguments("w", playing_model))
    run_here()
    change("compute.processes=2", "train_solver.prompts=99")
    error = shell("coevo", "stage", "train_solver", "--round", 1, cwd=".", code=2).stderr
    assert error.count("the filter kept") == 1
