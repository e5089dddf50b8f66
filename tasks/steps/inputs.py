"""What the steps of one video share. Each part is fetched or decoded when the first of them asks for it."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.filters import only
from reelmill.data_catalog.languages import language_code
from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.schemas import completed
from reelmill.data_catalog.side_files import PREVIEWS
from reelmill.data_catalog.store import Store
from reelmill.models.voice.sound_track import SoundTrack
from reelmill.tasks.ingest.fetch import local_copy
from reelmill.tasks.ingest.originals import from_file, original
from reelmill.tasks.steps.contract import Frames, Need, Step, table_of
from reelmill.tasks.steps.tables import but_for

if TYPE_CHECKING:
    from reelmill.tasks.decode.text_tracks import TextTrack

SOUND_RATE = 16_000

Borrow = Callable[[], AbstractContextManager[str]]  # the copy that extraction kept


class ShardReader:
    """Opens each of a shard's files once for a batch of videos."""

    def __init__(self, store: Store, shard: str) -> None:
        self.store = store
        self.whole = cache(partial(store.read_shard, shard=shard))  # for a small table
        self._open = cache(partial(store.open_shard, shard=shard))

    def pieces(self, table: str, video_id: str) -> Iterator[pa.Table]:
        """A video's rows, a row group at a time."""
        file = self._open(table)
        for group in self.store.row_groups(file, [video_id]):
            yield completed(table, only(file.read_row_group(group, use_threads=False), "video_id", [video_id]))


class Inputs(ExitStack):
    def __init__(
        self, reader: ShardReader, video: dict[str, Any], needs: Sequence[Need], limits: Limits, borrow: Borrow | None
    ) -> None:
        """`video` is its row of `videos`, and `needs` are those of all its steps."""
        super().__init__()
        self.store = reader.store
        self.video = video
        self.folder = f"{PREVIEWS}/{video['video_id']}"
        self.fresh_rows: dict[str, tuple[Step, pa.Table]] = {}  # by step: not yet in the catalog
        self._reader = reader
        self._limits = limits
        self._borrow = borrow
        self._frames = {need for need in needs if isinstance(need, Frames)}
        self._has_frames = False
        readers = needs.count("source") + len({"sound", "sound_tracks", "text_tracks"} & set(needs))
        self._has_several_readers = readers + bool(self._frames) > 1

    def pieces(self, table: str) -> Iterator[pa.Table]:
        return self._reader.pieces(table, self.video["video_id"])

    def few_rows(self, table: str) -> list[dict[str, Any]]:
        """Of a table that is small enough to read whole."""
        return list(only(self._reader.whole(table), "video_id", [self.video["video_id"]]).to_pylist())

    def rows(self, table: str) -> list[dict[str, Any]]:
        """As they will be once the steps so far are published."""
        pieces = []
        with suppress(FileNotFoundError):  # no video of its shard has any
            pieces = list(self.pieces(table))
        for step, fresh in self.fresh_rows.values():
            if table_of(step) == table:
                pieces = [*(but_for(piece, step, [self.video["video_id"]]) for piece in pieces), fresh]
        return [row for piece in pieces for row in piece.to_pylist()]

    def decode[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """A lone reader is left to fetch only the parts of a remote file that it seeks to."""
        path = self.local_path if self._kept or self._has_several_readers else self._original
        name = self.video["path"] if self._kept else self._original
        return from_file(path, name, self._limits, function, *arguments)

    def skim[T](self, function: Callable[..., T], *arguments: Any) -> T:
        if self._has_frames or not self._frames:
            return self.decode(function, *arguments)
        from reelmill.tasks.steps.frames import skim_and_write

        shared: Callable[..., tuple[T, bool]] = skim_and_write
        result, self._has_frames = self.decode(
            shared, self.video["duration_s"], self._frame_files, function, *arguments
        )
        return result

    def frame_file(self, wanted: Frames) -> str:
        from reelmill.tasks.steps.frames import write_frames

        if not self._has_frames:
            self.decode(write_frames, self.video["duration_s"], self._frame_files)
            self._has_frames = True
        return self._frame_files[wanted]

    @cached_property
    def local_path(self) -> str:
        return self._kept or self.enter_context(local_copy(self._original))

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
    def sound_tracks(self) -> list[SoundTrack]:
        from reelmill.tasks.decode.sound import write_sound_tracks

        files = self.decode(write_sound_tracks, self.video["duration_s"], f"{self._temporary}/track", SOUND_RATE)
        return [
            SoundTrack(f.track, language_code(f.language), np.memmap(f.path, np.int16, "r").reshape(-1, f.channels))
            for f in files
        ]

    @cached_property
    def text_tracks(self) -> "list[TextTrack]":
        from reelmill.tasks.decode.text_tracks import read_text_tracks

        return self.decode(read_text_tracks)

    @cached_property
    def _frame_files(self) -> dict[Frames, str]:
        return {wanted: f"{self._temporary}/frames-{number}" for number, wanted in enumerate(self._frames)}

    @cached_property
    def _kept(self) -> str | None:
        with suppress(Exception):  # it has gone, or its worker has, so the store must serve
            return self._borrow and self.enter_context(self._borrow())
        return None

    @cached_property
    def _original(self) -> str:
        return original(self.store, self.video["video_id"])

    @cached_property
    def _temporary(self) -> str:
        return self.enter_context(tempfile.TemporaryDirectory(prefix="reelmill-"))
