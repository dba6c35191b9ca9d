"""`coevo stage` runs one stage, for `coevo run`, `dvc repro` and the workers alike."""

import os
import sys

from coevo_core.errors import InputError
from coevo_core.progress import log
from coevo_core.records import ENCODER
from coevo_core.sampling.server_account import telling_what_is_spent
from coevo_core.training import team
from flows import workspace
from flows.dvc import recovery
from flows.dvc.migration import awaits_migration
from flows.dvc.skipping import leave_notes
from flows.mlflow.tracking import tracked_stage
from flows.pipeline import TRACK, Node, Pipeline
from flows.process.environment import keep_freed_memory
from flows.process.failures import explaining_limits
from flows.results.history import keep_run
from flows.results.rounds import stopped_before
from flows.run.bookkeeping import runnable
from flows.run.following import follow_dvc
from flows.workspace import Params, only_writer, preflight
from tasks.files import BASE_MODEL
from tasks.pin_model import PIN_MODEL, pin_others
from tasks.stage import Job


def stage(name: str, round: int, shard: int | None, stamp: str | None) -> None:
    workspace.enter()
    with only_writer():
        pipeline = Pipeline(Params.read())
        if "DVC_STAGE" in os.environ and awaits_migration():  # DVC may ask for a stage that is gone
            pipeline.require_saved()
        node = pipeline.find(name, round)
        dvc = follow_dvc(node.outs[0])
        pipeline.require_saved()
        if not _skipped(pipeline, node):
            with tracked_stage(pipeline, node, dvc):
                _work(pipeline, node, shard)


def _work(pipeline: Pipeline, node: Node, shard: int | None) -> None:
    compute, part = pipeline.settings.compute, team.rank() if shard is None else 1 + shard
    job = Job(runnable(pipeline, node), node.round, pipeline.recipe, part)
    _require_ready(pipeline, node, job)
    with explaining_limits(node.stage.trains), telling_what_is_spent(pipeline.settings.spending):
        if shard is not None:
            job.run_shard(shard)
            return
        if team.size() == 1:
            recovery.back_up_lock()
            recovery.remove_strays()
            _keep_weights(node)
        is_shared = node.stage.accelerator and node.weights.keys() - {ENCODER}
        if is_shared and team.size() < compute.processes:
            from flows.run.ranks import run_as_ranks

            if status := run_as_ranks(node, compute):
                sys.exit(status)
            return
        job.run()
    if team.rank() == 0:
        pipeline.require_same_settings(node)
        job.publish()


def _require_ready(pipeline: Pipeline, node: Node, job: Job) -> None:
    if node.is_inherited:
        raise InputError(f"round {node.round} is inherited; `dvc checkout` restores its files")
    job.require_inputs()
    if node.stage.name == PIN_MODEL.name:  # the first on the device, under DVC or on a worker too
        from flows.run.memory import check_memory

        check_memory(pipeline.recipe, pipeline.nodes)
    if node.stage.accelerator:
        pin_others(pipeline.recipe)
    if BASE_MODEL in node.stage.inputs and node.stage.accelerator:
        keep_freed_memory()
        job.base.require_unchanged()
        preflight.check_inherited(pipeline.recipe, job.base)
        preflight.check(pipeline.recipe, job.base)


def _skipped(pipeline: Pipeline, node: Node) -> bool:
    """Skips the stage if the run has stopped early, since `dvc repro` still asks for it."""
    if "DVC_STAGE" not in os.environ or node.stage.name == TRACK:
        return False
    if reason := stopped_before(pipeline, node):
        log.info(f"skipped, because the run {reason}")
        recovery.back_up_lock()
        leave_notes(node.outs)
    return bool(reason)


def _keep_weights(node: Node) -> None:
    """Keeps the weights that `dvc repro --force` or `--single-item` is about to replace."""
    if node.stage.trains and "DVC_STAGE" in os.environ and (name := keep_run(node.outs)):
        log.info(f"the weights that this replaces are kept in {name}")
