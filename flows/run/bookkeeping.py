"""Does the work of the three stages that coevo adds to those of a recipe."""

import os
from dataclasses import replace
from functools import partial

from flows.dvc.metrics import write_metrics
from flows.mlflow.tracking import track_round
from flows.pipeline import CHECK, CHECK_DATA, MARKERS, TRACK, Node, Pipeline
from flows.results.rounds import Results, stopped_before
from tasks.files import CHECKED, LOADED
from tasks.stage import Job, Stage


def runnable(pipeline: Pipeline, node: Node) -> Stage:
    """Gives the node's stage, with its work filled in if the pipeline only declares it."""
    work = {CHECK: _check, CHECK_DATA: _check_data, TRACK: _track}.get(node.stage.name)
    return replace(node.stage, run=partial(work, pipeline)) if work else node.stage


def _check(pipeline: Pipeline, job: Job) -> None:
    # Every stage starts with `require_saved`, and `coevo run` has done the rest already.
    if "DVC_STAGE" in os.environ:
        from flows.run.preparation import make_way  # it imports DVC, which takes a while

        make_way(pipeline)
    job.output(CHECKED).write_text(MARKERS[CHECKED])


def _check_data(pipeline: Pipeline, job: Job) -> None:
    job.output(LOADED).write_text(MARKERS[LOADED])


def _track(pipeline: Pipeline, job: Job) -> None:
    is_stopped = stopped_before(pipeline, pipeline.find(TRACK, job.round))
    results = Results(pipeline, None if is_stopped else job.round)
    write_metrics(job, results.scores)
    track_round(pipeline, job.round)
