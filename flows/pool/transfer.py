"""Sends a pooled stage's inputs out, and takes its shards and outputs back."""

from dataclasses import asdict
from pathlib import Path

from flows.pipeline import Node, Pipeline
from flows.pool.inputs import scratch_area, upload_inputs
from flows.pool.protocol import Request
from flows.pool.remote import Remote, area_of, files_in
from tasks.stage import Job


class Transfer:
    def __init__(self, pipeline: Pipeline, node: Node) -> None:
        self.node, self._pipeline = node, pipeline
        self._job = Job(node.stage, node.round, pipeline.recipe)
        self._job.require_inputs()
        self._job.start()
        shards = node.stage.shards(self._job)
        self.shards, self.unfinished = len(shards), self._job.unfinished(shards)
        self._remote, self._scratch = Remote.of_workspace(), scratch_area(node)
        inputs = upload_inputs(self._remote, pipeline, node, self._job)
        self._inputs = self._remote.put_json(asdict(inputs), self._scratch)
        # Checkpoints are large, so they stay in the remote. This file holds the newest one's key.
        self._checkpoint = self._job.checkpoints.with_suffix(".key")

    def request(self, shard: int | None, flow_run: str, timeout: int) -> Request:
        kept = []
        if shard is None and files_in(self._job.checkpoints):
            kept.append(self._remote.put_folder(self._job.checkpoints, self._scratch))
        if newest := self._newest_checkpoint():
            kept.append(newest)
        return Request(
            stage=self.node.stage.name,
            round=self.node.round,
            shard=shard,
            workspace=str(Path.cwd()),
            remote=self._remote.address,
            inputs=self._inputs,
            kept=kept,
            flow_run=flow_run,
            timeout=timeout,
        )

    def keep_checkpoint(self, key: str) -> None:
        """Keeps the newest checkpoint and deletes the last, which no late worker may do."""
        if key != (older := self._newest_checkpoint()):
            (draft := self._job.scratch / "key").write_text(key)
            draft.replace(self._checkpoint)
            if older:
                self._remote.remove(area_of(older))

    def receive(self, key: str, shard: int | None) -> None:
        if shard is not None:
            self._remote.get_folder(key, self._job.checkpoints)
            return
        self._remote.get_folder(key, self._job.outputs)
        self._pipeline.require_same_settings(self.node)
        self._job.publish()

    def _newest_checkpoint(self) -> str:
        return self._checkpoint.read_text() if self._checkpoint.exists() else ""


def clear_scratch(node: Node) -> None:
    """Removes a stage's checkpoints and shards from the remote, once DVC has recorded it."""
    Remote.of_workspace().remove(scratch_area(node))
