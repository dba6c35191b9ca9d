"""Sends requests through the `openai` client, pays for them, and tries again where that can help.

The client's own retries are off. They skip a broken stream, obey a pause of at most two minutes,
and would send a request again without charging it to the account.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import takewhile
from threading import Event
from typing import Any, TypeVar

import httpx2
import openai

from coevo_core.errors import InputError, RunError
from coevo_core.progress import log
from coevo_core.sampling.server_account import Account, Usage
from coevo_core.sampling.server_keys import KEY, key_for

A = TypeVar("A")
T = TypeVar("T")
SILENCE_SECONDS = 300  # in a stream; a whole reply may take three times as long
PAUSES = (1.0, 4.0, 15.0, 60.0)  # in seconds, before each further try
LONGEST_PAUSE = 900  # seconds that a server may ask for
SHORTEST_SECRET = 12  # characters; a shorter key, such as "none", is also a word of a reply
WHOLE = frozenset({"stop", "eos", "eos_token", "stop_sequence"})  # the last three: Together, TGI
CUT = frozenset({"length", "content_filter", "repetition"})  # another try would end the same way
_BAD_REQUEST = (400, 422)
_TOO_LONG = re.compile(r"context.(length|size|window)|max(imum)?.model.len", re.IGNORECASE)
_HINTS = {
    401: f"Check {KEY}.",
    403: f"Check {KEY}.",
    404: "Check the address and the model's name.",
}


class TooLong(InputError):
    """The request does not fit the server's context."""


class Rejected(InputError):
    """The server does not accept something in the request's body, and has `said` why."""

    said = ""


class _Failure(Exception):
    """Another try may work, after `seconds` at the earliest."""

    def __init__(self, cause: str, seconds: float = 0) -> None:
        super().__init__(cause)
        self.seconds = seconds


class Lost(_Failure):
    """The server may have worked on the request, and charged for it, but no reply came of it."""


class ServerClient:
    """Talks to one server. With no `account`, nothing is counted or kept."""

    def __init__(self, url: str, account: Account | None = None) -> None:
        self._url, self._key, self._account = url.rstrip("/"), key_for(url), account

    def each(
        self,
        work: Callable[["Connection", A], T],
        items: Sequence[A],
        at_once: int,
        on_progress: Callable[[int], None] = lambda count: None,
    ) -> list[T]:
        """Works on the items in threads, and returns the results in their order."""
        threads, results = ThreadPoolExecutor(at_once), []
        with closing(Connection(self._url, self._key, self._account)) as server:
            try:
                for future in [threads.submit(work, server, item) for item in items]:
                    results.append(future.result())
                    on_progress(1)
            except BaseException as error:
                server.abandoned.set()
                # The replies on their way are paid for, so only an interruption gives them up.
                threads.shutdown(wait=isinstance(error, Exception), cancel_futures=True)
                raise
        threads.shutdown()
        return results


class Connection:
    """Serves the threads of one batch. Once it is `abandoned`, their waits and streams end."""

    def __init__(self, url: str, key: str, account: Account | None) -> None:
        self.url, self._key, self._account, self.abandoned = url, key, account, Event()
        http = httpx2.Client(
            limits=httpx2.Limits(max_connections=None), event_hooks={"request": [self._sign]}
        )
        self._openai = openai.OpenAI(
            base_url=url, api_key="unused", max_retries=0, timeout=SILENCE_SECONDS, http_client=http
        )

    def close(self) -> None:
        self._openai.close()

    def paid(self, request: object, most: Usage, ask: Callable[[], tuple[T, Usage]]) -> T:
        """Returns the reply that is kept for the `request`, or else asks until one comes."""
        if self._account and (kept := self._account.kept(request)) is not None:
            return kept
        for pause in (*PAUSES, None):
            try:
                return self._charged(request, most, ask)
            except _Failure as error:
                cause, asked = self._quoted(str(error)), error.seconds
            if asked > LONGEST_PAUSE:
                raise RunError(f"{self.url} asks for a pause of {asked / 60:.0f} minutes: {cause}")
            if pause is None:
                break
            if asked > PAUSES[-1]:
                log.info(f"waiting {asked:.0f} seconds, as {self.url} asks")
            if self.abandoned.wait(max(pause, asked)):
                break
        raise RunError(f"{self.url} failed {len(PAUSES) + 1} times in a row: {cause}")

    def post(self, path: str, body: dict[str, Any]) -> str:
        with self._explained(path):
            patient: openai.RequestOptions = {"timeout": 3 * SILENCE_SECONDS}
            sent = self._openai.post(path, cast_to=httpx2.Response, body=body, options=patient).text
        return sent.replace(self._key, "***") if len(self._key) >= SHORTEST_SECRET else sent

    def stream(self, path: str, body: dict[str, Any]) -> Generator[object, None, None]:
        kind, body = openai.Stream[object], body | {"stream": True}
        with (
            self._explained(path),
            self._openai.post(
                path, cast_to=object, body=body, stream=True, stream_cls=kind
            ) as sent,
        ):
            yield from takewhile(lambda _: not self.abandoned.is_set(), sent)

    def _sign(self, request: httpx2.Request) -> None:
        """Drops the headers that the client fills from OPENAI_ variables, and adds our key."""
        for name in {*request.headers} - {"host", "content-length"}:
            del request.headers[name]
        request.headers.update({"Content-Type": "application/json", "User-Agent": "coevo"})
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _charged(self, request: object, most: Usage, ask: Callable[[], tuple[T, Usage]]) -> T:
        if not self._account:
            return ask()[0]
        self._account.hold(most)
        reply: T | None = None
        used: Usage | None = most._replace(estimated=True)
        try:
            reply, used = ask()
            return reply
        except (InputError, _Failure) as error:
            used = used if isinstance(error, Lost) else None
            raise
        finally:
            self._account.settle(most, used, request, reply)

    @contextmanager
    def _explained(self, path: str) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            sent = error.response
            raise self._error(path, sent.status_code, sent.text, _retry_after(sent)) from None
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            is_unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise (_Failure if is_unsent else Lost)(str(cause) or type(cause).__name__) from None
        except openai.APIError as error:  # in a stream, too late for the response's own status
            said = json.dumps(error.body)
            match error.body:
                case {"code": int(status)} if not _may_pass(status):
                    raise self._error(path, status, said) from None
            raise Lost(f"it sent {said}") from None
        except ValueError:
            raise Lost("it sent something other than JSON") from None

    def _error(self, path: str, status: int, said: str, retry_after: float = 0) -> Exception:
        cause = f"status {status}, {self._quoted(said)}"
        if _may_pass(status):  # a gateway's time-out leaves the model at work
            return (Lost if status in (504, 524) else _Failure)(cause, retry_after)
        if status == 413 or _TOO_LONG.search(said):
            return TooLong(cause)
        if status in _BAD_REQUEST:
            rejected = Rejected(f"{self.url} refused: {cause}.")
            rejected.said = said
            return rejected
        hint = _HINTS.get(status, "")
        if (status, path) == (404, "/completions"):
            hint += " A server with only a chat API will not do."
        return InputError(f"{self.url} refused: {cause}. {hint}".strip())

    def _quoted(self, text: str) -> str:
        """Makes a server's words fit to show: short, printable, and without the key."""
        words = " ".join((text.replace(self._key, "***") if self._key else text).split())
        return "".join(filter(str.isprintable, words[:300]))


def warn_of_cuts(reasons: Sequence[str]) -> None:
    endings = Counter(reasons)
    for reason in sorted(endings.keys() & CUT - {"length"}):
        log.warning(
            f"the server cut off {endings[reason]} of {len(reasons)} replies with "
            f"'{reason}'; they count as truncated"
        )


def _may_pass(status: int) -> bool:
    return status in (408, 409, 429) or (status >= 500 and status != 501)


def _retry_after(response: httpx2.Response) -> float:
    """Reads the header, which holds either seconds or a date, as seconds."""
    value = response.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    with suppress(ValueError, OverflowError):
        then = parsedate_to_datetime(value)
        return (then.replace(tzinfo=then.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return 0
