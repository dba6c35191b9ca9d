"""coevo as a package, away from its checkout. Its dependencies are borrowed, to save the time."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import init_arguments
from paths import ROOT

PACKAGES = [file.parent.name for file in ROOT.glob("*/__init__.py")]
SHIPPED = (*PACKAGES, "pyproject.toml", "README.md", "LICENSE")


def call(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_copy_runs_off_the_path_with_no_git_identity(tmp_path, playing_model, form):
    source, home = tmp_path / "source", tmp_path / "a home"
    source.mkdir()
    call("cp", "-r", *(ROOT / name for name in SHIPPED), source)
    call("git", "init", source)
    call("git", "add", "--", ".", ":!*.pyc", cwd=source)
    call(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "commit",
        "-m.",
        cwd=source,
    )
    package = f"git+{source.as_uri()}"
    if form == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir=dist", source)
        (package,) = Path("dist").glob("*.whl")
    call(sys.executable, "-m", "venv", "--without-pip", home / "env")
    python = home / "env/bin/python"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package)
    (packages,) = home.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    shutil.rmtree(source)

    bare = {"HOME": str(home), "PATH": os.defpath, "OMP_NUM_THREADS": "1"}
    for name in PACKAGES:
        assert str(home) in call(python, "-c", f"import {name}; print({name}.__file__)", env=bare)
    coevo, rounds = python.with_name("coevo"), f"rounds={int(form == 'wheel')}"
    call(coevo, *init_arguments("my run", playing_model, rounds), cwd=home, env=bare)
    assert "word_problems" in call(coevo, "run", cwd=home / "my run", env=bare)
