"""Downloads that stay on their worker's disk after extraction, until the video's steps have read them."""

import os
import shutil
import socket
import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath

from reelmill.tasks.decode.contract import VideoFacts

# Of the room on a disk:
CROWDED = 1 / 4  # the steps begin, though extraction has not ended
FULL = 1 / 2  # extraction waits for them
UNREPORTED = 1 / 8  # what a worker's running batches may keep before the flow hears of it


@dataclass(frozen=True)
class Wanted:
    """What the run's steps read from a video's file."""

    pictures_or_sound: bool = False
    text_tracks: bool = False

    def includes(self, facts: VideoFacts) -> bool:
        return self.pictures_or_sound or (self.text_tracks and facts.text_tracks > 0)


@dataclass(frozen=True)
class Kept:
    video_id: str
    worker: str  # its address
    path: str
    size: int
    free_bytes: int  # on that disk, with this file on it
    host: str = field(default_factory=socket.gethostname)  # whose workers are taken to share a disk


class Shelf:
    """Where one batch leaves its downloads."""

    def __init__(self, worker: str, folder: str, threads: int) -> None:
        self.kept: list[Kept] = []
        self._worker = worker
        self._folder = folder
        self._threads = threads

    def put(self, video_id: str, download: str) -> None:
        path = shutil.move(download, f"{self._folder}/{uuid.uuid4().hex}{PurePath(download).suffix}")
        self.kept.append(Kept(video_id, self._worker, path, os.path.getsize(path), free_bytes(self._folder)))

    def is_full(self) -> bool:
        size = sum(each.size for each in self.kept)
        return bool(self.kept) and size * self._threads > UNREPORTED * self.kept[-1].free_bytes


class Ledger:
    """What all the workers keep, as far as the flow has heard."""

    def __init__(self) -> None:
        self.kept: dict[str, Kept] = {}  # by video
        self._bytes = Counter[str]()  # by host
        self._room: dict[str, int] = {}

    def add(self, kept: Kept) -> None:
        self.remove([kept.video_id])
        self.kept[kept.video_id] = kept
        self._bytes[kept.host] += kept.size
        self._room[kept.host] = self._bytes[kept.host] + kept.free_bytes

    def remove(self, video_ids: Iterable[str]) -> list[Kept]:
        removed = [self.kept.pop(video_id) for video_id in video_ids if video_id in self.kept]
        for kept in removed:
            self._bytes[kept.host] -= kept.size
        return removed

    def passes(self, share: float) -> bool:
        """Whether the copies take more than this share of the room on any disk."""
        return any(self._bytes[host] > share * room for host, room in self._room.items())


def free_bytes(folder: str) -> int:
    return shutil.disk_usage(folder).free
