"""A long video's finished clips, kept in the catalog: memory stays flat, and a crash costs a minute."""

import hashlib
import time
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from reelmill.data_catalog.location import Folder, modified_at
from reelmill.data_catalog.side_files import CHECKPOINTS

KEPT_FOR_S = 14 * 86400


class Checkpoints:
    def __init__(self, folder: Folder, video_id: str, settings: Sequence[object]) -> None:
        """Clips that were made with other `settings` are not taken up."""
        self._folder = folder
        self._prefix = f"{CHECKPOINTS}/{video_id}/{hashlib.sha256(repr(settings).encode()).hexdigest()[:8]}"
        self.names: list[str] = []
        self.clips = 0
        found = (name.split("-") for name in folder.listing(self._prefix) if name.endswith(".parquet"))
        ends = {int(start): int(end.removesuffix(".parquet")) for start, end in found}
        while self.clips in ends:
            self._advance(ends[self.clips])

    def save(self, clips: pa.Table) -> None:
        self._advance(self.clips + len(clips))
        self._folder.write_whole(self.names[-1], as_parquet(clips))

    def _advance(self, end: int) -> None:
        self.names.append(f"{self._prefix}/{self.clips}-{end}.parquet")
        self.clips = end


def as_parquet(clips: pa.Table) -> bytes:
    data = pa.BufferOutputStream()
    pq.write_table(clips, data, compression="none", use_dictionary=False, write_statistics=False)
    return bytes(data.getvalue())


def discard(folder: Folder, video_id: str) -> None:
    folder.delete_tree(f"{CHECKPOINTS}/{video_id}")


def discard_abandoned(folder: Folder) -> None:
    for video_id in folder.listing(CHECKPOINTS):
        files = folder.fs.find(folder.path(f"{CHECKPOINTS}/{video_id}"), detail=True).values()
        if files and time.time() - max(map(modified_at, files)) > KEPT_FOR_S:
            discard(folder, video_id)
