"""Asks DVC what is stale and tells it what has finished, so dvc.lock is the only cache."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dvc.dvcfile import Lockfile
from dvc.exceptions import DvcException
from dvc.lock import LockError
from dvc.repo import Repo, lock_repo
from dvc.stage.cache import RunCacheNotFoundError

from coevo_core.errors import InputError, RunError
from flows.pipeline import Node
from flows.workspace import BUSY, DVC_LOCK
from flows.workspace.scaffold import prepare_dvc
from tasks.stage import LOCAL


class _Repo(Repo):
    """DVC rewrites its list of writers in place, and cannot start on one that a kill cut short.

    We hold the lock of the whole repository, so we keep our list where nobody will read it.
    """

    own_tmp_dir: str | None = None

    @property
    def tmp_dir(self) -> str:
        return self.own_tmp_dir or super().tmp_dir


def pending(nodes: Sequence[Node]) -> list[Node]:
    """Lists the stale nodes, and those that will be if their inputs come out different."""
    changing: set[Path] = set()
    found = []
    with _repository() as repo:
        stages = {stage.addressing: stage for stage in repo.index.stages}
        for node in nodes:
            if changing.intersection(node.deps) or stages[node.name].changed():
                found.append(node)
                changing.update([] if node.is_bookkeeping else node.outs)
    return found


def bring_up_to_date(node: Node) -> bool:
    """Tells whether the node is current, if need be with outputs from DVC's run cache.

    Otherwise its outdated outputs are gone, as under `dvc repro`, and it has to run.
    """
    with _repository(wait=True) as repo:
        stage = repo.stage.get_target(node.name)
        if not stage.changed():
            return True
        if node.is_inherited:
            repo.checkout([node.name], force=True)
            return True
        stage.remove_outs(ignore_remove=False, force=False)
        try:
            repo.stage_cache.restore(stage)
        except RunCacheNotFoundError:
            return False
    record(node)
    return True


def record(node: Node) -> None:
    with _repository(wait=True) as repo:
        _record(repo.stage.get_target(node.name), node)


def adopt(nodes: Sequence[Node]) -> None:
    """Records outputs that were copied with their dvc.lock, unless the settings outdate them."""
    with _repository() as repo:
        for node in nodes:
            stage = repo.stage.get_target(node.name)
            if node.is_inherited or not (stage.changed_stage() or stage.changed_deps()):
                _record(stage, node)


def check_out() -> None:
    """Brings back from DVC's cache every output that dvc.lock names."""
    with _repository(wait=True) as repo:
        repo.checkout(force=True, allow_missing=True)


def _record(stage: Any, node: Node) -> None:
    stage.save(run_cache=not node.is_bookkeeping)
    stage.commit()
    # DVC would rewrite its lock file in place, and cannot read one that a kill cut short.
    LOCAL.mkdir(exist_ok=True)
    draft = LOCAL / "draft.lock"
    draft.write_bytes(DVC_LOCK.read_bytes() if DVC_LOCK.exists() else b"")
    Lockfile(stage.repo, str(draft.resolve()), verify=False).dump_stages([stage])
    draft.replace(DVC_LOCK)


@contextmanager
def _repository(wait: bool = False) -> Iterator[Any]:
    """Locks the repository, and can `wait` so that a `dvc push` costs a run no stage."""
    prepare_dvc()
    try:
        with _Repo(_wait_for_lock=wait) as repo, lock_repo(repo), TemporaryDirectory() as own:
            repo.own_tmp_dir = own
            yield repo
    except LockError:
        raise InputError(BUSY) from None
    except DvcException as error:
        raise RunError(f"DVC: {error}") from None
