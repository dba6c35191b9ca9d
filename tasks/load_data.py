"""Reads the test and validation sets once, so that every round sees the same questions."""

from collections import Counter

from coevo_core.datasets.held_out import load_held_out
from coevo_core.progress import log
from tasks.files import CHECKED, HELD_OUT
from tasks.stage import Job, Stage


def load_data(job: Job) -> None:
    items = load_held_out(job.settings.eval)
    job.write(HELD_OUT, items)
    for (dataset, split), count in Counter((item.dataset, item.split) for item in items).items():
        log.info(f"{dataset}: {count:,} {split} questions")


LOAD_DATA = Stage(
    name="load_data",
    version=1,
    run=load_data,
    params=("eval.datasets", "eval.validation", "eval.columns"),
    inputs=(CHECKED,),
    outputs=(HELD_OUT,),
)
