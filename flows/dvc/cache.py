"""Uses DVC's hashes and its cache, neither of which needs DVC's lock."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

from flows.workspace.scaffold import prepare_dvc


class Cache:
    """Opens the cache of the workspace in the working folder, and imports DVC on first use."""

    def md5(self, path: Path) -> str:
        """Hashes a file or a folder through DVC, which reads large weights only once."""
        from dvc_data.hashfile.build import build

        repo, whole = self._repo, os.path.abspath(path)  # noqa: PTH100 (links stay links)
        options = {"ignore": repo.dvcignore, "dry_run": True}
        return str(build(repo.cache.local, whole, repo.fs, "md5", **options)[2].hash_info.value)

    def matches(self, path: Path, md5: str) -> bool:
        return path.exists() and self.md5(path) == md5

    def path(self, md5: str) -> Path:
        return Path(self._repo.cache.local.oid_to_path(md5))

    def listing(self, md5: str) -> dict[str, Path]:
        """Maps the name of each file in a stored folder to its place in the cache."""
        listed = json.loads(self.path(md5).read_text())
        return {file["relpath"]: self.path(file["md5"]) for file in listed}

    def add(self, file: Path) -> str:
        """Stores a copy, and returns its hash."""
        self._repo.cache.local.add(str(file.resolve()), self._repo.fs, md5 := self.md5(file))
        return md5

    @cached_property
    def _repo(self) -> Any:
        from dvc.repo import Repo
        from dvc.scm import NoSCM

        prepare_dvc()
        return Repo(scm=NoSCM(str(Path.cwd())))
