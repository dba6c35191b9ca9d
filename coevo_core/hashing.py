"""Makes hashes and seeds that are the same on every machine and in every process."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path


def digest(*values: object) -> str:
    """Returns a short hash of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def digest_files(paths: Iterable[Path]) -> str:
    """Returns a short hash of the files' contents, in the order given."""
    hashes = []
    for path in paths:
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(*hashes)


def derive_seed(*parts: object) -> int:
    """Returns a 31-bit seed for one purpose, such as (run seed, round, stage, request)."""
    return int(digest(*parts), 16) % 2**31
