"""Local paths and fsspec URLs, behind one small interface."""

import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any

import fsspec

from reelmill.data_catalog.errors import InputError

AZURE_CONTAINER = re.compile(r"^((?:abfss?|wasbs?|az)://)[\w$-]{1,63}@")  # where other URLs have a user's name
RANGE_BYTES = 16 * 1024**2
REQUESTS_AT_ONCE = 8
EXCLUSIVE_TRIES = 6
CONFLICT = 409
PRECONDITION_FAILED = 412
NOT_IMPLEMENTED = 501


def is_url(location: str) -> bool:
    return "://" in location


def normalise(location: str | os.PathLike[str]) -> str:
    """Absolute, so that it means the same on a worker, and free of secrets, because it is logged and stored."""
    location = os.fspath(location).removeprefix("file://")
    if not location.strip():
        raise InputError("a path is empty; if it comes from a shell variable, check that the variable is set")
    if not is_url(location):
        return os.path.abspath(os.path.expanduser(location))
    if re.search(r"://([^/]*@|[^/]*:[^@]*@|.*\?.*=)", AZURE_CONTAINER.sub(r"\1", location)):
        raise InputError(
            f"a {location.partition('://')[0]}:// URL holds credentials, which would be logged and stored; "
            "give the bare URL, and put them in the environment (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY)"
        )
    return location.rstrip("/")


def filesystem(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if not is_url(location):
        return fsspec.filesystem("file", auto_mkdir=True), location
    # Another run may write at any time, so no listing can be kept.
    options: dict[str, Any] = {"use_listings_cache": False}
    if _is_s3(location):
        options["max_concurrency"] = 1  # or s3fs reads a large object in parts, which may be of different versions
    scheme, separator, key = location.rpartition("://")
    try:
        # To fsspec, `::` chains two URLs, even within a key.
        fs, path = fsspec.url_to_fs(scheme + separator + key.replace("::", "\0"), **options)
        return fs, path.replace("\0", "::")
    except (ImportError, ValueError) as error:
        raise InputError(f"{location}: {error}; check the URL, and install the fsspec package for it") from error


def download(location: str, to: str) -> None:
    """From S3 in ranges, each tried again if its connection drops, and all of one version, or else an OSError."""
    fs, path = filesystem(location)
    if not _is_s3(location):
        fs.get_file(path, to)
        return
    with fs.open(path, cache_type="none") as source, open(to, "wb") as copy:
        shutil.copyfileobj(source, copy, RANGE_BYTES)


def at_once[T, R](request: Callable[[T], R], items: Collection[T]) -> list[R]:
    """For work that mostly waits for a disk or an object store."""
    if len(items) <= 1:
        return list(map(request, items))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(request, items))


def _is_s3(location: str) -> bool:
    return location.startswith(("s3://", "s3a://"))


def _http_status(error: OSError) -> int | None:
    """Servers agree on the status, and not on the code and message by which s3fs chooses its exception."""
    response = getattr(error.__cause__, "response", None)
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(response, dict) else None


def modified_at(info: dict[str, Any]) -> float:
    """Seconds since the epoch, from the details of an fsspec listing."""
    stamp = next((info[key] for key in ("mtime", "LastModified", "last_modified", "created") if info.get(key)), 0)
    return stamp.timestamp() if isinstance(stamp, datetime) else float(stamp)


@dataclass(frozen=True)
class Folder:
    url: str

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        return filesystem(self.url)[0]

    def path(self, name: str = "") -> str:
        return f"{filesystem(self.url)[1]}/{name}".rstrip("/")

    def listing(self, name: str = "") -> dict[str, dict[str, Any]]:
        """The details of each child, by its name. Empty if there is no such folder."""
        try:
            return {info["name"].rpartition("/")[2]: info for info in self.fs.ls(self.path(name), detail=True)}
        except FileNotFoundError:
            return {}

    def exists(self, name: str) -> bool:
        return bool(self.fs.exists(self.path(name)))

    def read(self, name: str) -> bytes:
        return bytes(self.fs.cat_file(self.path(name)))

    def creating(self, name: str) -> IO[bytes]:
        file: IO[bytes] = self.fs.open(self.path(name), "wb")
        return file

    def files_under(self, name: str) -> set[str]:
        """At any depth, and named from this folder."""
        root = self.path()
        return {path.removeprefix(root).lstrip("/") for path in self.fs.find(self.path(name))}

    def write(self, name: str, data: bytes = b"", *, exclusive: bool = False) -> None:
        """If `exclusive`, FileExistsError says that the file is there to be read.

        Where a server cannot write on a condition, two writers that come at the same moment may both succeed.
        """
        if not exclusive:
            self._write(name, data, "wb")
            return
        for tried in range(1, EXCLUSIVE_TRIES + 1):
            if self.exists(name):
                raise FileExistsError(f"{self.url}/{name}")
            try:
                self._write(name, data, "xb")
                return
            except OSError as error:
                if (status := _http_status(error)) == NOT_IMPLEMENTED:
                    self._write(name, data, "wb")
                    return
                if status not in (CONFLICT, PRECONDITION_FAILED) or tried == EXCLUSIVE_TRIES:
                    raise
            time.sleep(0.05 * 2**tried)  # after a conflict, the other write has yet to land, and may fail

    def _write(self, name: str, data: bytes, mode: str) -> None:
        with self.fs.open(self.path(name), mode) as file:
            file.write(data)

    def write_whole(self, name: str, data: bytes) -> None:
        """For a file that needs no lock. A reader sees all of it or none."""
        self.write(staged := f"{name.rpartition('/')[0]}/.{uuid.uuid4().hex}", data)
        self.move(staged, name)

    def move(self, name: str, to: str) -> None:
        """`to` is replaced at a stroke: by a rename on a disk, by one server-side copy in an object store."""
        if is_url(self.url):
            self.fs.cp_file(self.path(name), self.path(to))
            self.delete(name)
            return
        with open(self.path(name), "rb+") as file:
            os.fsync(file.fileno())
        os.makedirs(os.path.dirname(self.path(to)), exist_ok=True)
        os.replace(self.path(name), self.path(to))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path(name))

    def delete_tree(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm(self.path(name), recursive=True)
