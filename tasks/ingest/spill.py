"""Extracted clips wait for their shard in the run's scratch folder, so that they go from worker to worker."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from reelmill.data_catalog.location import at_once
from reelmill.data_catalog.store import Store
from reelmill.tasks.ingest.checkpoints import as_parquet
from reelmill.tasks.ingest.fetch import local_copy
from reelmill.tasks.ingest.outcomes import Extracted, Outcome, Spilled

ClipReader = Callable[[Extracted, list[str]], Iterator[pa.Table]]  # these columns of a video's clips, in pieces


def spill(store: Store, scratch: str, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """One file for all, as a request for each short video would cost more than its clips."""
    name = f"{scratch}/{uuid.uuid4().hex}"
    data = bytearray()

    def spilled(outcome: Outcome) -> Outcome:
        if not (isinstance(outcome, Extracted) and isinstance(outcome.tail, pa.Table)):
            return outcome
        start = len(data)
        data.extend(as_parquet(outcome.tail))
        return replace(outcome, tail=Spilled(name, start, len(data) - start))

    outcomes = list(map(spilled, outcomes))
    if data:
        store.side_files.write(name, bytes(data))
    return list(outcomes)


def spill_files(outcomes: Iterable[Outcome]) -> set[str]:
    return {o.tail.name for o in outcomes if isinstance(o, Extracted) and isinstance(o.tail, Spilled)}


@contextmanager
def clips_at_hand(store: Store, videos: Sequence[Extracted]) -> Iterator[ClipReader]:
    """Each file is fetched once, however many tables are made of it."""
    names = spill_files(videos).union(*(video.checkpoints for video in videos))
    with ExitStack() as stack:
        copies = at_once(lambda name: stack.enter_context(local_copy(f"{store.url}/{name}")), names)
        paths = dict(zip(names, copies, strict=True))

        def read(video: Extracted, columns: list[str]) -> Iterator[pa.Table]:
            for name in video.checkpoints:
                yield pq.ParquetFile(pa.OSFile(paths[name])).read(columns, use_threads=False)
            if isinstance(tail := video.tail, Spilled):
                with pa.OSFile(paths[tail.name]) as file:
                    data = pa.BufferReader(file.read_at(tail.size, tail.start))
                yield pq.ParquetFile(data).read(columns, use_threads=False)
            elif tail is not None:
                yield tail.select(columns)

        yield read
