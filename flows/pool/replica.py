"""Runs a stage in a worker's own copy of what it reads, and uploads what it makes."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

from coevo_core.children import python_child
from coevo_core.errors import ERROR, WARNING, InputError
from coevo_core.training.training_log import SEAL
from flows import workspace
from flows.pipeline import Node, Pipeline
from flows.pool.inputs import Inputs
from flows.pool.protocol import CHECKPOINT, LOST, POLL_SECONDS, RESULT, WORKER_FOLDER, Request
from flows.pool.remote import STORE, MissingObject, Remote, RemoteError, files_in, md5_of, within
from flows.process.environment import prepare_process
from flows.workspace import Params

HOST = socket.gethostname()


class Replica:
    """Runs the request, and leaves each label for the flow in a file of that name in `folder`."""

    def __init__(self, request: Request, folder: Path) -> None:
        self._request, self._folder = request, folder
        try:
            self._remote = Remote.at(request.remote, Path(request.workspace))
            self._inputs = Inputs(**self._remote.get_json(request.inputs))
        except RemoteError as error:
            raise InputError(
                f"the worker on {HOST} cannot read its inputs: {error}. Give it that remote's "
                "credentials, or name one that all machines reach with `dvc remote add --default`."
            ) from None
        self._checkpoints = Path(self._inputs.checkpoints)

    def run(self) -> int:
        node, shard = self._enter(), self._request.shard
        uploaded = set(self._sealed())
        arguments = node.arguments + [f"--shard={shard}"] * (shard is not None)
        with python_child("flows", arguments) as stage:
            while stage.returncode is None:
                newest = max(self._sealed(), key=_step, default=None)
                if newest and newest not in uploaded:
                    uploaded.add(newest)
                    self._upload_checkpoint(newest)
                with suppress(subprocess.TimeoutExpired):
                    stage.wait(POLL_SECONDS)
        if not stage.returncode:
            self._announce(RESULT, self._upload_result(node))
        return stage.returncode

    def _enter(self) -> Node:
        """Builds the copy and moves into it. Its depth is the original's, so `..` leads alike."""
        for path in self._inputs.in_place:
            if not Path(path).exists():
                raise InputError(
                    f"the worker on {HOST} has no {path}. Put it there, or name it in the "
                    "settings by a relative path, so that it travels through the DVC remote."
                )
        root = within(self._folder / "files", self._request.workspace)
        (root / ".dvc").mkdir(parents=True)
        self._link_inputs()
        os.chdir(root)
        workspace.enter()
        pipeline = Pipeline(Params.read())
        if pipeline.code != self._inputs.code:
            raise InputError(
                f"the worker on {HOST} has another version of coevo or of the recipe; "
                "install the same on every machine"
            )
        pipeline.save()  # dvc.yaml names files that did not travel
        for key in self._request.kept:
            try:
                self._remote.get_folder(key, self._checkpoints)
            except MissingObject as error:
                print(f"{WARNING}some work is done again, because {error}", flush=True)
        return pipeline.find(self._request.stage, self._request.round)

    def _link_inputs(self) -> None:
        """Links the inputs from the slots' shared cache, which keeps only what is in use."""
        cache = Path(os.environ.get(WORKER_FOLDER, self._folder), "cache")
        with FileLock(cache.with_suffix(".lock")):
            needed = set(map(md5_of, self._inputs.files.values()))
            for file in files_in(cache):
                if file.name not in needed and file.stat().st_nlink == 1:
                    file.unlink()
            for name, key in self._inputs.files.items():
                if not (cached := cache / md5_of(key)).exists():
                    self._remote.get(key, cached)
                file = within(self._folder / "files", Path(self._request.workspace, name))
                file.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):  # two names can lead to one file
                    file.hardlink_to(cached)

    def _sealed(self) -> Iterator[Path]:
        return (seal.parent for seal in self._checkpoints.rglob(f"checkpoint-*/{SEAL}"))

    def _upload_checkpoint(self, checkpoint: Path) -> None:
        """Uploads a checkpoint from links to its files, which training may delete meanwhile."""
        held = self._folder / "held"
        try:
            place = held / checkpoint.relative_to(self._checkpoints)
            shutil.copytree(checkpoint, place, copy_function=os.link)
            if (checkpoint / SEAL).exists():
                self._announce(CHECKPOINT, self._remote.put_folder(held, self._own_area()))
        except RemoteError as error:
            print(f"{WARNING}{checkpoint.name} stays on its worker, because {error}", flush=True)
        except OSError:
            pass  # a newer one has replaced it
        finally:
            shutil.rmtree(held, ignore_errors=True)

    def _upload_result(self, node: Node) -> str:
        if self._request.shard is not None:
            return self._remote.put_folder(self._checkpoints, self._own_area())
        files = {
            str(file.relative_to(out.parent)): self._remote.put(file, STORE)
            for out in node.outs
            for file in files_in(out)
        }
        return self._remote.put_json(files, self._own_area())

    def _own_area(self) -> str:
        return f"{self._inputs.scratch}/{uuid4().hex}"

    def _announce(self, label: str, key: str) -> None:
        (draft := self._folder / "draft").write_text(key)
        draft.replace(self._folder / label)


def _step(checkpoint: Path) -> int:
    return int(checkpoint.name.rpartition("-")[2])


def main(request: str, folder: str) -> int:
    prepare_process()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(LOST))  # which waits for the stage to end
    try:
        return Replica(Request.model_validate_json(request), Path(folder)).run()
    except RemoteError as error:
        print(f"{WARNING}on {HOST}, {error}")
        return LOST
    except (InputError, OSError) as error:
        print(f"{ERROR}{error}")
        return getattr(error, "exit_code", 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
