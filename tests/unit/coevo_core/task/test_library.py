"""The task `library`: reading a package's documentation, and running calls of it."""

import json
from pathlib import Path

import pytest
from helpers import needs_bwrap

from coevo_core import scheduler
from coevo_core.config.validation import merge
from coevo_core.data.package_docs import read_functions
from coevo_core.errors import InputError
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply


def defined(*names):
    return "\n".join(f'def {name}(n):\n    """Twice `n`."""\n    return 2 * n' for name in names)


def package(**modules):
    for name, source in modules.items():
        (file := Path("kit", *name.split("_IN_")[::-1]).with_suffix(".py")).parent.mkdir(
            exist_ok=True
        )
        file.write_text(source)
    return Path("kit")


def task_on(path, **changes):
    values = merge(preset_values("se_bench", "smoke"), {"library": {"path": str(path)}})
    return configure(merge(values, changes)).task


def test_functions_are_named_as_a_caller_would_name_them():
    path = package(
        __init__="from ._core import one, two as too\nfrom .deep import *\nraise SystemExit",
        _core=defined("one", "two", "hidden"),
        extra=defined("three", "_private") + "\ndef bare(): pass",
        __init___IN_deep="from kit.deep.inner import four",
        inner_IN_deep=defined("four"),
        test_it_IN_tests=defined("test_it"),
    )
    names = {function.name for function in read_functions(path)}
    assert names == {"kit.one", "kit.too", "kit.extra.three", "kit.four"}


@pytest.mark.parametrize(
    ("source", "cause"),
    [("def f(:", "not valid Python"), ("def f(): pass", "no public function"), (None, "neither")],
)
def test_a_package_that_cannot_be_learned_is_refused(source, cause):
    with pytest.raises(InputError, match=f"library.path: .*{cause}"):
        task_on(package(__init__=source) if source else ".").validate()


@needs_bwrap
@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ("kit.f(2)", None),
        ("`kit.f(1) + 2`", None),
        ("```python\nfrom kit import f\nprint(f(2))\n```", None),
        ("2 * 2", "does not call the library"),
        ("import kit\n4", "does not call the library"),
        ("kit.g(2)", "AttributeError"),
        ("open(kit.__file__, 'w') and kit.f(2)", "Error"),
        ("It is four.", "no_answer"),
    ],
)
def test_a_reply_is_right_if_it_gets_the_value_through_the_library(reply, error):
    task = task_on(package(__init__=defined("f")))
    check = scheduler.run(task.check(PoolEntry(0, "", "", "kit.f(2)"), Reply((), text=reply)))
    assert (check.value, check.weight) == (not error, 1)
    assert error in check.problem if error else not check.problem


@needs_bwrap
def test_a_library_gets_only_the_dependencies_that_are_named():
    path = package(__init__=f"import idna\n{defined('f')}")
    with pytest.raises(InputError, match=r"No module named 'idna'.*library.requires"):
        task_on(path).validate()
    with pytest.raises(InputError, match="nope is not installed"):
        task_on(path, library={"requires": ["nope"]}).validate()
    task_on(path, library={"requires": ["idna"]}).validate()


@needs_bwrap
def test_a_test_row_whose_call_fails_is_refused():
    Path("test.csv").write_text("question,call\nDouble 2.,kit.f(2)\nDouble it.,kit.f()")
    with pytest.raises(InputError, match=r"test.csv: the call of the row 2 fails: TypeError"):
        task_on(package(__init__=defined("f")), eval={"datasets": ["test.csv"]}).validate()


def test_a_scrambled_library_answers_its_own_tasks_under_names_that_follow_the_seed(cli):
    first, other = (Path(cli("scramble", n, "--seed", n).stdout.strip()) for n in (1, 2))
    names = [{one.name.partition(".")[2] for one in read_functions(p)} for p in (first, other)]
    assert len(names[0]) == 40 and names[0].isdisjoint(names[1])
    exec(first.read_text(), library := {})
    sets = {path.stem: path.read_text().splitlines() for path in first.parent.glob("*.jsonl")}
    assert {name: len(rows) for name, rows in sets.items()} == {
        "validation": 120,
        "test": 240,
        "several": 120,
    }
    for row in (json.loads(line) for lines in sets.values() for line in lines):
        assert eval(row["call"].replace(f"{first.stem}.", ""), library) is not None
        assert not any(name in row["question"] for name in names[0])


@needs_bwrap
def test_a_reply_to_a_label_that_fails_is_not_scored():
    task = task_on(package(__init__=defined("f")))
    check = scheduler.run(task.check(PoolEntry(0, "", "", "kit.f()"), Reply((), text="kit.f(2)")))
    assert (check.weight, check.problem) == (0, "label_fails")
