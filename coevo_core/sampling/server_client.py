"""Streams text from a server with OpenAI's completions API, and tries again where that can help.

The `openai` client would replace only the reading of events. It never tries a broken stream again,
obeys a pause of at most two minutes, and fills its headers from OPENAI_ variables, which are not
meant for this server.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from threading import Event
from typing import Any, TypeVar

import httpx

from coevo_core.errors import InputError, RunError
from coevo_core.progress import log

T = TypeVar("T")
KEY = "COEVO_API_KEY"
SILENCE_SECONDS = 300
PAUSES = (1.0, 4.0, 15.0, 60.0)  # in seconds, before each further try
LONGEST_PAUSE = 900  # seconds that a server may ask for
WHOLE = frozenset({"stop", "eos", "eos_token", "stop_sequence"})  # the last three: Together, TGI
CUT = frozenset({"length", "content_filter", "repetition"})  # another try would end the same way
_BAD_REQUEST = (400, 422)
_TOO_LONG = re.compile(r"context.(length|size|window)|max(imum)?.model.len", re.IGNORECASE)
_HINTS = {
    401: f"Check {KEY}.",
    403: f"Check {KEY}.",
    404: "Check the address and the model's name. A server with only a chat API will not do.",
}


class TooLong(InputError):
    """The request does not fit the server's context."""


class _Rejected(InputError):
    """The server does not accept something in the request's body."""


class _Failure(Exception):
    """Another try may work, after `seconds` at the earliest."""

    def __init__(self, cause: str, seconds: float = 0) -> None:
        super().__init__(cause)
        self.seconds = seconds


class ServerClient:
    """Talks to one server, and sends the non-standard `extensions` until it rejects them."""

    def __init__(self, url: str, extensions: dict[str, Any]) -> None:
        self.url, self._key = _endpoint(url), os.environ.get(KEY, "").strip()
        self._extensions = extensions
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY} holds characters that no key has")

    def connect(self, connections: int) -> httpx.Client:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        limits = httpx.Limits(max_connections=connections)
        return httpx.Client(headers=headers, timeout=SILENCE_SECONDS, limits=limits)

    def complete(
        self, http: httpx.Client, body: dict[str, Any], stop: tuple[str, ...], abandoned: Event
    ) -> tuple[str, str]:
        """Returns the text, up to and including any stop string, and one of `WHOLE` or `CUT`."""
        return self._retried(lambda: self._negotiated(http, body, stop), abandoned)

    def echo(
        self, http: httpx.Client, body: dict[str, Any], scored: int, abandoned: Event
    ) -> list[float]:
        """Returns the log-probabilities of the last `scored` tokens of a prompt of ids."""
        body = body | {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 1}
        length, found, cause = len(body["prompt"]), [], "it gave none"
        try:
            sent = self._retried(lambda: self._posted(http, body), abandoned)
            with suppress(ValueError, LookupError, TypeError):
                found = json.loads(sent)["choices"][0]["logprobs"]["token_logprobs"][:]
        except _Rejected as error:
            cause = str(error)
        logprobs = found[length - scored : length]
        if len(found) - length not in (0, 1) or not all(type(p) in (int, float) for p in logprobs):
            raise InputError(
                f"{self.url} cannot score given tokens. That needs a server that takes token ids "
                f"with `echo` and `logprobs`, as vLLM does, or else a local model. ({cause})"
            )
        return [*map(float, logprobs)]

    def _posted(self, http: httpx.Client, body: dict[str, Any]) -> str:
        response = http.post(self.url, json=body)
        if not response.is_success:
            raise self._error(response.status_code, response.text, _retry_after(response))
        return response.text

    def _retried(self, ask: Callable[[], T], abandoned: Event) -> T:
        for pause in (*PAUSES, None):
            try:
                return ask()
            except httpx.RequestError as error:
                cause, asked = self._quoted(str(error) or type(error).__name__), 0.0
            except _Failure as error:
                cause, asked = str(error), error.seconds
            if asked > LONGEST_PAUSE:
                raise RunError(f"{self.url} asks for a pause of {asked / 60:.0f} minutes: {cause}")
            if pause is None:
                break
            if asked > PAUSES[-1]:
                log.info(f"waiting {asked:.0f} seconds, as {self.url} asks")
            if abandoned.wait(max(pause, asked)):
                break
        raise RunError(f"{self.url} failed {len(PAUSES) + 1} times in a row: {cause}")

    def _negotiated(
        self, http: httpx.Client, body: dict[str, Any], stop: tuple[str, ...]
    ) -> tuple[str, str]:
        if extensions := self._extensions:
            with suppress(_Rejected):
                return self._streamed(http, body | extensions, stop)
        reply = self._streamed(http, body, stop)
        self._extensions = {}
        return reply

    def _streamed(
        self, http: httpx.Client, body: dict[str, Any], stop: tuple[str, ...]
    ) -> tuple[str, str]:
        """Hangs up at a stop string, which ends the server's work."""
        with http.stream("POST", self.url, json=body | {"stream": True}) as response:
            if not response.is_success:
                response.read()
                raise self._error(response.status_code, response.text, _retry_after(response))
            text = ""
            for event in _events(response):
                more, reason = self._choice(event)
                text += more
                if ends := [text.index(one) + len(one) for one in stop if one in text]:
                    return text[: min(ends)], "stop"
                if reason in WHOLE | CUT:
                    return text, reason
                if reason:
                    raise _Failure(f"it ended a reply with '{self._quoted(reason)}'")
        raise _Failure("its reply broke off, or was no stream of completions")

    def _choice(self, event: str) -> tuple[str, str]:
        sent = None
        with suppress(ValueError):
            sent = json.loads(event)
        match sent:
            case {"error": {"code": int(status)}}:  # too late for the response's own status
                raise self._error(status, event)
            case {"choices": [{"text": str(text)} as choice]}:
                return text, str(choice.get("finish_reason") or "")
            case {"choices": []}:
                return "", ""
        raise _Failure(f"it sent {self._quoted(event)}")

    def _error(self, status: int, said: str, retry_after: float = 0) -> Exception:
        cause = f"status {status}, {self._quoted(said)}"
        if status in (408, 409, 429) or (status >= 500 and status != 501):
            return _Failure(cause, retry_after)
        if status == 413 or _TOO_LONG.search(said):
            return TooLong(cause)
        kind = _Rejected if status in _BAD_REQUEST else InputError
        return kind(f"{self.url} refused: {cause}. {_HINTS.get(status, '')}".strip())

    def _quoted(self, text: str) -> str:
        """Makes a server's words fit to show: short, and without the key."""
        return " ".join((text.replace(self._key, "***") if self._key else text).split())[:300]


def _events(response: httpx.Response) -> Iterator[str]:
    """httpx's own lines would also end at separators that model text can hold."""
    rest = b""
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                yield line.removeprefix(b"data:").decode(errors="replace")


def _retry_after(response: httpx.Response) -> float:
    """Reads the header, which holds either seconds or a date, as seconds."""
    value = response.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    with suppress(ValueError, OverflowError):
        then = parsedate_to_datetime(value)
        return (then.replace(tzinfo=then.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return 0


def _endpoint(url: str) -> str:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo or parsed.query:
        raise InputError(f"a server's address looks like http://HOST:8000/v1; a key goes in {KEY}")
    return f"{url.rstrip('/')}/completions"
