"""Whole runs of a tiny model through real Prefect, DVC and MLflow, started as users do."""

import json
import os
import re
import shutil
import subprocess
from base64 import b64encode
from pathlib import Path

import httpx
import psutil
import pytest
from helpers import (
    BIN,
    gone,
    init_arguments,
    outputs,
    planned,
    query,
    sets,
    shell,
    wait_until,
)
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts

from coevo_core.children import python_child
from flows.mlflow.address import safe_name
from flows.pipeline import Pipeline
from flows.workspace import PARAMS, Params
from flows.workspace.servers import await_health, free_port

ROUND = [
    "train_challenger",
    "generate",
    "solve",
    "verify",
    "filter",
    "train_solver",
    "evaluate",
    "watch",
]
START = ["load_data", "pin_model", "evaluate"]
NAME = "it's a run"


def in_round(round, stages=ROUND):
    return [f"{stage}_{round}" for stage in stages]


def go(runner, folder, *assignments):
    """The stages that really ran, bookkeeping aside."""
    if runner == "prefect":
        printed = shell("coevo", "run", *sets(*assignments), cwd=folder).stderr
        ran = [f"{name}_{round}" for round, name in re.findall(r"\] round (\d+) (\w+)", printed)]
    else:
        if assignments:
            os.chdir(folder)
            PARAMS.write_text(Params.read(assignments).text)
            shell("coevo", "plan", cwd=folder)
        ran = re.findall(r"Running stage '(\w+)'", shell("dvc", "repro", cwd=folder).stdout)
    return [name for name in ran if not name.startswith(("check", "track"))]


def mlflow_state(folder):
    client = MlflowClient(f"sqlite:///{folder}/.coevo/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name(safe_name(NAME)).experiment_id])
    parents = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    return client, parents, [run for run in runs if run not in parents]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, playing_model):
    """One round under Prefect and one under DVC, in a folder that tries to shadow our packages."""
    folders = {}
    for runner in ("prefect", "dvc"):
        parent = tmp_path_factory.mktemp(runner)
        shell("coevo", *init_arguments(NAME, playing_model), cwd=parent)
        folder = folders[runner] = parent / NAME
        (folder / "flows").mkdir()
        for shadow in ("tasks.py", "flows/__init__.py"):
            (folder / shadow).write_text("raise SystemExit('shadowed')")
        assert sorted(go(runner, folder)) == sorted([*in_round(0, START), *in_round(1)])
    return folders


@pytest.fixture
def copy(finished, tmp_path_factory):
    def copy(runner):
        folder = tmp_path_factory.mktemp("copy") / NAME
        shutil.copytree(finished[runner], folder, ignore=shutil.ignore_patterns("pages"))
        os.chdir(folder)
        return folder

    return copy


def test_prefect_and_dvc_write_the_same_bytes(finished):
    assert outputs(finished["prefect"]) == outputs(finished["dvc"])
    locks = [sorted((folder / "dvc.lock").read_text().splitlines()) for folder in finished.values()]
    assert locks[0] == locks[1]
    assert not (finished["dvc"] / ".coevo/prefect").exists()


def test_a_second_call_runs_nothing_under_prefect_or_dvc(finished):
    assert "Running stage" not in shell("dvc", "repro", cwd=finished["prefect"]).stdout
    again = shell("coevo", "run", "--format", "json", cwd=finished["dvc"] / "flows")
    assert "nothing to run" in again.stderr
    assert [(row["round"], row["written"]) for row in json.loads(again.stdout)] == [
        (0, None),
        (1, 16),
    ]


def test_a_run_leaves_only_what_belongs_in_git(finished):
    status = subprocess.check_output(
        ["git", "status", "--porcelain"], cwd=finished["prefect"], text=True
    )
    ours = {
        ".dvc/.gitignore",
        ".dvc/config",
        ".dvcignore",
        ".gitignore",
        "dvc.lock",
        "dvc.yaml",
        "params.yaml",
    }
    assert {line[3:] for line in status.splitlines()} == ours | {"tasks.py", "flows/"}
    assert not re.search(r"[ \['\"]/", (finished["prefect"] / "dvc.yaml").read_text())


def test_the_tables_have_the_promised_columns(finished):
    promised = {
        "questions": "question_id, text",
        "attempts": "question_id, sample, text, answer",
        "votes": "question_id, label, agreement",
        "curriculum": "question_id, kept, reason",
        "rollouts": "role, step, text, reward, advantage",
        "steps": "role, step, loss, grad_norm",
        "evals": "dataset, item_id, greedy, text, correct",
    }
    counts = ", ".join(
        f"(select count(*) from (select round, {c} from {t})) {t}" for t, c in promised.items()
    )
    (row,) = query(finished["prefect"], f"select {counts}")
    assert row["attempts"] == 6 * row["votes"] > 0
    assert (row["questions"], row["curriculum"], row["steps"], row["evals"]) == (16, 16, 2, 24)


@pytest.mark.parametrize("runner", ["prefect", "dvc"])
def test_mlflow_mirrors_the_run(finished, runner):
    client, (run,), children = mlflow_state(finished[runner])
    assert run.data.params["filter.low"] == "0.3"
    history = client.get_metric_history(run.info.run_id, "word_problems/accuracy")
    assert sorted(point.step for point in history) == [0, 1]
    logged = {child.data.tags["role"]: child.data.metrics for child in children}
    for step in query(finished[runner], "from steps"):
        assert logged[step["role"]]["grad_norm"] == step["grad_norm"]
    assert "reward_parts/repetition" in logged["challenger"]
    versions = client.search_model_versions()
    assert sorted(version.name for version in versions) == [
        "it_s_a_run-challenger",
        "it_s_a_run-solver",
    ]
    for version in versions:
        saved = Path(
            download_artifacts(version.source, tracking_uri=client.tracking_uri), "coevo.json"
        )
        assert json.loads(saved.read_text())["hash"] == version.tags["hash"]


@pytest.mark.slow
def test_each_runner_continues_the_others_work_with_only_the_new_round(copy):
    first, second = copy("prefect"), copy("dvc")
    assert go("dvc", first, "rounds=2") == go("prefect", second, "rounds=2") == in_round(2)
    assert outputs(first) == outputs(second)
    for folder in (first, second):
        client, (run,), children = mlflow_state(folder)
        history = client.get_metric_history(run.info.run_id, "word_problems/accuracy")
        assert sorted(point.step for point in history) == [0, 1, 2]
        assert len(children) == len(client.search_model_versions()) == 4


@pytest.mark.slow
def test_a_new_band_reruns_from_the_filter_and_the_old_one_comes_back_from_the_cache(copy):
    folder = copy("prefect")
    before = outputs(folder)
    assert go("prefect", folder, "filter.low=0.8", "filter.high=1") == in_round(1, ROUND[4:])
    client, parents, _ = mlflow_state(folder)
    assert sorted(run.data.params["filter.low"] for run in parents) == ["0.3", "0.8"]
    assert len(client.search_model_versions()) == 3

    (folder / "rounds/1/attempts.parquet").unlink()
    assert go("prefect", folder, "filter.low=0.3", "filter.high=0.9") == []
    assert outputs(folder) == before


@pytest.mark.slow
def test_a_new_evaluation_setting_trains_nothing(copy):
    assert go("dvc", copy("prefect"), "eval.limit=2") == ["evaluate_0", "evaluate_1", "watch_1"]


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("compute.train_batch=2", []),
        ("rounds=0", []),
        ("rounds=2", in_round(2)),
        ("filter.high=1", in_round(1, ROUND[4:])),
        ("generate.questions=20", in_round(1, ROUND[1:])),
        ("train_solver.kl=0.5", in_round(1, ROUND[5:])),
        ("solve.stopping=esc", in_round(1, ROUND[2:])),
        ("eval.limit=2", ["evaluate_0", "evaluate_1", "watch_1"]),
        ("seed=1", in_round(1)),
        ("control=format_only", in_round(1)),
        ("early_stop.alarms=one_label", []),
        ("model.precision=bfloat16", ["pin_model_0", "evaluate_0", *in_round(1)]),
    ],
)
def test_a_setting_makes_exactly_its_stages_stale(copy, cli, assignment, expected):
    copy("dvc")
    PARAMS.write_text(Params.read([assignment]).text)
    assert planned(cli) == expected


def test_deleting_a_section_brings_its_defaults_and_reruns(copy, cli):
    copy("dvc")
    PARAMS.write_text(re.sub(r"(?m)^filter:.*\n(  .*\n)+", "", PARAMS.read_text()))
    assert planned(cli) == in_round(1, ROUND[4:])


def test_dvc_refuses_an_outdated_graph(copy):
    folder = copy("dvc")
    original = PARAMS.read_text()
    PARAMS.write_text(Params.read(["rounds=2"]).text)
    assert "Run `coevo plan`" in shell("dvc", "repro", cwd=folder, code=255).stderr
    # The other way round, params.yaml is again as dvc.lock remembers it.
    Pipeline(Params.read()).save()
    PARAMS.write_text(original)
    assert "Run `coevo plan`" in shell("dvc", "repro", cwd=folder, code=255).stderr
    assert not (folder / "rounds/2").exists()


@pytest.mark.slow
def test_a_users_recipe_runs_and_editing_it_makes_its_stages_stale(copy):
    folder = copy("dvc")
    source = "from coevo.extend import RZero\nclass Mine(RZero):\n    summary = 'mine'\n"
    (folder / "mine.py").write_text(source)
    PARAMS.write_text(
        PARAMS.read_text().replace("r_zero", "mine:Mine").replace("rounds: 1", "rounds: 0")
    )
    shell("coevo", "plan", cwd=folder)
    assert go("dvc", folder) == ["evaluate_0"]
    (folder / "mine.py").write_text(source + "# edited\n")
    assert "evaluate" in shell("coevo", "plan", cwd=folder).stdout


@pytest.mark.slow
def test_mlflow_is_rebuilt_from_the_files_and_its_outage_fails_nothing(copy):
    folder = copy("dvc")
    (folder / ".coevo/mlflow.db").unlink()
    down = {
        "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{free_port()}",
    }
    assert "MLflow was not updated" in shell("coevo", "run", cwd=folder, env=down).stderr
    assert go("prefect", folder) == []
    client, (run,), _ = mlflow_state(folder)
    assert len(client.get_metric_history(run.info.run_id, "word_problems/accuracy")) == 2
    assert len(client.search_model_versions()) == 2


@pytest.mark.slow
def test_a_remote_tracking_server_gets_the_run_and_serves_its_models(copy, tmp_path):
    folder, address = copy("dvc"), f"http://127.0.0.1:{(port := free_port())}"
    command = ["server", "--backend-store-uri=sqlite:///remote.db", "--workers=1", f"--port={port}"]
    quiet = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with python_child("mlflow", command, cwd=tmp_path, env=quiet) as server:
        await_health(f"{address}/health", "MLflow", server)
        remote = {"MLFLOW_TRACKING_URI": address}
        assert "not updated" not in shell("coevo", "run", cwd=folder, env=remote).stderr
        shutil.rmtree(folder)
        ask = (
            "import mlflow, sys; print(mlflow.pyfunc.load_model(sys.argv[1]).predict(['Sum 1 2']))"
        )
        name = f"models:/{safe_name(NAME)}-solver@latest"
        for own in ("tasks.py", "flows.py"):
            (tmp_path / own).write_text("raise SystemExit('the wrong module')")
        notebook = remote | {"PYTHONSAFEPATH": ""}
        assert "boxed" in shell("python", "-c", ask, name, cwd=tmp_path, env=notebook).stdout


def test_metric_names_are_made_safe():
    assert safe_name("pass@4") == "pass_at_4"


@pytest.mark.slow
def test_a_dead_prefect_server_is_one_clear_error(copy):
    env = {
        "PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api",
        "PREFECT_HOME": ".coevo/elsewhere",
    }
    error = shell("coevo", "run", "--set", "seed=1", cwd=copy("dvc"), code=2, env=env).stderr
    assert "no Prefect server answers" in error


@pytest.mark.slow
def test_a_killed_run_leaves_no_process_and_no_lock(copy):
    folder = copy("prefect")
    arguments = [BIN / "coevo", "run", "--set", "eval.limit=3"]
    with subprocess.Popen(arguments, cwd=folder, stderr=subprocess.DEVNULL) as run:
        wait_until((folder / ".coevo/work/evaluate-0").exists)
        family = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    assert len(family) >= 4  # Prefect and the stage, each with its guard
    wait_until(lambda: all(map(gone, family)), seconds=30)
    assert go("dvc", folder) == ["evaluate_0", "evaluate_1", "watch_1"]


@pytest.mark.slow
def test_a_prefect_server_that_goes_away_loses_no_finished_stage(copy, cli):
    folder, arguments = copy("prefect"), [BIN / "coevo", "run", "--set", "rounds=2"]
    options = {"env": os.environ | {"PREFECT_CLIENT_MAX_RETRIES": "0"}, "text": True}
    with subprocess.Popen(arguments, cwd=folder, stderr=subprocess.PIPE, **options) as run:
        wait_until((folder / ".coevo/work/train_challenger-2").exists)
        family = psutil.Process(run.pid).children(recursive=True)
        [one for one in family if "uvicorn" in one.cmdline()][-1].kill()
        error = run.communicate()[1]
    assert (run.returncode, "Traceback" in error) == (1, False), error
    assert "the Prefect server went away" in error
    assert planned(cli) == []  # the round under way needs no server


@pytest.mark.slow
def test_runs_appear_later_in_the_ui_and_a_failed_stage_fails_its_flows(copy):
    folder, prefect, mlflow = copy("prefect"), free_port(), free_port()
    arguments = [BIN / "coevo", "ui", "--prefect-port", str(prefect), "--mlflow-port", str(mlflow)]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, text=True) as ui:
        try:
            link, _, secret = ui.stdout.readline().strip().partition("#")
            assert link == f"Prefect  http://127.0.0.1:{prefect}/sign-in?mlflow={mlflow}"
            headers = {"Authorization": f"Basic {b64encode(secret.encode()).decode()}"}
            family = {process.pid for process in psutil.Process(ui.pid).children(recursive=True)}
            listening = [
                connection.laddr
                for connection in psutil.net_connections()
                if connection.status == psutil.CONN_LISTEN and connection.pid in family
            ]
            assert set(map(tuple, listening)) == {("127.0.0.1", prefect), ("127.0.0.1", mlflow)}

            def read(kind):
                return httpx.post(
                    f"http://127.0.0.1:{prefect}/api/{kind}/filter",
                    headers=headers,
                    trust_env=False,
                ).json()

            assert {flow["name"] for flow in read("flows")} >= {"evolve", "round"}
            assert [run["state_type"] for run in read("flow_runs")] == ["COMPLETED"] * 3
            tasks = read("task_runs")
            assert {task["name"] for task in tasks} >= set(ROUND)
            assert {task["state_type"] for task in tasks} == {"COMPLETED"}
            assert any("kept" in line["message"] for line in read("logs"))
            summaries = {artifact["key"]: artifact["data"] for artifact in read("artifacts")}
            assert summaries.keys() == {"round-0", "round-1", "summary"}
            assert "word_problems" in summaries["round-1"]
            models = f"http://127.0.0.1:{mlflow}/api/2.0/mlflow/registered-models/search"
            found = httpx.get(models, auth=("coevo", secret), trust_env=False).json()
            assert len(found["registered_models"]) == 2

            failed = shell("coevo", "run", "--set", "train_solver.prompts=99", cwd=folder, code=2)
            assert failed.stderr.count("the filter kept") == 1
            assert [run["state_type"] for run in read("flow_runs")].count("FAILED") == 2
        finally:
            ui.terminate()
