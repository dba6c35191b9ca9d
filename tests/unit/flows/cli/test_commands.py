"""Commands that need no model to run."""

import csv
import io
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import R_ZERO_STAGES, init_arguments, shell

from coevo_core.recipe.presets import SIZES
from coevo_core.records import Vote
from flows.cli.arguments import parser
from flows.workspace import PARAMS, only_writer
from tasks.parquet import write_rows

LABELS = ["=1+1", "-5", "\x1b[2J", "-x"]


@pytest.fixture
def workspace(cli, random_model, tmp_path):
    cli(*init_arguments("it's [a] folder", random_model, "rounds=2"))
    for round, labels in ((1, [None]), (2, LABELS)):
        path = Path(f"rounds/{round}/votes.parquet")
        path.parent.mkdir(parents=True)
        votes = [Vote(round, f"q{n}", label, 0.5, 2, 0, False, 0) for n, label in enumerate(labels)]
        write_rows(path, Vote, votes, {})
    return Path.cwd()


@pytest.mark.parametrize(
    "preset", [pytest.param(name, marks=[pytest.mark.slow] * (name != "gpu")) for name in SIZES]
)
def test_every_preset_can_be_planned_offline(tmp_path, preset):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    shell("coevo", "init", "w", "--preset", preset, cwd=tmp_path, env=offline)
    plan = shell("coevo", "plan", "--format", "json", cwd=tmp_path / "w", env=offline)
    stages = [row["stage"] for row in json.loads(plan.stdout) if row["round"] == 1]
    assert stages == R_ZERO_STAGES


def test_an_unknown_model_leaves_nothing_behind(tmp_path):
    arguments = ("init", "w", "--set", "model.name=nobody/nothing")
    result = shell("coevo", *arguments, cwd=tmp_path, code=2, env={"HF_HUB_OFFLINE": "1"})
    assert "'nobody/nothing' is no folder" in result.stderr
    assert not (tmp_path / "w").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--recipe", "zero"], "Did you mean 'r_zero'?"),
        (["--preset", "smok"], "Did you mean 'smoke'?"),
        (["--set", "rounds"], "KEY=VALUE"),
        (["--set", "filter=1"], "is a section"),
        (["--set", "filter.lo=1"], "Did you mean 'filter.low'?"),
        (["--set", "rounds=[1"], "rounds"),
        (["--set", "model.name=."], "has no config.json"),
    ],
)
def test_a_bad_init_makes_nothing(cli, arguments, message):
    assert message in cli("init", "w", *arguments, code=2).stderr
    assert not Path("w").exists()


def test_init_inside_a_workspace_starts_from_the_presets_model(cli, playing_model):
    cli(*init_arguments("w", playing_model))
    cli("init", "../other", "--preset", "demo")
    assert "SmolLM2-135M" in Path("../other/params.yaml").read_text()


def test_init_leaves_a_folder_in_use_alone(cli):
    Path("notes.txt").write_text("mine")
    for folder in (".", "notes.txt"):
        assert "already in use" in cli("init", folder, code=2).stderr
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@pytest.mark.parametrize(
    "command",
    ["plan", "run", "ui", "query SQL", "stage solve --round 1", "report", "eval --model best"],
)
def test_a_folder_that_is_no_workspace(cli, command):
    assert "is not in a coevo workspace" in cli(*command.split(), code=2).stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize("assignment", ["rounds=-1", "model.name=no such folder"])
def test_a_bad_set_is_not_saved(cli, workspace, assignment):
    before = PARAMS.read_text()
    error = cli("run", "--set", "seed=5", "--set", assignment, code=2).stderr
    assert error.startswith(f"error: {assignment.partition('=')[0]}")
    assert PARAMS.read_text() == before


def test_a_second_writer_is_refused_and_changes_nothing(workspace):
    before = PARAMS.read_text()
    with only_writer():
        for command in (["run", "--set", "seed=5"], ["stage", "verify", "--round", 1]):
            assert "already running" in shell("coevo", *command, cwd=workspace, code=2).stderr
    assert PARAMS.read_text() == before


def test_someone_elses_pipeline_is_not_overwritten(cli, workspace):
    Path("dvc.yaml").write_text("stages: {mine: {cmd: ls}}\n")
    assert "was not written by coevo" in cli("plan", code=2).stderr
    assert "mine" in Path("dvc.yaml").read_text()


def test_an_unknown_stage_or_round(cli, workspace):
    assert "Did you mean 'solve'?" in cli("stage", "slove", "--round", 1, code=2).stderr
    assert "it has 1, 2" in cli("stage", "solve", "--round", 0, code=2).stderr


def test_a_busy_port_names_its_flag(cli, workspace):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = cli("ui", "--prefect-port", taken.getsockname()[1], code=2).stderr
    assert "--prefect-port" in error


def test_plan_shows_the_rendered_prompts(cli, workspace):
    shown = cli("plan", "--prompts").stdout
    assert "<|turn|>user\n<the question><|turn_end|>\n<|turn|>assistant\n" in shown
    assert "<question>\n...</question>\n\\boxed{..." in shown


def test_plan_shows_every_setting(cli, workspace):
    rows = json.loads(cli("plan", "--settings", "--format", "json").stdout)
    assert {row["key"]: row["value"] for row in rows}["train_solver.clip_high"] == 0.3


def test_recipes_are_listed(cli):
    rows = json.loads(cli("recipes", "--format", "json").stdout)
    assert [row["name"] for row in rows[:2]] == ["r_zero", "ttcs"]
    assert all(row["presets"].startswith("smoke") and " " in row["presets"] for row in rows)
    assert rows[1]["evidence"].startswith("learns on a toy task")


def test_a_query_spans_rounds_from_any_subfolder(cli, workspace):
    os.chdir("rounds/1")
    rows = json.loads(cli("query", "from votes order by all", "--format", "json").stdout)
    assert [row["label"] for row in rows] == [None, *LABELS]


def test_a_table_with_no_files_yet_is_empty(cli, workspace):
    assert cli("query", "select role, loss from steps", "--format", "csv").stdout == "role,loss\r\n"
    assert "loss" in cli("query", "select role, loss from steps").stdout
    assert len(json.loads(cli("query", "show tables", "--format", "json").stdout)) == 29


def test_json_holds_any_result(cli, workspace):
    sql = "select 1.5 a, 'nan'::float a, date '2020-01-02' b, map {'k': [1]} c"
    rows = json.loads(cli("query", sql, "--format", "json").stdout)
    assert rows == [{"a": 1.5, "a_1": None, "b": "2020-01-02", "c": {"k": [1]}}]


def test_model_text_stays_text_in_spreadsheets_and_terminals(cli, workspace):
    sql = "select label from votes where round = 2 order by question_id"
    cells = [row for (row,) in csv.reader(io.StringIO(cli("query", sql, "--format", "csv").stdout))]
    assert cells == ["label", "'=1+1", "-5", "\x1b[2J", "'-x"]
    assert "\\x1b[2J" in cli("query", sql).stdout


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("copy votes to 'out.csv'", "read-only"),
        ("select 1; select 2", "one SELECT"),
        ("drop view votes", "read-only"),
        ("", "one SELECT"),
        ("from read_text('params.yaml')", "disabled"),
        ("select lable from votes", "label"),
        ("selec 1", "syntax error"),
    ],
)
def test_a_bad_query_is_refused(cli, workspace, sql, message):
    assert message in cli("query", sql, code=2).stderr
    assert not Path("out.csv").exists()


def test_help_imports_no_big_library():
    script = (
        "import sys, flows.cli; print({'prefect', 'torch', 'pydantic', 'dvc'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_children_see_that_telemetry_is_off():
    script = "import os, flows.cli; flows.cli.main(['recipes']); os.system('env')"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], text=True, env={"PATH": os.defpath}
    )
    assert set(printed.splitlines()) >= {
        "DO_NOT_TRACK=1",
        "DVC_NO_ANALYTICS=1",
        "HF_HUB_DISABLE_TELEMETRY=1",
        "MLFLOW_DISABLE_TELEMETRY=true",
        "PREFECT_SERVER_ANALYTICS_ENABLED=false",
        "VLLM_NO_USAGE_STATS=1",
    }


def test_the_help_lists_each_command_once_under_a_heading():
    (commands,) = (action.choices for action in parser()._actions if action.choices)
    text = parser().format_help()
    assert sorted(re.findall(r"^  (\w+) ", text, re.M)) == sorted(commands)
    assert "train a model:\n  init " in text
