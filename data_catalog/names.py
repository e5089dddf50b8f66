"""Finding a video by what people call it: its id, its path, its file name or its stem."""

import difflib
import functools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.location import is_url
from reelmill.data_catalog.store import Store

Copy = tuple[str, str, bool]  # path, video id, missing
CONVERTED = re.compile(r"\.(jpe?g|png|webp|avif)$", re.IGNORECASE)


class AmbiguousNameError(InputError):
    pass


def catalogued_copies(store: Store) -> list[Copy]:
    videos = store.read("videos")
    return [
        copy
        for table in (only(store.read("files"), "video_id", videos["video_id"]), videos)
        for copy in zip(*(table[name].to_pylist() for name in ("path", "video_id", "missing")), strict=True)
    ]


def removed_copies(store: Store) -> list[Copy]:
    return [(row["path"], row["video_id"], False) for row in store.read("removed").to_pylist()]


class VideoNames:
    def __init__(self, store: Store, copies: list[Copy] | None = None) -> None:
        """Among these `copies`, or else by every path that a catalogued video has or had."""
        self._store = store
        self._copies = catalogued_copies(store) if copies is None else copies
        self._ids = {video_id for _, video_id, _ in self._copies}

    def find(self, name: str) -> str | None:
        """The video's id, or None. The closest kind of match wins, and a present file beats a missing one."""
        if name.strip() in self._ids:
            return name.strip()
        for copies in self._matches(name):
            if copies := [copy for copy in copies if not copy[2]] or copies:
                distinct = {video_id: path for path, video_id, _ in copies}
                if len(distinct) == 1:
                    return copies[0][1]
                examples = ", ".join(sorted(distinct.values())[:3])
                raise AmbiguousNameError(f"{name}: {len(distinct)} videos have this name ({examples}); give the path")
        return None

    def require(self, name: str) -> str:
        """For a name that a person typed here, where a path to a file that exists means that file."""
        if video_id := self.find(name):
            if "/" in name and os.path.isfile(name) and not self._at(os.path.abspath(name)):
                self._check_is_copy(name, video_id)
            return video_id
        close = difflib.get_close_matches(os.path.basename(name), {_file_name(c[0]) for c in self._copies[:5000]}, 1)
        remedy = f"did you mean {close[0]}?" if close else "give its path, file name or id"
        raise InputError(f"{name}: no such video in {self._store.url}; {remedy}")

    def _check_is_copy(self, path: str, video_id: str) -> None:
        for video in self._store.find("videos", "video_id", [video_id]).to_pylist():
            if video["size"] and video["size"] != os.path.getsize(path):
                raise InputError(
                    f"{path}: this file is not in {self._store.url}, and its namesake {video['path']} is another "
                    "video; run reelmill on it, or give the other's path"
                )

    def _matches(self, name: str) -> Iterator[list[Copy]]:
        tail = _tidy(name).removeprefix("./")
        namesakes = self._by_loose_name.get(_loose(_file_name(tail)), [])
        if "/" in tail:
            absolute = name if is_url(name) else os.path.abspath(os.path.expanduser(name))
            yield self._at(absolute)
            yield self._by_path.get(composed(absolute), [])
            namesakes = self._by_loose_ending.get(tuple(map(_loose, tail.split("/")[-2:])), [])
        for fold in (str, composed, _tidy, _loose):
            ending = f"/{fold(name).removeprefix('./')}"
            for form in (str, _without_suffix):
                yield [c for c in namesakes if f"/{fold(form(c[0]))}".endswith(ending)]
        if tail.isdecimal():  # a spreadsheet drops the zeros of 007
            yield namesakes
        if CONVERTED.search(tail):  # pictures are often converted after their captions are written
            yield [c for copies in self._matches(_without_suffix(tail)) for c in copies if CONVERTED.search(c[0])]

    def _at(self, path: str) -> list[Copy]:
        return [copy for copy in self._by_path.get(composed(path), []) if copy[0] == path]

    @functools.cached_property
    def _by_path(self) -> dict[str, list[Copy]]:
        return self._grouped(lambda path: [composed(path)])

    @functools.cached_property
    def _by_loose_name(self) -> dict[str, list[Copy]]:
        return self._grouped(_loose_names)

    @functools.cached_property
    def _by_loose_ending(self) -> dict[tuple[str, ...], list[Copy]]:
        """With the folder too, because cameras give the same file names in every folder."""
        return self._grouped(lambda path: [(_loose(_folder_name(path)), name) for name in _loose_names(path)])

    def _grouped(self, keys_of: Callable[[str], Iterable[Any]]) -> dict[Any, list[Copy]]:
        groups = defaultdict(list)
        for copy in self._copies:
            for key in keys_of(copy[0]):
                groups[key].append(copy)
        return groups


def composed(text: str) -> str:
    """macOS stores ü as u and a mark (NFD), and keyboards type it as one character (NFC)."""
    return unicodedata.normalize("NFC", text)


def _slashed(path: str) -> str:
    return path.replace("\\", "/")


def _file_name(path: str) -> str:
    return _slashed(path).rpartition("/")[2]


def _folder_name(path: str) -> str:
    return _file_name(_slashed(path).rpartition("/")[0])


def _without_suffix(path: str) -> str:
    return os.path.splitext(path)[0]


def _tidy(path: str) -> str:
    """Without what Windows, and the padding of a table's cells, do to a name."""
    return "/".join(map(str.strip, _slashed(composed(path)).split("/")))


def _loose(path: str) -> str:
    tidy = _tidy(path)
    return (tidy.lstrip("0") or "0") if tidy.isdecimal() else tidy.casefold()


def _loose_names(path: str) -> set[str]:
    return {_loose(_file_name(path)), _loose(_file_name(_without_suffix(path)))}
