"""Keeping what was given for a video, such as sentences or metadata, with it through renames and edits.

A row is tied to a video once, by its name. From then on it knows the video's paths, so that when one of those files
is exported again, the new content inherits the row. The old content keeps it too, in case it comes back.
"""

import functools
import math
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import pyarrow.compute as pc

from reelmill.data_catalog.filters import live_copies, only
from reelmill.data_catalog.names import AmbiguousNameError, VideoNames, removed_copies
from reelmill.data_catalog.store import Store

SUFFIX = r"\.[^./]*$"

Row = dict[str, Any]  # with at least `name`, `video_id`, `start_s`, `given_at` and `paths`


def next_given_at(stored: list[Row]) -> float:
    """Later files must rank higher even if the clock has gone back."""
    return max(time.time(), math.nextafter(max((row["given_at"] for row in stored), default=0), math.inf))


class Places:
    """Where the videos of some rows are now, and what has taken their paths. The other videos cost next to nothing."""

    def __init__(self, store: Store, rows: Collection[Row]) -> None:
        self._videos = store.read("videos").select(["video_id", "path", "size", "duration_s", "missing", "moved_from"])
        self._copies = live_copies(store.read("files").select(["path", "video_id", "missing"]), self._videos)
        self.videos: dict[str, Row] = {}
        self.video_at: dict[str, str] = {}
        self._by_stem: dict[str, str] = {}
        self._paths: dict[str, list[str]] = defaultdict(list)
        self.include(row["video_id"] for row in rows)
        paths = {path for row in rows for path in row["paths"] or ()}.union(v["path"] for v in self.videos.values())
        if left := [path for path in paths if path not in self.video_at]:
            stems, wanted = (pc.replace_substring_regex(each, SUFFIX, "") for each in (self._copies["path"], left))
            self.include(self._copies["video_id"].filter(pc.is_in(stems, wanted)).to_pylist())

    def include(self, video_ids: Iterable[str | None]) -> None:
        new = set(video_ids) - self.videos.keys()
        self.videos |= {video["video_id"]: video for video in only(self._videos, "video_id", new).to_pylist()}
        copies = only(self._copies, "video_id", new)
        for path, video_id in zip(copies["path"].to_pylist(), copies["video_id"].to_pylist(), strict=True):
            self.video_at[path] = self._by_stem[os.path.splitext(path)[0]] = video_id
            self._paths[video_id].append(path)

    def is_live(self, video_id: str | None) -> bool:
        return video_id in self.videos and not self.videos[video_id]["missing"]

    def updated(self, row: Row) -> Row:
        """A video that has gained a path has moved, and so has no claim on what takes its old ones."""
        if row["video_id"] not in self.videos:
            return row
        now = self._paths.get(row["video_id"], [])
        if row["paths"] is not None and set(now) <= set(row["paths"]):
            return row
        return {**row, "paths": sorted(now) or [self.videos[row["video_id"]]["path"]]}

    def successor(self, video_id: str, path: str) -> str | None:
        """The other video that has taken this path, or, if this one has gone, the same under another suffix."""
        found = self.video_at.get(path)
        if not found and not self.is_live(video_id):
            found = self._by_stem.get(os.path.splitext(path)[0])
        return found if found != video_id else None


def with_heirs(tied: list[Row], places: Places, unread_sizes: Collection[int], *, kin: str) -> list[Row]:
    """An heir that has rows of its own keeps those, unless they are older, and alike in the column `kin`.

    A file that is still unread may be a video of that size under a new name, so what replaced that one must wait.
    """
    by_video = defaultdict(list)
    for row in tied:
        by_video[row["video_id"]].append(row)
    for video_id, own in list(by_video.items()):
        if video_id not in places.videos or places.videos[video_id]["size"] in unread_sizes:
            continue
        for path in own[0]["paths"]:
            if not (heir := places.successor(video_id, path)):
                continue
            by_video[video_id] = [{**r, "paths": [p for p in r["paths"] if p != path]} for r in by_video[video_id]]
            given_at = max(row["given_at"] for row in own)
            if all(r[kin] == own[0][kin] and r["given_at"] < given_at for r in by_video.get(heir, ())):
                by_video[heir] = [places.updated({**row, "video_id": heir, "paths": None}) for row in own]
    return [row for own in by_video.values() for row in own]


def tied_by_name(
    store: Store, untied: list[Row], tied: list[Row], places: Places
) -> tuple[list[Row], list[tuple[Row, str]]]:
    """The rows that now have a video, and the others, each with its problem. Those of removed videos are dropped."""
    if not untied:
        return [], []
    find = functools.cache(VideoNames(store).find)
    named = set()
    for row in untied:
        with suppress(AmbiguousNameError):
            named.add(find(row["name"]))
    places.include(named)
    removed = VideoNames(store, removed_copies(store))
    # A file that is given every night goes on naming a renamed video as it did.
    oldest_first = sorted(tied, key=lambda row: (places.is_live(row["video_id"]), row["given_at"]))
    named_before = {row["name"]: row["video_id"] for row in oldest_first}
    paths = {row["video_id"]: row["paths"] for row in tied}
    found = []
    unmatched = []
    for row in untied:
        try:
            now = find(row["name"])
            before = named_before.get(row["name"])
            video_id = before if places.is_live(before) and not places.is_live(now) else now or before
            if video_id:
                found.append(places.updated({**row, "video_id": video_id, "paths": paths.get(video_id)}))
            elif not removed.find(row["name"]):
                unmatched.append((row, "no video has this name"))
        except AmbiguousNameError:
            unmatched.append((row, "several videos have this name; give the path"))
    return found, unmatched


def past_the_end(rows: list[Row], places: Places) -> list[tuple[Row, str]]:
    return [
        (row, "the segment starts after the video ends")
        for row in rows
        if (row["start_s"] or 0) >= places.videos.get(row["video_id"], {}).get("duration_s", math.inf)
    ]
