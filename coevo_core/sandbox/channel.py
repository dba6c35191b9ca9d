"""Sends messages of plain data. No object crosses, so none can claim to equal everything."""

import json
import re
import time
from collections.abc import Callable
from socket import socket
from typing import Any

PATIENCE = 60  # seconds, with the sandbox itself or with a message that has begun
_BUILDERS: dict[str, Callable[[Any], object]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "bytes": bytes.fromhex,
    "complex": lambda parts: complex(*parts),
    "int": lambda digits: int(digits, 16),  # Python refuses to write long ones in decimal
}


class BrokenChannelError(Exception):
    """The other end has gone, or has sent something that is no message."""


def send(channel: socket, kind: str, content: object = None) -> None:
    line = json.dumps([kind, _tagged(content)]) + "\n"
    try:
        channel.sendall(line.encode())
    except ConnectionError:
        raise BrokenChannelError("it ended early") from None


def receive(
    channel: socket, wait: Callable[[socket], None] | None = None, most_bytes: int | None = None
) -> tuple[str, Any]:
    """Reads the one message that can be on its way, since the two ends take turns.

    `wait` returns once there is something to read.
    """
    line, begun = bytearray(), 0.0
    try:
        while not line.endswith(b"\n"):
            if wait:
                wait(channel)
            if not (piece := channel.recv(1 << 16)):
                raise ConnectionError
            line += piece
            begun = begun or time.monotonic()
            if time.monotonic() - begun > PATIENCE:
                raise TimeoutError
            if most_bytes and len(line) > most_bytes:
                raise BrokenChannelError(f"its result is over {most_bytes:,} bytes")
        kind, content = json.loads(line, object_hook=_untagged)
    except ConnectionError:
        raise BrokenChannelError("it ended early") from None
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise BrokenChannelError("its result is unreadable") from None
    return str(kind), content


def _tagged(value: Any) -> object:
    match value:
        case int() if value.bit_length() > 64:
            return {"int": hex(value)}
        case None | int() | float() | str():
            return value
        case list():
            return [_tagged(item) for item in value]
        case dict():
            return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
        case bytes():
            return {"bytes": value.hex()}
        case complex():
            return {"complex": [value.real, value.imag]}
        case re.Match():
            return True  # functions return one to say yes
    for kind in (tuple, set, frozenset):
        if isinstance(value, kind):
            return {kind.__name__: [_tagged(item) for item in value]}
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return _tagged(value.tolist())
    raise TypeError(f"a {type(value).__name__} is not plain data")


def _untagged(entry: dict[str, Any]) -> object:
    ((tag, content),) = entry.items()
    return _BUILDERS[tag](content)
