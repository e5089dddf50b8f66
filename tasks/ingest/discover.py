"""Listing the video files under a source."""

import fnmatch
import os
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from reelmill.data_catalog.errors import InputError, SurroundingsError
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.location import filesystem, is_url, modified_at, normalise
from reelmill.data_catalog.schemas import IMPORTED
from reelmill.data_catalog.store import MANIFEST, Store
from reelmill.tasks.decode.contract import IMAGE_SUFFIXES, is_image
from reelmill.tasks.ingest.stalls import Tick, with_stall_timeout

VIDEO_SUFFIXES = frozenset(
    ".264 .265 .3g2 .3gp .asf .av1 .avi .dav .divx .dv .f4v .flv .gxf .h264 .h265 .hevc .ivf .m1v .m2p .m2t .m2ts "
    ".m2v .m4v .mjpeg .mjpg .mkv .mod .mov .mp4 .mpe .mpeg .mpg .mts .mxf .nut .ogm .ogv .qt .rm .rmvb .tod .ts "
    ".vob .vro .webm .wmv .wtv .y4m".split()
)
SYSTEM_FOLDERS = {"@eaDir", "#recycle", "$RECYCLE.BIN", "System Volume Information", "__MACOSX", "lost+found"}


@dataclass(frozen=True, slots=True)
class SourceFile:
    source: str
    path: str
    size: int
    mtime: int  # nanoseconds since the epoch


@dataclass
class Listing:
    source: str
    files: list[SourceFile] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # nothing is known of what lies under these
    archived: set[str] = field(default_factory=set)  # of `files`, those in cold storage
    passed_over: Counter[str] = field(default_factory=Counter)  # large files of other kinds, by suffix


@dataclass(frozen=True)
class Selection:
    since: datetime | None = None
    until: datetime | None = None  # exclusive
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    limit: int | None = None

    @property
    def is_everything(self) -> bool:
        return not (self.since or self.until or self.include or self.exclude) and self.limit is None

    def check(self, *, prune: bool) -> None:
        if self.since and self.until and self.since.timestamp() >= self.until.timestamp():
            raise InputError("`since` is not before `until`, so no file can match; `until` itself is left out")
        if self.limit is not None and self.limit < 0:
            raise InputError(f"the limit is {self.limit}; give a number of files")
        if prune and not self.is_everything:
            raise InputError("only a whole listing tells what is missing; prune without dates, globs or a limit")

    def admits(self, file: SourceFile) -> bool:
        mtime_s = file.mtime / 1e9
        if (self.since and mtime_s < self.since.timestamp()) or (self.until and mtime_s >= self.until.timestamp()):
            return False
        return (not self.include or _matches(file, self.include)) and not _matches(file, self.exclude)


def distinct_sources(store: Store, sources: Sequence[str | os.PathLike[str]], *, needed: bool) -> list[str]:
    """A run needs no source to change an existing catalog's recipe."""
    if sources and store.exists() and any(encoder.family == IMPORTED for encoder in store.manifest().encoders.values()):
        raise InputError(f"{store.url}: it holds imported features; give video files a catalog of their own")
    if not sources and (needed or not store.exists()):
        raise InputError("no source is given; name a folder, a file or a URL")
    return list(dict.fromkeys(map(normalise, sources)))


def wants_images(store: Store, source: str) -> bool:
    """Once a source's images were asked for, they are kept up to date with its videos."""
    files = only(store.read("files"), "source", [source])
    return any(map(is_image, files["path"].to_pylist()))


def discover(source: str, images: bool = False) -> Listing:
    suffixes = VIDEO_SUFFIXES.union(IMAGE_SUFFIXES if images else ())
    lister = _list_remote if is_url(source) else _list_local
    listing = lister(source, suffixes)
    if not listing.files:
        if not images and not listing.unreadable and lister(source, frozenset(IMAGE_SUFFIXES)).files:
            raise InputError(f"{source}: no video files here, only images; add --images to take each as one clip")
        cause = f"cannot read {listing.unreadable[0]}" if listing.unreadable else "no video files here"
        raise InputError(f"{source}: {cause}; check the path, its permissions, and that it is mounted")
    listing.files.sort(key=lambda file: file.path)
    return listing


def look_again(file: SourceFile) -> SourceFile:
    if is_url(file.path):
        fs, path = filesystem(file.path)
        return _remote_file(file.source, file.path, fs.info(path))
    return with_stall_timeout(file.path, lambda _: _local_file(file.source, file.path))


def _list_local(source: str, suffixes: frozenset[str]) -> Listing:
    return with_stall_timeout(source, lambda tick: _walk(source, suffixes, tick))


def _walk(source: str, suffixes: frozenset[str], tick: Tick) -> Listing:
    listing = Listing(source)
    if os.path.isfile(source):
        listing.files.append(_local_file(source, source))
        return listing
    if not os.path.exists(source):
        raise InputError(f"{source}: no such file or folder; check the path, and that it is mounted")
    waiting, visited = deque([source]), set()
    while waiting:
        folder = waiting.popleft()
        tick()
        try:
            status = os.stat(folder)
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            listing.unreadable.append(folder)
            continue
        if any(entry.name == MANIFEST for entry in entries):
            continue
        for entry in entries:
            tick()
            if _is_hidden(entry.name):
                continue
            try:
                if entry.is_symlink():
                    entry.stat()  # a link to a dropped mount is unreadable, not deleted
                if entry.is_dir():
                    # Links wait their turn, so that a folder is known by its real path where it has one.
                    (waiting.append if entry.is_symlink() else waiting.appendleft)(entry.path)
                elif _suffix(entry.name) in suffixes and entry.is_file():
                    listing.files.append(_local_file(source, entry.path))
            except OSError:
                listing.unreadable.append(entry.path)
    return listing


def _list_remote(source: str, suffixes: frozenset[str]) -> Listing:
    fs, root = filesystem(source)
    try:
        found = fs.find(root, detail=True)
    except FileNotFoundError as error:
        raise InputError(f"{source}: no such bucket or folder; check the URL") from error
    except Exception as error:  # each store's client has errors of its own
        raise SurroundingsError(f"{source}: cannot list it ({error}); check the network and the credentials") from error
    catalogs = tuple(path.removesuffix(MANIFEST) for path in found if path.endswith(f"/{MANIFEST}"))
    listing = Listing(source)
    for path, info in found.items():
        below = path.removeprefix(root)
        if not below or (
            _suffix(path) in suffixes and not path.startswith(catalogs) and not any(map(_is_hidden, below.split("/")))
        ):
            listing.files.append(_remote_file(source, source + below, info))
    return listing


def _local_file(source: str, path: str) -> SourceFile:
    status = os.stat(path)
    return SourceFile(source, path, status.st_size, status.st_mtime_ns)


def _remote_file(source: str, path: str, info: dict[str, Any]) -> SourceFile:
    # Whole seconds, because S3 gives fractions when listing but not when asked about one object.
    return SourceFile(source, path, info["size"], int(modified_at(info)) * 10**9)


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in SYSTEM_FOLDERS


def _matches(file: SourceFile, globs: Sequence[str]) -> bool:
    if not globs:
        return False
    parts = file.path.removeprefix(file.source).lstrip("/").split("/")
    below = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]  # each folder on the way, then the file
    names = {file.path, file.path.rpartition("/")[2], *parts, *below, *(f"{file.source}/{path}" for path in below)}
    patterns = {form.lower().removeprefix("./").rstrip("/") for g in globs for form in (g, g.replace("**/", ""))}
    return any(fnmatch.fnmatchcase(name.lower(), pattern) for name in names for pattern in patterns)
