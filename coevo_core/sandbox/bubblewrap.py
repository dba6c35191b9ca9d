"""Builds the command that starts the sandbox's server, with all of this machine that it can see."""

import os
import shutil
import site
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

from coevo_core.errors import InputError
from coevo_core.sandbox.confinement import SCRATCH

LIBRARIES = ("numpy", "scipy", "sympy", "mpmath")
PYTHON = str(Path(sys.executable).resolve())
REMEDY = (
    "Install bubblewrap (apt, dnf or conda-forge) and libseccomp on Linux, with user namespaces "
    "allowed. Queries on a SQLite file can do without, if you set sandbox.isolation: sqlite. "
    "Or set it to none, which lets model-written code do all that you can."
)
ENVIRONMENT = {
    "PYTHONPATH": str(Path(__file__).parents[2]),  # with no isolation, it still runs this coevo
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",  # or each thread reserves 64 MB of the limit
}
_SERVER = ("-P", "-m", "coevo_core.sandbox.server")
PACKAGES = "/packages"


def server_command(isolation: str, files: Mapping[str, Path]) -> list[str]:
    """It also shows `files`, read-only, each at the path that is its key."""
    if isolation != "bubblewrap":
        return [sys.executable, *_SERVER]
    if not (bwrap := shutil.which("bwrap")):
        raise InputError(f"model-written code needs a sandbox, and bwrap is missing. {REMEDY}")
    # The server needs these to confine each cell, which then gives them up.
    capabilities = ["SYS_ADMIN", *(["SETUID", "SETGID", "KILL"] if os.getuid() == 0 else [])]
    return [
        *(bwrap, "--new-session", "--hostname", "sandbox", "--cap-drop", "ALL"),
        *(f"--unshare-{space}" for space in ("ipc", "pid", "net", "uts")),
        *(["--unshare-user"] if os.getuid() else []),
        *(word for name in capabilities for word in ("--cap-add", f"CAP_{name}")),
        *_mounts(files),
        *("--dir", SCRATCH, "--remount-ro", "/", "--chdir", "/"),
        *("--setenv", "PYTHONPATH", PACKAGES, PYTHON, "-S", *_SERVER),
    ]


def installed(libraries: Sequence[str]) -> dict[str, Path]:
    """Maps the files of installed libraries to their places in the sandbox."""
    return {
        f"{PACKAGES}/{top}": Path(str(found.locate_file(top)))
        for found in map(distribution, libraries)
        for top in sorted({file.parts[0] for file in found.files or ()} - {"..", "__pycache__"})
    }


def _mounts(files: Mapping[str, Path]) -> list[str]:
    system = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache")
    python = (PYTHON, f"{sys.base_prefix}/lib", sysconfig.get_path("stdlib"))
    shown = {f"{PACKAGES}/coevo_core/sandbox": Path(__file__).parent, **files}
    shown |= {path: Path(path) for path in (*system, *python)}
    shown |= {path: Path(path) for path in (os.path.realpath(path) for path in python)}
    for name in LIBRARIES:
        if (found := find_spec(name)) and found.origin:
            folder = Path(found.origin).parent
            shown[f"{PACKAGES}/{name}"] = folder
            shown[f"{PACKAGES}/{name}.libs"] = folder.with_suffix(".libs")
    words = []
    for target, source in shown.items():
        if source.exists():
            # Made one by one, because bubblewrap would close them to other users.
            words += [word for up in Path(target).parents[::-1] for word in ("--dir", str(up))]
            words += ["--ro-bind", str(source), target]
    # Installed packages may hold a test's answers, as coevo itself does.
    for hidden in site.getsitepackages([sys.base_prefix]):
        if Path(hidden).is_dir() and any(Path(hidden).is_relative_to(path) for path in shown):
            words += ["--tmpfs", hidden, "--remount-ro", hidden]
    for device in ("/dev/null", "/dev/urandom"):
        words += ["--dir", "/dev", "--dev-bind", device, device]
    return words
