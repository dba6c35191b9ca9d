"""Packs the libraries that the GPU check needs, for Linux on x86-64 with Python 3.12.

The machine that runs it must have PyTorch, and so NumPy and SymPy. The versions are those that are
installed here. coevo relies on details of transformers, PEFT and Accelerate, so those come too.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

NEEDED = [
    *("accelerate", "peft", "transformers", "trl"),
    *("beautifulsoup4", "math-verify", "pillow", "pint", "psutil", "pyarrow", "pydantic", "pytest"),
    *("python-dateutil", "ruamel.yaml", "scipy"),
]
ALWAYS_THERE = ["torch", "numpy", "sympy", "mpmath", "hf-xet"]  # the last only downloads
TARGET = {"python_version": "3.12", "python_full_version": "3.12.0", "platform_machine": "x86_64"}
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(17, 29))]
UNUSED = [
    *("**/__pycache__", "**/*.pyi", "**/*.pyx", "**/*.pxd", "bin"),
    *("pandas/tests", "scipy/**/tests", "scipy/io", "transformers/models/*/modular_*.py"),
    *("pyarrow/tests", "pyarrow/include", "pyarrow/src", "pyarrow/*flight*", "pyarrow/_substrait*"),
    "pyarrow/*_s3*",
    *("bitsandbytes/*_rocm*", "bitsandbytes/*_xpu*", "bitsandbytes/*_cuda1[12]*"),
    *("prefect/server/ui*", "mlflow/server/js"),
]


def closure(wanted, without):
    """Returns the installed distributions that are wanted, and all that they require."""
    found, seen, waiting = {}, set(), [*map(Requirement, wanted)]
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras}:
            if name in without or (name, extra) in seen:
                continue
            seen.add((name, extra))
            found[name] = distribution(name)
            for need in map(Requirement, found[name].requires or ()):
                if not need.marker or need.marker.evaluate(TARGET | {"extra": extra}):
                    waiting.append(need)
    return found.values()


def gather(packages, site):
    """Copies the pure Python packages, and downloads the others for the target's Python."""
    compiled = []
    for package in packages:
        if "-none-any" not in package.read_text("WHEEL"):
            compiled.append(f"{package.name}=={package.version}")
            continue
        for file in package.files:
            if ".." not in file.parts and file.suffix != ".pyc":
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file.locate(), site / file)
    options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", f"--target={site}"]
    target = ["--python-version=3.12", *(f"--platform={name}" for name in PLATFORMS)]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, *target, *compiled], check=True
    )
    # coevo's code travels beside the libraries, and needs its version and its MLflow plug-in.
    (site / "coevo.dist-info").mkdir()
    for name in ("METADATA", "entry_points.txt"):
        (site / "coevo.dist-info" / name).write_text(distribution("coevo").read_text(name))
    for path in [path for pattern in UNUSED for path in site.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    subprocess.run(["strip", "--strip-debug", *site.rglob("*.cpython-312-*.so")], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--add", nargs="*", default=[], help="more packages, such as prefect")
    parser.add_argument("--omit", nargs="*", default=[], help="packages that the machine has")
    options = parser.parse_args()
    without = {*map(canonicalize_name, ALWAYS_THERE + options.omit)}
    with tempfile.TemporaryDirectory() as folder:
        gather(closure(NEEDED + options.add, without), Path(folder, "site"))
        packed = Path(folder, "packed")
        subprocess.run(
            ["tar", "-I", "xz -T0 --x86 --lzma2=dict=64MiB", "-cf", packed, "-C", folder, "site"],
            check=True,
        )
        options.archive.parent.mkdir(exist_ok=True)
        shutil.move(packed, options.archive)


if __name__ == "__main__":
    main()
