"""Several processes on one machine share an update, through Accelerate.

They split the sampling and the backward passes, and average their gradients, so the update is the
one that a single process makes. Under LoRA each holds the whole model, and otherwise a shard.
"""

import os
import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import NoReturn, TypeVar

from coevo_core.config.schema import Tuning
from coevo_core.sampling.protocol import (
    Completion,
    Decoding,
    Ended,
    OnProgress,
    Request,
    Sampler,
    Scoring,
)

T = TypeVar("T")
RENDEZVOUS = "COEVO_RENDEZVOUS"  # a folder that the members and their starter share
TRAIN_BATCH = "COEVO_TRAIN_BATCH"
# A member may wait for hours while another samples. If one dies, their starter ends the rest.
LONGEST_WAIT = timedelta(days=7)


def member_environment(rank: int, size: int, rendezvous: Path) -> dict[str, str]:
    """Returns the variables with which a member sees one device, and listens on loopback only."""
    return {
        RENDEZVOUS: str(rendezvous),
        "RANK": str(rank),
        "WORLD_SIZE": str(size),
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": str(size),
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }


def is_member() -> bool:
    """Says whether this process is in a team. A team of one takes the same paths as any other."""
    return RENDEZVOUS in os.environ


def size() -> int:
    return int(os.environ["WORLD_SIZE"]) if is_member() else 1


def rank() -> int:
    """Returns this member's number. Member 0 alone writes results."""
    return int(os.environ["RANK"]) if is_member() else 0


def shards(tuning: Tuning) -> bool:
    return is_member() and tuning.method == "full"


def join(device: str) -> None:
    from accelerate import PartialState
    from torch import distributed

    backend = "nccl" if device == "cuda" else "gloo"
    store = Path(os.environ[RENDEZVOUS], "store")
    distributed.init_process_group(backend, f"file://{store}", LONGEST_WAIT, size(), rank())
    PartialState(cpu=device == "cpu")


def leave() -> None:
    """Ends the team, and waits for all.

    A member that fails must not, as NCCL could wait for ever.
    """
    from torch import distributed

    if is_member():
        distributed.destroy_process_group()


def restart(train_batch: int) -> NoReturn:
    """Asks for all members to start again from the last checkpoint, with smaller passes.

    The others are waiting inside a pass that this one cannot finish, and nothing can call them out.
    """
    draft = Path(os.environ[RENDEZVOUS], f"restart-{rank()}")
    draft.write_text(str(train_batch))
    draft.replace(draft.with_name("restart"))
    sys.exit(1)


def restart_request(rendezvous: Path) -> int | None:
    """Returns the size of a pass with which a member asked to start again, if one did."""
    request = rendezvous / "restart"
    return int(request.read_text()) if request.exists() else None


def train_batch(setting: int) -> int:
    """Returns the size of a pass, which is below the setting after a restart."""
    return int(os.environ.get(TRAIN_BATCH, setting))


def smaller_passes(size: int) -> str:
    return f"memory ran out, so the update goes on with compute.train_batch at {max(size, 1)}"


def shares(items: Sequence[T]) -> list[Sequence[T]]:
    """Gives each member a share. Neighbours stay together, as they have prefixes in common."""
    ends = [-(-len(items) * member // size()) for member in range(size() + 1)]
    return [items[ends[member] : ends[member + 1]] for member in range(size())]


def gathered(own: list[T]) -> list[T]:
    """Returns every member's items in order. All must call this, and each waits for all."""
    from accelerate.utils import gather_object

    return gather_object(own) if size() > 1 else own


def agreed(own: Sequence[T]) -> list[T]:
    """Returns the first member's items. A time-out in grading could make the others' differ."""
    return gathered([] if rank() else [*own])


class TeamSampler:
    """Splits the requests, which every member makes alike, and gathers the results."""

    def __init__(self, own: Sampler) -> None:
        self._own = own

    def sample(
        self, role: str, requests: Sequence[Request], decoding: Decoding, on_progress: OnProgress
    ) -> list[list[Completion]]:
        """Gives no group early, because every member's episodes must go on in the same order."""
        share = shares(requests)[rank()]
        own = self._own.sample(role, share, decoding, lambda new: on_progress(Ended(new.replies)))
        groups = gathered(own)
        on_progress(Ended(sum(map(len, groups)) - sum(map(len, own))))
        return groups

    def score(self, role: str, requests: Sequence[Scoring]) -> list[list[float]]:
        return gathered(self._own.score(role, shares(requests)[rank()]))

    def sync(self) -> None:
        self._own.sync()

    def sleep(self) -> None:
        self._own.sleep()


def shared(sampler: Sampler) -> Sampler:
    return TeamSampler(sampler) if size() > 1 else sampler
