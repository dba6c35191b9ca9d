"""Each tutorial's commands, run as they are printed, on the real models that they name."""

import os
import re
import shutil
import subprocess

import pytest
from helpers import BIN
from paths import DOCS, ROOT

TUTORIALS = {
    page.stem: found[1]
    for page in sorted(DOCS.glob("*.md"))
    if (found := re.search(r"^## Try it\n(.*?)^## ", page.read_text(), re.S | re.M))
}


def test_the_first_page_leads_to_every_tutorial_and_their_files_exist():
    assert {*re.findall(r"\(([\w-]+)\.md\) \|", (DOCS / "index.md").read_text())} >= {*TUTORIALS}
    named = re.findall(r"--(?:data|eval|schema) (\w+\.\w+)", "".join(TUTORIALS.values()))
    assert named and {*named} <= {file.name for file in (ROOT / "examples").iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize("page", TUTORIALS)
def test_a_tutorial_ends_with_a_verdict_and_an_export(page, tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "tutorials")
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIALS[page], re.S))
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert "Verdict: " in done.stderr and "stopped early" not in done.stderr, done.stderr
    (exported,) = re.findall(r"coevo export \.\./(\S+)", script)
    assert (folder / exported / "README.md").is_file()
    shutil.rmtree(folder)  # an export takes half a gigabyte
