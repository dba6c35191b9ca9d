"""An accent counts the same whether it is saved with its letter or apart from it."""

from pathlib import Path

from coevo_core.data.labels import Label, label_key, read_labels
from coevo_core.grading.fields import outcomes

WHOLE, APART = "caf\u00e9", "cafe\u0301"


def test_both_spellings_are_one_label():
    (path := Path("labels.csv")).write_text(
        f"label,example\n{APART},a\n{WHOLE},b\ntea,c\n", "utf-8"
    )
    assert read_labels(path, print) == [Label(WHOLE, "", ("a", "b")), Label("tea", "", ("c",))]
    assert label_key(APART) == label_key(WHOLE)


def test_both_spellings_are_one_value_of_a_field():
    assert outcomes({"place": WHOLE}, {"place": APART}) == {"hit:place": 1}
