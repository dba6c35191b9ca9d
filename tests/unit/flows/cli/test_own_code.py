"""Where a new workspace finds the user's recipe."""

import os
from pathlib import Path

import pytest
from helpers import init_arguments, shell

RECIPE = "from coevo.extend import RZero\n\n\nclass Own(RZero):\n    pass\n"


@pytest.mark.parametrize("is_absolute", [True, False])
def test_a_recipe_is_copied_only_if_runs_will_import_the_copy(
    cli, monkeypatch, playing_model, is_absolute
):
    (file := Path(f"on_path_{is_absolute}.py")).write_text(RECIPE)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()) if is_absolute else ".", prepend=os.pathsep)
    cli(*init_arguments("w", playing_model), "--recipe", f"{file.stem}:Own")
    assert Path.cwd().name == "w" and file.exists() != is_absolute
    shell("coevo", "stage", "check", "--round", 0, cwd=".")  # which refuses an outdated dvc.yaml
