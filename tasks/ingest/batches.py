"""Dividing videos by their number of clips: into batches of work, and among shards."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow.compute as pc

from reelmill.data_catalog.store import FIRST_SHARD, Store

SHARD_CLIPS = 8192  # some 75 MB; a longer video has a shard to itself


def in_batches[T](videos: Iterable[T], clips_of: Callable[[T], int], most_clips: int) -> Iterator[list[T]]:
    batch = list[T]()
    clips = 0
    for video in videos:
        if batch and clips + clips_of(video) > most_clips:
            yield batch
            batch = []
            clips = 0
        batch.append(video)
        clips += clips_of(video)
    yield from [batch] if batch else []


class OpenShard:
    """Where new videos go. It holds only until the catalog changes."""

    def __init__(self, store: Store) -> None:
        self._name = next(reversed(store.shards("videos")), FIRST_SHARD)
        self._clips = pc.sum(store.read_some("videos", [self._name])["clips"]).as_py() or 0

    def take(self, clips: int) -> str:
        if self._clips and self._clips + clips > SHARD_CLIPS:
            self._name = f"{int(self._name) + 1:06d}"
            self._clips = 0
        self._clips += clips
        return self._name
