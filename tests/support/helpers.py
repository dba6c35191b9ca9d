"""Builders that several test files share."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from paths import ROOT

from coevo_core import scheduler
from coevo_core.config.roles import Role
from coevo_core.config.schema import Allocation, Model, Prompts, Tuning
from coevo_core.config.validation import validate
from coevo_core.evaluation.eval_sets import no_judge
from coevo_core.hashing import digest_files
from coevo_core.models.loading import load_trainee
from coevo_core.models.source import pin
from coevo_core.models.weights import base_weights
from coevo_core.prompting import Prompter
from coevo_core.recipes.catalog import RECIPES
from coevo_core.recipes.questions.r_zero import RZero, RZeroSettings
from coevo_core.records import Attempt
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.role_models import RoleModels
from coevo_core.task.catalog import BY_KIND
from flows.cli import main
from flows.dvc import staleness
from flows.pipeline import Pipeline
from flows.run.preparation import save_plan
from flows.workspace import Params

BIN = Path(sys.executable).parent
DEVICE = os.environ.get("COEVO_TEST_DEVICE", "cpu")
SHARED = ROOT.parent / "shared/data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="no public data beside the checkout")
needs_bwrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
# The others need a user's own files, and have tests of their own.
SELF_CONTAINED = [name for name, recipe in RECIPES.items() if not recipe.schema().task]
# The stages of one round of R-Zero.
R_ZERO_STAGES = ["train_challenger", "generate", "solve", "verify", "filter", "train_solver"]
R_ZERO_STAGES += ["evaluate", "watch"]
TINY_RUN = (
    "model.precision=float32",
    f"compute.device={DEVICE}",
    "challenger.max_tokens=24",
    "solver.max_tokens=16",
    "train_challenger.learning_rate=0.001",
    "train_solver.learning_rate=0.001",
    "train_solver.prompts=2",
    "generate.questions=16",
    "eval.limit=4",
)


def sets(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


def init_arguments(folder, model, *assignments):
    return [
        "init",
        folder,
        "--preset",
        "smoke",
        *sets(f"model.name={model}", *TINY_RUN, *assignments),
    ]


def change(*assignments):
    save_plan(Pipeline(Params.read(assignments)))


def planned(cli):
    rows = json.loads(cli("plan", "--format", "json").stdout)
    return [f"{row['stage']}_{row['round']}" for row in rows]


def run_here(track=False):
    """Runs what is stale in this process, as DVC would. MLflow is left out unless asked for."""
    for node in Pipeline(Params.read()).nodes:
        if (track or node.stage.name != "track") and not staleness.bring_up_to_date(node):
            assert main(node.arguments) == 0
            staleness.record(node)


def shell(program, *arguments, cwd, code=0, env=None):
    """Runs an installed program as a user would. Only `dvc` gets the environment on its PATH."""
    others = [path for path in os.environ["PATH"].split(os.pathsep) if Path(path) != BIN]
    path = os.pathsep.join([str(BIN)] * (program == "dvc") + others)
    result = subprocess.run(
        [BIN / program, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PATH": path} | (env or {}),
        capture_output=True,
        text=True,
    )
    assert result.returncode == code, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def query(folder, sql):
    return json.loads(shell("coevo", "query", sql, "--format", "json", cwd=folder).stdout)


def outputs(folder):
    files = [path for path in (folder / "rounds").rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): digest_files([path]) for path in files}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return found


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def r_zero(**values):
    return RZero(validate(RZeroSettings, values), round=1)


def grade(recipe, work):
    """Grades pairs of a held-out question and a reply, each by the task of its kind."""
    graded = (BY_KIND[item.kind](recipe.settings).grade(item, one, no_judge) for item, one in work)
    return scheduler.run(scheduler.gather(graded))


def attempts(*answers):
    return [
        Attempt(1, "q", sample, "", answer, answer is None, 1, "w")
        for sample, answer in enumerate(answers)
    ]


def make_models(
    folder,
    *,
    method=None,
    weights=None,
    device=DEVICE,
    precision="float32",
    prompts=None,
    **compute,
):
    """With a `method`, the solver is in training."""
    base = pin(Model(name=str(folder)), precision)
    weights = {"solver": base_weights(base)} | (weights or {})
    prompter = Prompter(base.name, base.hub_revision, prompts or Prompts())
    trainee = method and load_trainee(base, weights["solver"], Tuning(method=method), device, 0)
    own = Allocation(**{"packed_bytes": 1e9 * (device == "cpu")} | compute)
    return RoleModels(base, weights, prompter, 1024, device, own, method and "solver", trainee)


def as_on_cuda(monkeypatch):
    """Makes a CPU sample as a GPU does, though with no graph, and grow its cache early."""
    monkeypatch.setattr("coevo_core.sampling.transformers_sampler.can_pack", lambda _: False)
    monkeypatch.setattr("coevo_core.sampling.continuous.REPLAYED_ON", "cpu")
    monkeypatch.setattr("coevo_core.sampling.continuous.GROWTH", 8)
    monkeypatch.setattr("coevo_core.sampling.cuda_graph.PLAIN_CALLS", float("inf"))


def make_policy(models, sampler, role="solver", **settings):
    return Policy(role, Role(**settings), models.weights[role].hash, sampler, models.prompter)


def save_example(name, page="docs/extending.md"):
    """Writes the page's example of that name to a module, and returns its name as a recipe."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    (code,) = [block for block in blocks if f"class {name}(" in block]
    Path(f"my_{name}.py").write_text(code)
    return f"my_{name}:{name}"
