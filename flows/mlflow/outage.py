"""Turns MLflow's failures into one warning, and keeps a run from waiting for them again."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import time

from pydantic import BaseModel

from coevo_core.hashing import digest
from coevo_core.progress import log
from flows.mlflow.address import without_passwords
from flows.process.environment import COMMAND_ID
from flows.workspace import SWEEP
from flows.workspace.servers import home, tracking_uri
from tasks.stage import LOCAL

REST = 20  # times as long as a failed try took, so that tries cost a run a twentieth at most
LONGEST_CAUSE = 300


class Outage(BaseModel):
    """Records a failure, and in `insisted` the command whose closing try has failed."""

    server: str
    retry_at: float
    insisted: str | None


def despite_outage(update: Callable[[], None], insist: bool, command: str = "coevo run") -> None:
    """Updates MLflow if it can. A command that has done its work may `insist` on one more try."""
    outage, start = known_outage(), time()
    this = f"{os.getpid()} {os.environ.get(COMMAND_ID)}"
    if outage and start < outage.retry_at and (not insist or outage.insisted == this):
        return
    try:
        update()
    except Exception as error:  # each of MLflow's stores and back ends raises its own types
        if insist or not outage:
            cause = without_passwords(str(error)).strip().partition("\n")[0][:LONGEST_CAUSE]
            log.warning(f"MLflow was not updated; the next `{command}` catches up. ({cause})")
        retry_at = time() + REST * (time() - start)
        insisted = this if insist else outage.insisted if outage else None
        with suppress(OSError):
            _note().parent.mkdir(exist_ok=True)
            note = Outage(server=digest(tracking_uri()), retry_at=retry_at, insisted=insisted)
            _note().write_text(note.model_dump_json())
    else:
        _note().unlink(missing_ok=True)


def known_outage() -> Outage | None:
    with suppress(OSError, ValueError):
        outage = Outage.model_validate_json(_note().read_bytes())
        return outage if outage.server == digest(tracking_uri()) else None
    return None


def _note() -> Path:
    """Gives the outage's file, which a sweep's runs share as they share the server."""
    root = home().parent if (home().parent / SWEEP).exists() else home()
    return root / LOCAL / "mlflow-outage"
