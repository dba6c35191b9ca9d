"""Checks a server's address, and finds the one key that is meant for its host."""

import os
import re
from collections.abc import Iterable

from coevo_core.errors import InputError

KEY = "COEVO_API_KEY"


def own_variable(url: str) -> str:
    """Names the variable whose key only this address's host gets."""
    import httpx  # every command checks the keys, and few have a server

    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo or parsed.query:
        raise InputError(f"a server's address looks like http://HOST:8000/v1; a key goes in {KEY}")
    # A hyphen is doubled, or a-b.com would get the key of a.b.com.
    host = parsed.raw_host.decode().upper().replace("-", "__")
    return f"{KEY}_{re.sub(r'[^A-Z0-9]', '_', host)}"


def key_for(url: str) -> str:
    variable = own if (own := own_variable(url)) in os.environ else KEY
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has")
    return key


def check_keys(urls: Iterable[str]) -> None:
    """Refuses to send one key to several hosts, since it can belong to only one of them."""
    without = sorted({*map(own_variable, urls)} - os.environ.keys())
    if len(without) > 1 and os.environ.get(KEY, "").strip():
        raise InputError(
            f"the settings name servers on several hosts, and all would get {KEY}. Unset it, and "
            f"give each host that needs a key its own: {', '.join(without)}"
        )
