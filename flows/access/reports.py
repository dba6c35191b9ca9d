"""Serves the runs' reports beside Prefect's pages."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flows.access.credentials import REPORTS
from flows.access.gate import HTML, TEXT, respond

# A report holds what a model wrote. In the sandbox it has an origin of its own, so it can reach
# neither the API nor the secret that Prefect's pages store.
SANDBOX = {"content-security-policy": "sandbox allow-scripts", "cache-control": "no-cache"}


@dataclass(frozen=True)
class Reports:
    """This ASGI app serves those files of a folder that are named after a run."""

    folder: Path

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        name = scope["path"].removeprefix(REPORTS)
        if not name:  # the sign-in page asks for this
            await respond(send, 200, TEXT, "A run's summary links to its report.")
        elif re.fullmatch(r"[\w-]{1,64}\.html", name) and (file := self.folder / name).is_file():
            await respond(send, 200, HTML | SANDBOX, file.read_text("utf-8"))
        else:
            await respond(send, 404, TEXT, "This report is gone; `coevo report` writes a new one.")
