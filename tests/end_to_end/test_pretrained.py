"""The demo and the smoke preset on a real pretrained model: `make test-all`."""

import re
import shutil

import pytest
from helpers import SELF_CONTAINED, outputs, query, shell
from paths import ROOT
from recipes.families import RELATIVES
from recipes.tiny_runs import learners

from coevo_core.recipes.catalog import configure, preset_values
from tasks.catalog import stages_of
from tasks.files import SOLVER

pytestmark = pytest.mark.slow


def test_the_demo_beats_its_best_free_baseline_and_ends_with_grpo(tmp_path):
    shell("coevo", "init", "w", "--preset", "smoke", cwd=tmp_path)
    shutil.copy(ROOT / "params.yaml", folder := tmp_path / "w")
    shutil.copytree(ROOT / "examples", folder / "examples")
    said = shell("coevo", "run", cwd=folder).stderr
    assert "Verdict: better." in said and "after   right  SELECT" in said and "Alarm" not in said
    assert query(folder, "from scores where headline and round = 2")[0]["change_low"] > 0
    by_grpo = "select role from rollouts where round = 2 and advantage < 0"
    assert {row["role"] for row in query(folder, by_grpo)} == {"challenger", "solver"}


def test_smoke_trains_both_roles_and_gives_the_same_bytes_under_prefect_and_dvc(tmp_path):
    for name in ("prefect", "dvc"):
        shell(
            "coevo", "init", name, "--preset", "smoke", "--set", "compute.device=cpu", cwd=tmp_path
        )
    run = shell("coevo", "run", cwd=tmp_path / "prefect")
    shell("dvc", "repro", cwd=tmp_path / "dvc")
    assert outputs(tmp_path / "prefect") == outputs(tmp_path / "dvc")
    assert re.search(r"about [\d:]+ left", run.stderr)
    steps = query(tmp_path / "dvc", "from steps")
    assert {step["role"] for step in steps} == {"challenger", "solver"}
    assert all(step["signal"] > 0 and step["grad_norm"] > 0.01 for step in steps)
    assert all(step["sampler_gap"] < 0.1 for step in steps)


@pytest.mark.parametrize("recipe", sorted({*SELF_CONTAINED} - {"r_zero", *RELATIVES}))
def test_every_role_of_a_smoke_preset_learns_from_its_own_reward(tmp_path, recipe):
    """DVC runs the round up to the solver's update, and Prefect the rest."""
    shell("coevo", "init", "w", "--recipe", recipe, "--preset", "smoke", cwd=tmp_path)
    folder = tmp_path / "w"
    configured = configure(preset_values(recipe, "smoke"))
    update = next(stage for stage in stages_of(configured, 1) if SOLVER in stage.outputs)
    shell("dvc", "repro", f"{update.name}_1", cwd=folder)
    shell("coevo", "run", cwd=folder)
    assert "up to date" in shell("dvc", "status", cwd=folder).stdout
    rewarded = learners(configured)
    if recipe == "tool_r0":
        rewarded.remove("judge")  # which only borrows the solver's weights
    # SFT learns from equal rewards too, which are then its advantages.
    has_signal = "max(reward) > min(reward) or max(advantage) > 0"
    roles = query(folder, f"select role from rollouts group by role having {has_signal}")
    assert {row["role"] for row in roles} == rewarded
    steps = query(folder, "select max(grad_norm) gradient from steps group by role")
    assert min(step["gradient"] for step in steps) > 0.01
