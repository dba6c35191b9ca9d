"""Makes a new workspace."""

import logging
import os
import subprocess
from pathlib import Path

from coevo_core.errors import InputError, RunError
from tasks.files import ROUNDS
from tasks.stage import LOCAL

IGNORED = f"/{ROUNDS}/\n{LOCAL}/\n/report.html\n/start/\n/dvc_plots/\n__pycache__/\n"
DVC_CORE = {"analytics": False, "check_update": False}


def check_unused(folder: Path, command: str) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is already in use; `coevo {command}` needs a new or empty folder"
        )


def start_git_and_dvc() -> None:
    """Starts both in the working folder, and commits nothing, so it needs no git identity."""
    from dvc.repo import Repo

    git = subprocess.run(["git", "init", "--quiet"], capture_output=True, text=True)
    if git.returncode:
        raise RunError(f"git init failed: {git.stderr.strip()}")
    Path(".gitignore").write_text(IGNORED)
    prepare_dvc()
    with Repo.init() as repo, repo.config.edit() as config:
        config["core"].update(DVC_CORE)
    prepare_dvc()


def prepare_dvc() -> None:
    """Quietens DVC, and gives it a site cache of our own if the shared one is not writable.

    Ours cannot be a relative path in DVC's settings, because queued experiments fail on that.
    """
    from dvc.config import Config
    from dvc.dirs import site_cache_dir

    logging.getLogger("dvc").setLevel(logging.ERROR)
    own, shared = str(LOCAL.resolve() / "dvc"), Path(site_cache_dir(), "repo")
    nearest = next(folder for folder in (shared, *shared.parents) if os.access(folder, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        os.environ["DVC_SITE_CACHE_DIR"] = own
    if os.environ.get("DVC_SITE_CACHE_DIR") == own and Path(".dvc").is_dir():
        with Config(".dvc").edit("local") as config:  # for the `dvc` command
            config["core"]["site_cache_dir"] = own
