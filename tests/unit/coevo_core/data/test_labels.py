"""A file of labels reads the same under any usual header."""

from pathlib import Path

import pytest

from coevo_core.data.labels import Label, read_labels


@pytest.mark.parametrize("header", ["", "label\n", "Category\n", "intents\n"])
@pytest.mark.parametrize("name", ["labels.txt", "labels.csv"])
def test_one_label_on_each_line(name, header):
    Path(name).write_text(f"{header}tea: a hot drink\ncake\n", "utf-8")
    assert read_labels(Path(name), print) == [Label("tea", "a hot drink"), Label("cake")]
