"""Refuses the requests that Prefect's and MLflow's own settings cannot.

Prefect checks no Host, and CORS only hides an answer from a foreign page. MLflow trusts every port
of this machine, and its own passwords need another package and a database of users.
"""

import base64
import hmac
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flows.access.credentials import LOOPBACK, SIGN_IN

App = Callable[[Any, Any, Any], Awaitable[None]]
PAGE = Path(__file__).with_name("sign_in.html")
TEXT, HTML = ({"content-type": f"text/{kind}; charset=utf-8"} for kind in ("plain", "html"))
# A browser keeps this password for one port. It would send a cookie to them all.
_ASKING = TEXT | {"www-authenticate": 'Basic realm="coevo"'}


@dataclass(frozen=True)
class Gate:
    """This ASGI app guards another, which asks for its own password if none is given here."""

    app: App
    name: str
    password: str | None = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan" or not (answer := self._answer(scope)):
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await respond(send, *answer)

    def _answer(self, scope: Any) -> tuple[int, dict[str, str], str] | None:
        """Returns the gate's own answer, unless the request may pass."""
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        read = scope["path"] if scope.get("method") == "GET" else None
        host = headers.get("host", "")
        if host.partition(":")[0] not in LOOPBACK:
            return 403, TEXT, "coevo answers only at 127.0.0.1 and localhost."
        if read == SIGN_IN:
            return 200, HTML, PAGE.read_text().replace("SERVER_NAME", self.name)
        if _is_foreign(headers, host):
            return 403, TEXT, "coevo answers only its own pages."
        if self.password and read != "/health" and not _knows(headers, self.password):
            return 401, _ASKING, "Open the link that `coevo ui` printed."
        return None


async def respond(send: Any, status: int, headers: Mapping[str, str], text: str) -> None:
    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": pairs})
    await send({"type": "http.response.body", "body": text.encode()})


def _is_foreign(headers: Mapping[str, str], host: str) -> bool:
    """Tells whether another site is doing more with our pages than linking to them."""
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return True
    is_ours = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    return not is_ours and headers.get("sec-fetch-dest") != "document"


def _knows(headers: Mapping[str, str], password: str) -> bool:
    with suppress(ValueError):
        pair = base64.b64decode(headers.get("authorization", "").removeprefix("Basic "))
        return hmac.compare_digest(pair.partition(b":")[2], password.encode())
    return False
