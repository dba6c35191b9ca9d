"""`coevo ui` and `coevo worker` keep running until they are stopped."""

from contextlib import suppress

from coevo_core.config.schema import Settings
from coevo_core.config.validation import validate
from coevo_core.errors import InputError
from coevo_core.progress import log
from flows import workspace
from flows.access.credentials import new_secret, sign_in_link
from flows.prefect.server import keep_prefect_up, use_running_server, use_users_server
from flows.process.failures import require_room
from flows.workspace import Params, servers


def ui(prefect_port: int, mlflow_port: int) -> None:
    from flows.mlflow.mirror import open_experiment

    if not workspace.SWEEP.exists():
        workspace.enter()
        Params.read()  # the forms show its values
    require_room()
    servers.check_port(prefect_port, "--prefect-port")
    servers.check_port(mlflow_port, "--mlflow-port")
    log.info("starting the servers; Ctrl-C stops them")
    secret, experiment = new_secret(), open_experiment()
    with suppress(KeyboardInterrupt), servers.mlflow_server(mlflow_port, secret) as mlflow:
        for prefect in keep_prefect_up(prefect_port, secret):
            print(f"Prefect  {sign_in_link(prefect, mlflow)}")
            print(f"MLflow   {sign_in_link(mlflow, experiment=experiment)}", flush=True)


def worker(pool: str, gpus_per_slot: int) -> None:
    validate(Settings, {"compute": {"pool": pool}})
    if not use_users_server() and not use_running_server():
        raise InputError(
            "a worker needs a Prefect server: name one in PREFECT_API_URL or in Prefect's profile, "
            "or start it in a workspace where `coevo ui` is running"
        )
    from prefect import get_client

    from flows.pool.piece import deploy
    from flows.pool.worker import work
    from flows.prefect.connection import require_server

    require_server()
    with get_client(sync_client=True) as client:
        deploy(client, pool)
    with suppress(KeyboardInterrupt):
        work(pool, gpus_per_slot)
