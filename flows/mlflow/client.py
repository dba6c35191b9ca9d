"""Puts a deadline on every request to an MLflow server."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from mlflow import MlflowClient
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from coevo_core.progress import log
from flows.mlflow.address import is_embedded
from flows.workspace.servers import public_uri, tracking_uri

TIMEOUT, PATIENCE_SECONDS = "MLFLOW_HTTP_REQUEST_TIMEOUT", 15
QUIET_SECONDS = 3  # of waiting before the user is told
SMALL_BYTES = 64_000
LONG = 4  # times the patience, for a large file or a database that makes its tables
STORED_BYTES_A_SECOND = 50 * 10**6  # a server may pass a file on to its store before it answers


class Client:
    """Offers `MlflowClient`'s methods, whose own time limit covers only some back ends."""

    def __init__(self) -> None:
        self.patience, self._has_spoken = int(os.environ.get(TIMEOUT, PATIENCE_SECONDS)), False
        connect = partial(MlflowClient, tracking_uri(), tracking_uri())
        self._client = self._within(LONG * self.patience, connect)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._client, name)
        return lambda *given, **named: self._within(self.patience, partial(method, *given, **named))

    def every(self, search: str, *given: Any, **named: Any) -> Iterator[Any]:
        """Yields all the pages of one of the `search_` methods."""
        token = None
        while True:
            page = getattr(self, search)(*given, **named, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def upload(self, file: Path, location: str, folder: str | None = None) -> None:
        """Uploads a file, which may take any time while it moves, so send a small one first."""
        send = partial(self._files(location).log_artifact, str(file), folder)
        if (size := file.stat().st_size) <= SMALL_BYTES:
            return self._within(self.patience, send)
        still = LONG * self.patience + size // STORED_BYTES_A_SECOND
        doing = (
            f"sending {file.name} ({size / 10**6:,.1f} MB) to MLflow at {public_uri()}, "
            f"unless it stands still for {still} seconds"
        )
        with patch.dict(os.environ, {TIMEOUT: str(still)}):  # MLflow takes it in no other way
            return self._within(None, send, doing)

    def remove(self, location: str, name: str) -> None:
        self._within(self.patience, partial(self._files(location).delete_artifacts, name))

    def _files(self, location: str) -> Any:
        return get_artifact_repository(location, tracking_uri(), tracking_uri())

    def _within(self, seconds: int | None, request: Callable[[], Any], doing: str = "") -> Any:
        if is_embedded():
            return request()
        answer = Future[Any]()

        def ask() -> None:
            try:
                answer.set_result(request())
            except Exception as error:
                answer.set_exception(error)

        # An executor's thread would keep the process alive for as long as the server hangs.
        threading.Thread(target=ask, daemon=True).start()
        quiet = min(QUIET_SECONDS, self.patience / 2)
        if not wait([answer], quiet).done and (doing or not self._has_spoken):
            log.info(doing or f"waiting up to {seconds} seconds for MLflow at {public_uri()}")
            self._has_spoken |= not doing
        if not wait([answer], seconds and seconds - quiet).done:
            raise TimeoutError(f"{public_uri()} did not answer in {seconds} seconds")
        return answer.result()
