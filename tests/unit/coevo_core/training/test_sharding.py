"""Full fine-tuning that two processes shard, against one process."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import sharded
import torch
from helpers import wait_until
from paths import SUPPORT

from coevo_core.training import team

pytestmark = pytest.mark.slow
CASES = {
    "tied": {"model": "tied"},
    "untied": {"model": "untied", "gradient_checkpointing": True, "train_batch": 4},
    "no_tree": {"model": "no_tree"},
    "sft": {"model": "tied", "loss": "sft"},
    "dpo": {"model": "untied", "loss": "dpo"},
    "bfloat16": {"model": "tied", "precision": "bfloat16"},
    "resumed": {"model": "tied", "resume": True},
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    sharded.save_models(folder := tmp_path_factory.mktemp("models"))
    return folder


@pytest.fixture(scope="module")
def members(tmp_path_factory, models):
    """Each of two processes' results, by case."""
    folder = tmp_path_factory.mktemp("team")
    with ExitStack() as stack:
        processes = []
        for rank in range(2):
            environment = os.environ | team.member_environment(rank, 2, folder)
            command = [sys.executable, "-m", "sharded", models, json.dumps(CASES)]
            paths = [str(SUPPORT), *filter(None, [environment.get("PYTHONPATH")])]
            environment |= {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}
            processes.append(
                stack.enter_context(subprocess.Popen(command, cwd=folder, env=environment))
            )
            stack.callback(processes[-1].kill)
        wait_until(lambda: any(s := [p.poll() for p in processes]) or None not in s, seconds=600)
        assert [process.poll() for process in processes] == [0, 0]
    return [torch.load(folder / f"results-{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("case", ["tied", "untied", "no_tree", "sft", "dpo"])
def test_two_processes_hold_half_each_and_make_one_processs_update(members, models, case):
    options = dict(CASES[case])
    alone = sharded.update(models / options.pop("model"), Path("alone"), **options)
    held = alone.pop("held")
    assert sum(member[case]["held"] for member in members) == held
    assert members[0][case]["held"] < 0.51 * held
    for name, expected in alone.items():
        for member in members[:1] if name == "squares" else members:
            assert sharded.distance(member[case][name], expected) < 1e-3, name


def test_bfloat16_is_no_further_from_float32_than_in_one_process(members, models):
    alone = sharded.update(models / "tied", Path("alone"), precision="bfloat16")["gradient"]
    exact, found = (members[0][case]["gradient"] for case in ("tied", "bfloat16"))
    assert 0 < sharded.distance(found, exact) < 2 * sharded.distance(alone, exact)


def test_a_sharded_checkpoint_resumes_and_ends_as_an_unbroken_run(members):
    for member in members:
        assert all(torch.equal(member["resumed"][n], value) for n, value in member["tied"].items())


def test_a_process_waits_for_as_long_as_another_may_sample(members):
    assert members[0]["timeout"] > 24 * 3600
