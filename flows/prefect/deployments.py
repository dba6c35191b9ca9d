"""The flows that people start from the Prefect UI, and the process that runs them."""

import json
import shlex
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from httpx import HTTPError
from prefect import flow, serve
from prefect.artifacts import create_table_artifact
from prefect.types.entrypoint import EntrypointType

from coevo_core.children import python_child
from coevo_core.config.schema import Control
from coevo_core.errors import InputError
from coevo_core.records import Score
from flows import summary, workspace
from flows.evolve import run_rounds
from flows.launcher import launcher
from flows.prefect.relay import Relay, logging_to_this_run
from flows.preparation import prepare
from flows.workspace import Params, only_writer

POLL_SECONDS = 2


@flow(name="evolve")
def evolve(rounds: int, seed: int, control: Control, model: str, other_settings: str = "") -> None:
    """Saves these settings to params.yaml, and runs what is stale.

    Args:
        rounds: How many in all. Finished ones are not run again.
        seed: Every random choice derives from it.
        control: Takes one ingredient out, to see whether it mattered.
        model: The base model, as a hub name or a folder.
        other_settings: As KEY=VALUE, with spaces between.
    """
    chosen = {"rounds": rounds, "seed": seed, "control": control, "model.name": model}
    _run([*(f"{key}={value}" for key, value in chosen.items()), *_words(other_settings)])


@flow(name="one more round")
def one_more_round() -> None:
    """Raises `rounds` by one, and runs what is stale."""
    workspace.enter()
    _run([f"rounds={Params.read().recipe.settings.rounds + 1}"])


@flow(name="evaluate")
def evaluate(model: str = "latest", data: str = "", limit: int = 0) -> None:
    """Scores a model, as `coevo eval` does. It changes nothing.

    Args:
        model: base, best, latest, a round, a hub name or a folder.
        data: A file or a built-in name. Empty means the workspace's sets.
        limit: Questions per set. 0 means all.
    """
    arguments = ["eval", f"--model={model}", "--format=json", f"--set=eval.limit={limit or 'null'}"]
    relay, printed = Relay(), list[str]()
    with python_child(
        "flows", arguments + [f"--data={data}"] * bool(data), stdout=subprocess.PIPE
    ) as child:
        for line in child.stdout or ():
            is_result = line == "[\n" or (printed and printed[-1] != "]\n")
            (printed.append if is_result else relay)(line)
        relay.check(child.wait(), "evaluate")
    scores = [Score(**row) for row in json.loads("".join(printed))]
    create_table_artifact(summary.every_metric(scores), key="evaluation")


def deployments() -> list[Any]:
    """With the workspace's present values in their forms."""
    settings = Params.read().recipe.settings
    forms: dict[Any, dict[str, object]] = {
        evolve: settings.model_dump(include={"rounds", "seed", "control"})
        | {"model": settings.model.name},
        one_more_round: {},
        evaluate: {"limit": settings.eval.limit or 0},
    }
    # Prefect refuses some characters in a name.
    name = Path.cwd().name.translate(dict.fromkeys(map(ord, "/%&<>"), "_"))
    return [
        one.to_deployment(name, parameters=form, entrypoint_type=EntrypointType.MODULE_PATH)
        for one, form in forms.items()
    ]


def serve_deployments() -> None:
    workspace.enter()
    threading.Thread(target=_keep_forms_current, daemon=True).start()
    serve(*deployments(), limit=1, query_seconds=POLL_SECONDS, print_starting_message=False)


def _keep_forms_current() -> None:
    """An outdated form would undo later changes to the settings."""
    shown = Params.read().text
    while True:
        time.sleep(POLL_SECONDS)
        with suppress(InputError, OSError, HTTPError):  # a half-made edit, or a busy server
            if (text := Params.read().text) != shown:
                for deployment in deployments():
                    deployment.apply()
                shown = text


def _run(assignments: list[str]) -> None:
    workspace.enter()
    with only_writer():
        with logging_to_this_run():
            pipeline, nodes = prepare(assignments, Path())
        with launcher(nodes) as launch:
            run_rounds(pipeline, nodes, launch)


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"other settings: {str(error).lower()}") from None
