"""Counts what servers have read and written, holds that to a cap, and keeps their replies.

A request is charged the most that it can cost before it is sent, and its real cost once that is
known. So neither concurrent requests nor a kill can take the count past the cap, or lose a part.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Condition
from typing import Any, NamedTuple

from coevo_core.config.spending import CHAT_TOKENS, Spending
from coevo_core.errors import InputError
from coevo_core.progress import log

_TABLES = """
    create table if not exists spent (
        server, model, api, requests, input, output, estimated, primary key (server, model, api)
    );
    create table if not exists replies (key primary key, reply);
"""
_CHARGE = """
    insert into spent values (?, ?, ?, ?, ?, ?, ?) on conflict (server, model, api) do update set
        requests = requests + excluded.requests, input = input + excluded.input,
        output = output + excluded.output, estimated = estimated + excluded.estimated
"""


class CapReached(InputError):
    """The next request could take the spending past a cap."""


class Usage(NamedTuple):
    """Counts the tokens of one request. An `estimated` count is an upper bound."""

    input: int
    output: int
    estimated: bool = False


class Account:
    """Charges one model's requests to the ledger that all of a workspace's processes share."""

    def __init__(
        self, settings: Spending, server: str, model: str, api: str, revision: str = ""
    ) -> None:
        self._settings, self._row, self._revision = settings, (server, model, api), revision
        self._is_chat, self._in_flight, self._settled = api == "chat", 0, Condition()

    def kept(self, request: object) -> Any:
        """Returns the reply that this very request has had, or else None."""
        with self._settled, _ledger(self._settings) as ledger:
            found = ledger.execute("select reply from replies where key = ?", [self._key(request)])
            return next((json.loads(reply) for (reply,) in found.fetchall()), None)

    def hold(self, most: Usage) -> None:
        """If the cap is near, it waits for the requests in flight, which may leave room."""
        with self._settled:
            while True:
                with _ledger(self._settings) as ledger:
                    if not (passed := self._cap_passed(ledger, most)):
                        self._charge(ledger, most._replace(estimated=True), 1)
                        break
                if not self._in_flight:
                    raise CapReached(
                        f"{passed} Finished work and paid replies are kept, so raise it with "
                        "--set, and the same command goes on."
                    )
                self._settled.wait()
            self._in_flight += 1

    def settle(self, most: Usage, used: Usage | None, request: object, reply: object) -> None:
        """Replaces what was held by what was `used`, and keeps any reply in the same step."""
        with self._settled:
            self._in_flight -= 1
            self._settled.notify_all()
            with _ledger(self._settings) as ledger:
                self._charge(ledger, most._replace(estimated=True), -1)
                if used:
                    self._charge(ledger, used, 1)
                if request is not None and reply is not None:
                    row = self._key(request), json.dumps(reply)
                    ledger.execute("insert or ignore into replies values (?, ?)", row)

    def _charge(self, ledger: sqlite3.Connection, usage: Usage, sign: int) -> None:
        counts = (1, usage.input, usage.output, (usage.input + usage.output) * usage.estimated)
        ledger.execute(_CHARGE, (*self._row, *(sign * count for count in counts)))

    def _cap_passed(self, ledger: sqlite3.Connection, most: Usage) -> str | None:
        own = self._settings
        counted = "select total(input), total(output) from spent where ? or api = 'chat'"
        read, written = map(int, ledger.execute(counted, [own.has_cap]).fetchone())
        tokens = CHAT_TOKENS if self._is_chat and not own.has_cap else own.max_tokens
        if tokens is not None and read + written + most.input + most.output > tokens:
            return (
                f"{read + written:,} tokens are spent, and the next request could take "
                f"{most.input + most.output:,} more, which passes spending.max_tokens ({tokens:,})."
            )
        cost, more = own.cost(read, written), own.cost(most.input, most.output)
        if own.max_cost is not None and cost + more > own.max_cost:
            return (
                f"{cost:,.4f} is spent, and the next request could cost {more:,.4f} more, which "
                f"passes spending.max_cost ({own.max_cost:g})."
            )
        return None

    def _key(self, request: object) -> str:
        asked = json.dumps([self._row, self._revision, request], sort_keys=True)
        return hashlib.sha256(asked.encode()).hexdigest()


def spent(settings: Spending) -> str:
    """Says what each model has cost so far, which is nothing if no server was asked."""
    if not Path(settings.ledger).exists():
        return ""
    with _ledger(settings) as ledger:
        rows = ledger.execute(
            "select model, server, sum(requests), sum(input), sum(output), sum(estimated) "
            "from spent where requests group by model, server order by model, server"
        ).fetchall()
    return "\n".join(
        f"spent so far on {model} at {server}: {requests:,} requests, {read:,} tokens read and "
        f"{written:,} written"
        + f", which cost {settings.cost(read, written):,.4f}" * (settings.input_price is not None)
        + f"; {estimated:,} of the tokens are an upper estimate" * bool(estimated)
        for model, server, requests, read, written, estimated in rows
    )


@contextmanager
def telling_what_is_spent(settings: Spending) -> Iterator[None]:
    """Logs the totals if the work adds to them, even if it then fails."""
    before = spent(settings)
    try:
        yield
    finally:
        if (after := spent(settings)) != before:
            log.info(after)


@contextmanager
def _ledger(settings: Spending) -> Iterator[sqlite3.Connection]:
    """Opens one transaction, for which other processes wait."""
    try:
        Path(settings.ledger).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(Path(settings.ledger).absolute(), timeout=60)) as ledger:
            ledger.executescript(f"begin immediate; {_TABLES}")
            yield ledger
            ledger.commit()
    except (sqlite3.Error, OSError) as error:
        raise InputError(f"spending.ledger: {settings.ledger} cannot be used: {error}") from None
