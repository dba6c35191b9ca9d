"""Gives each stage of a run a process of its own, which frees its memory and device at the end.

Where it is safe, the processes are forks of one that has imported the big libraries already,
and that keeps a small base model loaded.
`multiprocessing`'s fork server will not do, because its forks outlive a run that is killed.
"""

import gc
import json
import multiprocessing
import os
import runpy
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from coevo_core.children import python_child, shell_status
from coevo_core.config.schema import Settings
from flows.pipeline import Node
from flows.process.environment import prepare_process
from flows.workspace import environment_under_lock

# Runs `coevo` with these arguments, passes on each line of its output, and returns its status.
Launch = Callable[[Sequence[str], Callable[[str], None]], int]

ALWAYS = (
    "flows.cli.commands.staging",
    "flows.mlflow.mirror",
    "mlflow.store.tracking.sqlalchemy_store",
)
FOR_MODELS = ("tasks.policies", "coevo_core.sampling.transformers_sampler")
FOR_TRAINING = (
    "coevo_core.training.grpo",
    "coevo_core.training.fitting",
    "coevo_core.rewards.repetition",
)
GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")


@contextmanager
def launcher(settings: Settings, nodes: Sequence[Node]) -> Iterator[Launch]:
    options: dict[str, Any] = {"stdout": subprocess.PIPE, "env": environment_under_lock()}

    def afresh(arguments: Sequence[str], on_line: Callable[[str], None]) -> int:
        with python_child("flows", arguments, **options) as child:
            for line in child.stdout or ():
                on_line(line)
            return child.wait()

    def forked(arguments: Sequence[str], on_line: Callable[[str], None]) -> int:
        request = json.dumps([arguments, [*arguments] in on_the_base])
        with suppress(BrokenPipeError):  # its output says why it is gone
            requests.write(f"{request}\n".encode())
        for line in parent.stdout or ():
            if line.startswith(ended):
                return int(line.removeprefix(ended))
            on_line(line)
        return parent.wait() or 1

    if not _can_fork():
        yield afresh
        return
    (theirs, ours), ended = os.pipe(), secrets.token_hex()
    arguments = [str(theirs), ended, *ALWAYS]
    local = [node.stage for node in nodes if not node.pool]
    on_the_base = [node.arguments for node in nodes if _runs_the_base(settings, node)]
    arguments += FOR_MODELS * any(stage.accelerator for stage in local)
    arguments += FOR_TRAINING * any(stage.trains for stage in local)
    with (
        os.fdopen(ours, "wb", buffering=0) as requests,
        python_child(__name__, arguments, pass_fds=[theirs], **options) as parent,
    ):
        os.close(theirs)
        yield forked


def _runs_the_base(settings: Settings, node: Node) -> bool:
    """Says whether the stage uses the base model as it is stored."""
    is_plain = settings.tuning.method == "lora" and not settings.model.quantization
    return is_plain and bool(node.stage.weights) and node.stage.accelerator


def _can_fork() -> bool:
    """Rules out a GPU's driver and macOS, which survive no fork, and vLLM, which needs to exit."""
    has_gpu = any(Path(driver).exists() for driver in GPU_DRIVERS)
    return sys.platform == "linux" and not has_gpu and not find_spec("vllm")


def _serve(requests: str, ended: str, *modules: str) -> None:
    prepare_process()
    for module in modules:
        import_module(module)
    gc.freeze()  # or a collection in a fork would copy every page
    for request in os.fdopen(int(requests)):
        arguments, runs_the_base = json.loads(request)
        if runs_the_base:
            with suppress(Exception):  # the stage then meets the same fault, and explains it
                import_module("tasks.policies").keep_base_loaded()
            gc.freeze()
        stage = multiprocessing.get_context("fork").Process(target=_run, args=[arguments])
        stage.start()
        stage.join()
        print(f"\n{ended}{shell_status(stage.exitcode or 0)}", flush=True)


def _run(arguments: list[str]) -> None:
    sys.argv[1:] = arguments
    runpy.run_module("flows", run_name="__main__")


if __name__ == "__main__":
    _serve(*sys.argv[1:])
