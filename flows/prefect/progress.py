"""Shows the running stage, its count and the time left on the run's page."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast
from uuid import UUID

from httpx import HTTPError
from prefect import get_client
from prefect.artifacts import create_progress_artifact
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run

from flows.prefect import page
from flows.prefect.relay import listening
from flows.results.markdown import as_text
from flows.run.forecast import Forecast, Tally

REFRESH_SECONDS = 2
STOP_SECONDS = 10


@contextmanager
def showing_progress(forecast: Forecast | Tally) -> Iterator[None]:
    """Shows the progress from a thread, so that a slow server holds up no stage."""
    card = cast(UUID, create_progress_artifact(0, "progress", "Starting."))
    ended = threading.Event()
    arguments = [forecast, UUID(flow_run.id), card, ended]
    sender = threading.Thread(target=_keep_current, args=arguments, daemon=True)
    sender.start()
    try:
        with listening(lambda line, _: forecast.read_line(line)):
            yield
    finally:
        ended.set()
        sender.join(STOP_SECONDS)


def _keep_current(
    forecast: Forecast | Tally, run: UUID, card: UUID, ended: threading.Event
) -> None:
    shown = None
    with get_client(sync_client=True) as client:
        while not ended.wait(REFRESH_SECONDS):
            if (status := forecast.status) and status != shown:
                # A card's description is cut short, so the count comes first.
                lead = f"{status.count} in {status.stage}" if status.count else f"In {status.stage}"
                description = as_text(f"{lead}. {status.run}")
                tag = page.NOW + ", ".join(filter(None, (status.stage, status.count)))
                with suppress(HTTPError, ObjectNotFound):  # the next refresh tries again
                    update = ArtifactUpdate(data=100 * status.share, description=description)
                    client.update_artifact(card, update)
                    page.set_tag(client, run, tag)
                    shown = status
