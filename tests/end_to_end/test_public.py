"""What users may rely on: the reference page and the Python API."""

import re
import subprocess
import sys
from pathlib import Path

import choosing
import pytest
import reference
from helpers import TINY_RUN
from paths import DOCS, ROOT

from coevo import InputError, Workspace
from flows.results.query import VIEWS


def test_the_reference_page_is_true_to_the_code():
    assert (DOCS / "reference.md").read_text() == reference.page(), "run `make reference`"
    assert set(re.findall(r"^\| `(\w+)` \|", (DOCS / "tables.md").read_text(), re.M)) >= {*VIEWS}


def test_the_page_on_choosing_a_recipe_is_true_to_the_code():
    assert (DOCS / "choosing.md").read_text() == choosing.page(), "run `make reference`"


def test_every_link_leads_somewhere_in_the_pages_that_mkdocs_does_not_build():
    for page in (*ROOT.glob("*.md"), ROOT / "examples/README.md"):
        for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page, file, anchor)


@pytest.mark.slow
def test_a_notebook_beside_its_own_tasks_runs_and_reads_a_workspace(playing_model):
    for name in ("tasks", "flows"):
        Path(f"{name}.py").write_text("raise SystemExit('the wrong module')")
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / "running.md").read_text(), re.S)
    tiny = dict(text.split("=") for text in TINY_RUN) | {"model.name": str(playing_model)}
    code = code.replace('settings={"seed": 1}', f"settings={tiny}")
    code += "print(len(questions), list(scores['round']), type(rollouts.parts[0]).__name__)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "16 [0, 1] dict\n", done.stderr
    assert "round 1 train_solver" in done.stderr


@pytest.mark.slow
def test_the_api_raises_a_commands_error_and_keeps_its_types(playing_model):
    with pytest.raises(InputError, match="not a coevo workspace"):
        Workspace("absent")
    with pytest.raises(InputError, match=r"^unknown key 'sed'. Did you mean 'seed'\?$"):
        Workspace.create("w", settings={"sed": 1})
    Path("it's.csv").write_text("question,answer\n1 + 1?,2\n")
    settings = {
        "model.name": playing_model,
        "eval.datasets": [Path("it's.csv")],
        "eval.limit": None,
    }
    workspace = Workspace.create("-w", preset="smoke", settings=settings)
    assert "agreement" in workspace.table("votes").columns
    frame = workspace.query("-- a remark\nselect '007' a, 9007199254740995 a")
    assert frame.to_dict("records") == [{"a": "007", "a_1": 9007199254740995}]
    with pytest.raises(InputError, match="does not exist"):
        workspace.table('votes" limit 1 --')
