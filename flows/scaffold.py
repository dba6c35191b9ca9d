"""Makes a new workspace."""

import logging
import subprocess
from pathlib import Path

from coevo_core.errors import InputError, RunError
from tasks.files import ROUNDS
from tasks.stage import LOCAL

IGNORED = f"/{ROUNDS}/\n{LOCAL}/\n/report.html\n/dvc_plots/\n__pycache__/\n"
DVC_CORE = {
    "analytics": False,
    "check_update": False,
    # The default is shared by all users of a machine, and often not writable.
    "site_cache_dir": str(LOCAL / "dvc"),
}


def check_unused(folder: Path, command: str) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is already in use; `coevo {command}` needs a new or empty folder"
        )


def start_git_and_dvc() -> None:
    """In the working folder. Nothing is committed, so no git identity is needed."""
    from dvc.repo import Repo

    git = subprocess.run(["git", "init", "--quiet"], capture_output=True, text=True)
    if git.returncode:
        raise RunError(f"git init failed: {git.stderr.strip()}")
    Path(".gitignore").write_text(IGNORED)
    logging.getLogger("dvc").setLevel(logging.ERROR)
    with Repo.init() as repo, repo.config.edit() as config:
        config["core"].update(DVC_CORE)
