"""Local paths and fsspec URLs, behind one small interface."""

import os
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import fsspec

from reelmill.data_catalog.errors import InputError


def is_url(location: str) -> bool:
    return "://" in location


def normalise(location: str | os.PathLike[str]) -> str:
    """Absolute, so that it means the same on a worker, and free of secrets, because it is logged and stored."""
    location = os.fspath(location).removeprefix("file://")
    if not location.strip():
        raise InputError("a path is empty; if it comes from a shell variable, check that the variable is set")
    if not is_url(location):
        return os.path.abspath(os.path.expanduser(location))
    if re.search(r"://([^/]*@|[^/]*:[^@]*@|.*\?.*=)", location):
        raise InputError(
            f"a {location.partition('://')[0]}:// URL holds credentials, which would be logged and stored; "
            "give the bare URL, and put them in the environment (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY)"
        )
    return location.rstrip("/")


def filesystem(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if not is_url(location):
        return fsspec.filesystem("file", auto_mkdir=True), location
    try:
        # Another run may write at any time, so no listing can be kept.
        return fsspec.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"{location}: {error}; check the URL, and install the fsspec package for it") from error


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

    def write(self, name: str, data: bytes = b"", *, exclusive: bool = False) -> None:
        with self.fs.open(self.path(name), "xb" if exclusive else "wb") as file:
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
