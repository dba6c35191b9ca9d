"""What coevo imports is declared, and a missing extra is one clear message."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from helpers import sets
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from paths import ROOT

from coevo_core.extras import EXTRAS
from coevo_core.grading import instructions

PACKAGES = [file.parent.name for file in ROOT.glob("*/__init__.py")]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PEERS = {"llama_cpp"}  # `coevo bench` measures it only if the user has built it


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_every_imported_package_is_declared_and_each_extra_lists_its_own():
    owners = packages_distributions()

    def provided(requirements):
        names = {canonicalize_name(Requirement(line).name) for line in requirements}
        return {name for name, own in owners.items() if names & {*map(canonicalize_name, own)}}

    files = (file for package in PACKAGES for file in (ROOT / package).rglob("*.py"))
    used = {name for file in files for name in imported(file)}
    optional = {name for modules in EXTRAS.values() for name in modules}
    known = {*sys.stdlib_module_names, *PACKAGES, *PEERS, "vllm"}
    assert used - known - provided(PROJECT["dependencies"]) == optional
    for extra, modules in EXTRAS.items():
        assert provided(PROJECT["optional-dependencies"][extra]) >= set(modules)


@pytest.fixture
def bare(monkeypatch):
    for module in (name for modules in EXTRAS.values() for name in modules):
        monkeypatch.setitem(sys.modules, module, None)
    instructions._ifeval.cache_clear()


@pytest.mark.parametrize(
    ("recipe", "assignment", "extra"),
    [
        ("spice", "corpus.path=docs", "documents"),
        ("opensir", "rounds=1", "embeddings"),
        ("dr_zero", "retrieval.method=dense", "embeddings"),
        ("seif", "rounds=1", "instructions"),
        ("r_zero", "eval.datasets=rules.jsonl", "instructions"),
    ],
)
def test_a_missing_extra_is_named_before_anything_is_made(cli, bare, recipe, assignment, extra):
    Path("docs").mkdir()
    Path("docs/a.html").write_text("<p>The tide is high.</p>")
    Path("rules.jsonl").write_text(
        '{"prompt": "Hi.", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}\n'
    )
    arguments = ("--recipe", recipe, "--preset", "smoke", *sets(assignment))
    (line,) = cli("init", "w", *arguments, code=1).stderr.splitlines()
    assert line.endswith(f"pip install 'coevo[{extra}]'") and not Path("w").exists()
