"""This process of `coevo ui` runs the deployments, and keeps their forms current."""

import os
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from httpx import HTTPError
from prefect import get_client, serve
from prefect.client.orchestration import SyncPrefectClient
from prefect.types.entrypoint import EntrypointType
from prefect.utilities.callables import ParameterSchema

from coevo_core.errors import InputError
from flows import workspace
from flows.prefect.abandoned import close_leftovers
from flows.ui import forms
from flows.ui.deployments import evaluate, evolve, one_more_round
from flows.workspace import Params

POLL_SECONDS = 2
FORMS: dict[Any, Any] = {
    evolve: forms.evolve_form,
    one_more_round: forms.one_more_round_form,
    evaluate: forms.evaluate_form,
}


def deployments() -> list[Any]:
    """Names each deployment after the workspace, as in `prefect deployment run evolve/NAME`."""
    settings, found = Params.read().recipe.settings, []
    # Prefect refuses some characters in a name.
    name = Path.cwd().name.translate(dict.fromkeys(map(ord, "/%&<>"), "_"))
    for flow, form_of in FORMS.items():
        form = form_of(settings)
        deployment = flow.to_deployment(
            name,
            description=form.description,
            tags=[form.tag],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        # The schema of the signature would show no present value, and a switch beside each field.
        deployment._parameter_openapi_schema = ParameterSchema(**form.schema)
        found.append(deployment)
    return found


def main(ready: int, since: datetime, owns_server: bool) -> None:
    """Writes to `ready` once nothing from before `since` is left to mislead."""
    is_sweep = workspace.SWEEP.exists()
    if not is_sweep:
        workspace.enter()
    shown, served = ("", []) if is_sweep else (Params.read().text, deployments())
    ids = [deployment.apply() for deployment in served]
    with get_client(sync_client=True) as client:
        close_leftovers(client, since, None if owns_server else ids)
        if owns_server:
            _delete_others(client, ids)
    os.write(ready, b"ready")
    os.close(ready)
    if is_sweep:
        threading.Event().wait()
    threading.Thread(target=_keep_forms_current, args=[shown], daemon=True).start()
    serve(*served, limit=1, query_seconds=POLL_SECONDS, print_starting_message=False)


def _delete_others(client: SyncPrefectClient, served: list[UUID]) -> None:
    """Deletes the deployments that the workspace had under an earlier name."""
    endings = tuple(f".deployments.{flow.fn.__name__}" for flow in FORMS)
    for deployment in client.read_deployments():
        entrypoint = deployment.entrypoint or ""
        is_ours = entrypoint.startswith("flows.") and entrypoint.endswith(endings)
        if is_ours and deployment.id not in served:
            client.delete_deployment(deployment.id)


def _keep_forms_current(shown: str) -> None:
    while True:
        time.sleep(POLL_SECONDS)
        with suppress(InputError, OSError, HTTPError):  # a half-made edit, or a busy server
            if (text := Params.read().text) != shown:
                for deployment in deployments():
                    deployment.apply()
                shown = text


if __name__ == "__main__":
    ready, since, server = sys.argv[1:]
    main(int(ready), datetime.fromtimestamp(float(since), UTC), server == "own")
