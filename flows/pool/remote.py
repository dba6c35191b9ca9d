"""Carries files between the flow and its workers through a DVC remote.

An object is named after its MD5 and is never rewritten, so a late worker can spoil nothing.
Nobody waits for one to appear, which NFS's negative cache would delay: its key is announced
through Prefect once it is there.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from dvc.config import Config
from dvc.fs import get_cloud_fs, get_fs_config

from coevo_core.errors import InputError

PREFERRED = "pool"  # a remote of this name is taken in place of the default one
STORE = "files/md5"  # where `dvc push` puts the same objects
# The options that say where a remote is and how it stores. Any other may be a credential.
PUBLIC = frozenset(
    {"url", "endpointurl", "region", "use_ssl", "sse", "sse_kms_key_id", "acl"}
    | {"projectname", "account_name", "oss_endpoint", "user", "port", "auth"}
)
ADDRESSES = ("url", "endpointurl")

Manifest = dict[str, str]  # the key of each file's object, by the file's name


class RemoteError(InputError):
    """The remote did not take or give an object."""


class MissingObject(RemoteError):
    """The remote answered, and the object is absent or damaged."""


class Remote:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        with self._explained():
            kind, arguments, self._root = get_cloud_fs(None, **options)
            self._fs = kind(**arguments)

    @classmethod
    def of_workspace(cls) -> "Remote":
        """Opens the workspace's remote. Without one, its DVC cache serves as the remote."""
        config = Config(".dvc")
        name = PREFERRED if PREFERRED in config["remote"] else config["core"].get("remote")
        if not name:
            return cls({"url": str(Path(".dvc/cache").resolve())})
        if name not in config["remote"]:
            raise RemoteError(f"DVC's default remote '{name}' is not defined; `dvc remote add` it")
        return cls(get_fs_config(config, name=name))

    @classmethod
    def at(cls, address: Mapping[str, Any], workspace: Path) -> "Remote":
        """Opens a remote with the credentials that this machine's DVC holds for its URL."""
        config = Config(workspace / ".dvc" if os.access(workspace / ".dvc", os.R_OK) else None)
        known = (get_fs_config(config, name=name) for name in config["remote"])
        matching = (one for one in known if _bare(one["url"]) == address["url"])
        return cls({**address, **next(matching, {})})

    @property
    def address(self) -> dict[str, Any]:
        """Tells a worker where the remote is, and holds no credential."""
        public = {key: value for key, value in self._options.items() if key in PUBLIC}
        return public | {key: _bare(public[key]) for key in ADDRESSES if key in public}

    def put(self, file: Path, area: str) -> str:
        """Uploads the file unless the area has it, and returns its key."""
        md5 = _known_md5(file.resolve(), (stat := file.stat()).st_size, stat.st_ctime_ns)
        key = f"{area}/{md5[:2]}/{md5[2:]}"
        with self._explained():
            if not self._fs.exists(path := self._path(key)):
                self._fs.makedirs(self._fs.parent(path))
                self._fs.put_file(str(file), path)
        return key

    def get(self, key: str, file: Path) -> None:
        """Downloads an object. The file appears whole and checked, or not at all."""
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_name(f".{file.name}.partial")
        with self._explained():
            try:
                self._fs.get_file(self._path(key), str(partial))
            except FileNotFoundError:
                raise MissingObject(f"{self._name} has no {key}") from None
        if _md5(partial) != md5_of(key):
            partial.unlink()
            raise MissingObject(f"{key} in {self._name} is damaged; delete it there")
        partial.replace(file)

    def put_json(self, value: object, area: str) -> str:
        with TemporaryDirectory() as folder:
            (file := Path(folder, "json")).write_text(json.dumps(value))
            return self.put(file, area)

    def get_json(self, key: str) -> Any:
        with TemporaryDirectory() as folder:
            self.get(key, file := Path(folder, "json"))
            return json.loads(file.read_text())

    def put_folder(self, folder: Path, area: str) -> str:
        """Uploads all files in the folder, and returns the key of their manifest."""
        files = {str(file.relative_to(folder)): self.put(file, area) for file in files_in(folder)}
        return self.put_json(files, area)

    def get_folder(self, key: str, folder: Path) -> None:
        """Downloads the files of the manifest at `key`."""
        for name, one in self.get_json(key).items():
            self.get(one, within(folder, name))

    def remove(self, area: str) -> None:
        """Frees space, if the remote lets it. No result depends on that."""
        with suppress(RemoteError), self._explained():
            self._fs.rm(self._path(area), recursive=True)

    def _path(self, key: str) -> str:
        return self._fs.join(self._root, *key.split("/"))

    @property
    def _name(self) -> str:
        return f"the DVC remote {self.address['url']}"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except RemoteError:
            raise
        except Exception as error:
            # Each kind of remote raises types of its own, and some quote their credentials.
            cause = f"{type(error).__name__}: {error}"
            for key, value in self._options.items():
                if isinstance(value, str) and value:
                    cause = cause.replace(value, self.address.get(key, "***"))
            raise RemoteError(f"{self._name} failed ({cause})") from None


def files_in(path: Path) -> list[Path]:
    """Lists a file, or the files under a folder apart from those in hidden folders like .git."""
    found = [path]
    for parent, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names]
    return sorted(file for file in found if file.is_file())


def within(folder: Path, name: str | Path) -> Path:
    """Joins the two as if the folder were the root of the file system, so nothing leads out."""
    return folder / os.path.normpath(Path("/", name)).lstrip("/")


def md5_of(key: str) -> str:
    return "".join(key.split("/")[-2:])


def area_of(key: str) -> str:
    return key.rsplit("/", 2)[0]


def _md5(file: Path) -> str:
    with file.open("rb") as data:
        return hashlib.file_digest(data, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


@cache
def _known_md5(file: Path, size: int, changed: int) -> str:
    """Spares a run from reading the base model again for every stage."""
    return _md5(file)


def _bare(url: str) -> str:
    """Drops the password and the query from a URL. Only SSH's user name is no secret."""
    parts = urlsplit(url)
    if not parts.netloc:
        return url
    user = f"{parts.username}@" if parts.username and parts.scheme == "ssh" else ""
    return parts._replace(netloc=user + parts.netloc.rpartition("@")[2], query="").geturl()
