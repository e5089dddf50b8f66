"""What the steps of one video share. Each part is fetched or decoded when the first of them asks for it."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.filters import only
from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.side_files import PREVIEWS
from reelmill.data_catalog.store import Store
from reelmill.tasks.ingest.fetch import local_copy
from reelmill.tasks.ingest.originals import from_file, original
from reelmill.tasks.steps.contract import Frames

SOUND_RATE = 16_000


class ShardReader:
    """Opens each of a shard's files once for a batch of videos."""

    def __init__(self, store: Store, shard: str) -> None:
        self.store = store
        self._open = cache(partial(store.open_shard, shard=shard))

    def pieces(self, table: str, video_id: str) -> Iterator[pa.Table]:
        """A video's rows, a row group at a time."""
        file = self._open(table)
        for group in self.store.row_groups(file, [video_id]):
            yield only(file.read_row_group(group, use_threads=False), "video_id", [video_id])


class Inputs(ExitStack):
    def __init__(self, reader: ShardReader, video: dict[str, Any], needs: Sequence[str | Frames], limits: Limits):
        """`video` is its row of `videos`, and `needs` are those of all its steps."""
        super().__init__()
        self.store = reader.store
        self.video = video
        self.folder = f"{PREVIEWS}/{video['video_id']}"
        self.fresh_rows: dict[str, pa.Table] = {}  # by step: made a moment ago, and not yet in the catalog
        self._reader = reader
        self._limits = limits
        self._frames = {need for need in needs if isinstance(need, Frames)}
        self._has_several_readers = needs.count("source") + ("sound" in needs) + bool(self._frames) > 1

    def pieces(self, table: str) -> Iterator[pa.Table]:
        if table in self.fresh_rows:
            return iter([self.fresh_rows[table]])
        return self._reader.pieces(table, self.video["video_id"])

    def decode[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """A lone reader is left to fetch only the parts of a remote file that it seeks to."""
        path = self.local_path if self._has_several_readers else self._original
        return from_file(path, self._original, self._limits, function, *arguments)

    @cached_property
    def local_path(self) -> str:
        return self.enter_context(local_copy(self._original))

    @cached_property
    def stored_files(self) -> set[str]:
        return set(self.store.side_files.listing(self.folder))

    @cached_property
    def sound(self) -> np.ndarray:
        from reelmill.tasks.decode.sound import write_sound

        target = f"{self._temporary}/sound"
        has_sound = self.decode(write_sound, self.video["duration_s"], target, SOUND_RATE)
        return np.memmap(target, np.int16, "r") if has_sound else np.zeros(0, np.int16)

    @cached_property
    def frame_files(self) -> dict[Frames, str]:
        from reelmill.tasks.steps.frames import write_frames

        targets = {wanted: f"{self._temporary}/frames-{number}" for number, wanted in enumerate(self._frames)}
        self.decode(write_frames, self.video["duration_s"], targets)
        return targets

    @cached_property
    def _original(self) -> str:
        return original(self.store, self.video["video_id"])

    @cached_property
    def _temporary(self) -> str:
        return self.enter_context(tempfile.TemporaryDirectory(prefix="reelmill-"))
