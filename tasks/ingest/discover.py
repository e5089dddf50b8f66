"""Listing the video files under a source."""

import fnmatch
import functools
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.errors import InputError, SurroundingsError
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.location import filesystem, is_url, modified_at, normalise
from reelmill.data_catalog.names import composed
from reelmill.data_catalog.schemas import IMPORTED
from reelmill.data_catalog.store import MANIFEST, Store
from reelmill.data_catalog.tally import Tally, start_tally
from reelmill.tasks.decode.contract import IMAGE_SUFFIXES, is_image
from reelmill.tasks.ingest.source_files import COLUMNS, SourceFile, SourceFiles
from reelmill.tasks.ingest.stalls import Tick, with_stall_timeout

VIDEO_SUFFIXES = frozenset(
    ".264 .265 .360 .3g2 .3gp .3gp2 .3gpp .amv .asf .av1 .avi .dav .divx .dv .dvr-ms .f4v .flv .gxf .h264 .h265 .hevc "
    ".insv .ivf .m1v .m2p .m2t .m2ts .m2v .m4v .mj2 .mjpeg .mjpg .mkv .mod .mov .mp4 .mpe .mpeg .mpg .mqv .mts .mxf "
    ".nut .ogm .ogv .osv .qt .rm .rmvb .tod .trp .ts .vob .vro .webm .wmv .wtv .y4m".split()
)
# Counted at any size: raw footage that needs its maker's decoder, and cameras' proxies, which would double every hit.
OTHER_FOOTAGE_SUFFIXES = frozenset(".ari .arx .braw .cine .crm .mlv .nev .r3d .zraw .glv .lrf .lrv".split())
# Never counted: these lie beside videos in great numbers, and on a disk each size costs a call.
SIDECAR_SUFFIXES = frozenset(
    ".aae .ass .csv .heic .jpeg .jpg .json .md5 .nfo .png .srt .thm .txt .vtt .webp .xml .xmp".split()
)
LARGE_BYTES = 8 * 1024**2
NO_SUFFIX = "(no suffix)"
HIDDEN = re.compile(
    r"""\..*  # also .snapshot, .zfs, .recycle and .Trash-1000
    | [@\#]recycle | \$recycle\.bin | (?-i:RECYCLE[DR]) | (network\ )?recycle\ bin(\ \d+)? | network\ trash\ folder
    | trashbox | _nas_recycle_.*
    | [@\#~]snapshots? | @recently-snapshot | @sharesnap | @gmt-[\d.-]+
    | @eadir | @__thumb | @transcode | @tmp | system\ volume\ information | dfsrprivate | __macosx | lost\+found""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
COLD_CLASSES = {"GLACIER", "DEEP_ARCHIVE", "ARCHIVE", "COLDARCHIVE", "DEEPCOLDARCHIVE"}


@dataclass
class Listing:
    source: str
    files: SourceFiles = field(init=False)
    sidecars: list[SourceFile] = field(default_factory=list)  # every file with such a suffix as a step asks for
    knows_sidecars: bool = True
    namesakes: list[str] = field(default_factory=list)  # videos beside a lone file, whose sidecars are their own
    unreadable: list[str] = field(default_factory=list)  # nothing is known of what lies under these
    archived: set[str] = field(default_factory=set)  # of `files`, those in cold storage
    passed_over: Counter[str] = field(default_factory=Counter)  # large files of other kinds, by suffix

    def __post_init__(self) -> None:
        self.files = SourceFiles(self.source)

    def pass_over(self, suffix: str, size: Callable[[], int]) -> None:
        if suffix in OTHER_FOOTAGE_SUFFIXES or (suffix not in SIDECAR_SUFFIXES and size() >= LARGE_BYTES):
            self.passed_over[suffix if re.fullmatch(r"\.[\w-]{1,16}", suffix) else NO_SUFFIX] += 1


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


def listed_table(listings: Sequence[Listing]) -> pa.Table:
    return pa.concat_tables([COLUMNS.empty_table(), *(listing.files.table for listing in listings)])


def distinct_sources(store: Store, sources: Sequence[str | os.PathLike[str]], *, needed: bool) -> list[str]:
    """A run needs no source to change an existing catalog's recipe."""
    if sources and store.exists() and any(encoder.family == IMPORTED for encoder in store.manifest().encoders.values()):
        raise InputError(f"{store.url}: it holds imported features; give video files a catalog of their own")
    if not sources and (needed or not store.exists()):
        raise InputError("no source is given; name a folder, a file or a URL")
    return list(dict.fromkeys(map(normalise, sources)))


def wants_images(store: Store, source: str) -> bool:
    """Once a source's images were asked for, they are kept up to date with its videos."""
    paths = only(store.read("files").select(["source", "path"]), "source", [source])["path"]
    endings = pc.utf8_slice_codeunits(paths, -max(map(len, IMAGE_SUFFIXES))).unique()
    return any(map(is_image, endings.to_pylist()))


def discover(source: str, images: bool = False, sidecars: frozenset[str] = frozenset()) -> Listing:
    suffixes = VIDEO_SUFFIXES.union(IMAGE_SUFFIXES if images else ())
    lister = _list_remote if is_url(source) else _list_local
    listing = lister(source, suffixes, sidecars)
    if sidecars and len(listing.files) == 1 and [file.path for file in listing.files] == [source]:
        _list_neighbours(listing, sidecars)
    if not listing.files:
        if not images and not listing.unreadable and lister(source, frozenset(IMAGE_SUFFIXES), frozenset()).files:
            raise InputError(f"{source}: no video files here, only images; add --images to take each as one clip")
        if listing.passed_over and not listing.unreadable:
            kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in listing.passed_over.most_common(5))
            raise InputError(
                f"{source}: no video files here, only other kinds ({kinds}); check the path, or export them as MP4"
            )
        cause = f"cannot read {listing.unreadable[0]}" if listing.unreadable else "no video files here"
        raise InputError(f"{source}: {cause}; check the path, its permissions, and that it is mounted")
    listing.files = listing.files.sorted()
    return listing


def look_again(file: SourceFile) -> SourceFile:
    if is_url(file.path):
        fs, path = filesystem(file.path)
        return _remote_file(file.source, file.path, fs.info(path))
    return with_stall_timeout(file.path, lambda _: _local_file(file.source, file.path))


def is_restored(file: SourceFile) -> bool:
    """Whether an archived object can be read now. Its listed class stays the same, so this asks for a byte of it."""
    return not file.size or bool(first_bytes(file, 1))


def first_bytes(file: SourceFile, count: int) -> bytes:
    """Empty if it cannot be read."""
    fs, path = filesystem(file.path)
    try:
        return bytes(fs.cat_file(path, start=0, end=min(count, file.size)))
    except Exception:  # each store's client has errors of its own
        return b""


def _list_local(source: str, suffixes: frozenset[str], sidecars: frozenset[str]) -> Listing:
    found = start_tally("files", {})
    return with_stall_timeout(source, lambda tick: _walk(source, suffixes, sidecars, tick, found))


def _walk(source: str, suffixes: frozenset[str], sidecars: frozenset[str], tick: Tick, found: Tally) -> Listing:
    listing = Listing(source)
    if os.path.isfile(source):
        listing.files.add(source, *_local_stamp(source))
        return listing
    if not os.path.exists(source):
        raise InputError(f"{source}: no such file or folder; check the path, and that it is mounted")
    waiting = deque([source])
    visited = set()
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
            if HIDDEN.fullmatch(entry.name):
                continue
            try:
                if entry.is_symlink():
                    entry.stat()  # a link to a dropped mount is unreadable, not deleted
                if entry.is_dir():
                    # Links wait their turn, so that a folder is known by its real path where it has one.
                    (waiting.append if entry.is_symlink() else waiting.appendleft)(entry.path)
                elif (suffix := _suffix(entry.name)) in sidecars and suffix not in suffixes and entry.is_file():
                    listing.sidecars.append(_local_file(source, entry.path))
                elif suffix not in suffixes:
                    listing.pass_over(suffix, functools.partial(_size, entry))
                elif entry.is_file():
                    listing.files.add(entry.path, *_local_stamp(entry.path))
                    found.done += 1
            except OSError:
                listing.unreadable.append(entry.path)
    return listing


def _list_remote(source: str, suffixes: frozenset[str], sidecars: frozenset[str]) -> Listing:
    fs, root = filesystem(source)
    if "abfs" in fs.protocol:
        _list_azure_tiers()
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
        if below and (path.startswith(catalogs) or any(map(HIDDEN.fullmatch, below.split("/")))):
            continue
        if below and (suffix := _suffix(below.rpartition("/")[2])) not in suffixes:
            if suffix in sidecars:
                listing.sidecars.append(_remote_file(source, source + below, info))
            else:
                listing.pass_over(suffix, functools.partial(int, info["size"] or 0))
            continue
        listing.files.add(source + below, *_remote_stamp(info))
        if _is_archived(info):
            listing.archived.add(source + below)
    return listing


def _list_neighbours(listing: Listing, sidecars: frozenset[str]) -> None:
    """For a source that is one file. Whoever may read it need not be allowed to list its folder."""
    source = listing.source
    folder, _, name = source.rpartition("/")
    try:
        if is_url(source):
            fs, path = filesystem(folder)
            found = {info["name"].rpartition("/")[2]: info for info in fs.ls(path, detail=True)}
        else:
            found = dict.fromkeys(with_stall_timeout(source, lambda _: os.listdir(folder or "/")))
    except Exception:  # each store's client has errors of its own
        listing.knows_sidecars = False
        return
    start = f"{_folded(os.path.splitext(name)[0])}."
    for other, info in found.items():
        if other == name or not _folded(other).startswith(start):
            continue
        path = f"{folder}/{other}"
        if _suffix(other) in VIDEO_SUFFIXES:
            listing.namesakes.append(path)
        elif _suffix(other) in sidecars:
            with suppress(OSError):
                listing.sidecars.append(_remote_file(source, path, info) if info else _local_file(source, path))


@functools.cache
def _list_azure_tiers() -> None:
    """Azure's listings give each blob's tier, but adlfs passes on only the properties that this list names."""
    from adlfs.spec import FORWARDED_BLOB_PROPERTIES

    FORWARDED_BLOB_PROPERTIES.append("blob_tier")


def _is_archived(info: dict[str, Any]) -> bool:
    return (info.get("StorageClass") or info.get("blob_tier") or "").upper() in COLD_CLASSES


def _size(entry: os.DirEntry[str]) -> int:
    with suppress(OSError):  # it is no video, so the listing is whole without it
        return entry.stat().st_size
    return 0


def _local_file(source: str, path: str) -> SourceFile:
    return SourceFile(source, path, *_local_stamp(path))


def _local_stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _remote_file(source: str, path: str, info: dict[str, Any]) -> SourceFile:
    return SourceFile(source, path, *_remote_stamp(info))


def _remote_stamp(info: dict[str, Any]) -> tuple[int, int]:
    # Whole seconds, because S3 gives fractions when listing but not when asked about one object.
    return info["size"], int(modified_at(info)) * 10**9


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower() if "." in name else ""


def _matches(file: SourceFile, globs: Sequence[str]) -> bool:
    if not globs:
        return False
    parts = file.path.removeprefix(file.source).lstrip("/").split("/")
    below = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]  # each folder on the way, then the file
    names = {file.path, file.path.rpartition("/")[2], *parts, *below, *(f"{file.source}/{path}" for path in below)}
    patterns = {_folded(form).removeprefix("./").rstrip("/") for g in globs for form in (g, g.replace("**/", ""))}
    return any(fnmatch.fnmatchcase(name, pattern) for name in map(_folded, names) for pattern in patterns)


def _folded(text: str) -> str:
    return composed(text).lower()
