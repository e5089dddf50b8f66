"""Bringing videos that an older decoder read up to date, from their files' headers.

`videos.decoder_version` says how far each has come, so the pass goes on where it stopped.
"""

import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.constants import HEADERS_READ, MISREAD
from reelmill.data_catalog.filters import file_stamps, live_copies, without
from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.schemas import IMPORTED
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.tally import start_tally
from reelmill.data_catalog.writer import Writer
from reelmill.models.runtime.machine import usable_cores
from reelmill.tasks.decode.contract import DECODER_VERSION, DecoderCall, UnusableError
from reelmill.tasks.decode.process import DecoderDiedError, call_in_decoder
from reelmill.tasks.lifecycle.survey import Survey

SECONDS_A_RUN = 600
MOST_AT_ONCE = 16


def older_videos(store: Store, *, recheck: bool) -> pa.Table:
    videos = store.read("videos")
    versions = videos["decoder_version"]
    is_older = pc.equal(versions.fill_null(HEADERS_READ), HEADERS_READ) if recheck else versions.is_null()
    return without(videos.filter(is_older), "decoder", [IMPORTED])


def read_headers(writer: Writer, survey: Survey, limits: Limits, summary: RunSummary, *, recheck: bool) -> None:
    """With `recheck`, the files are read in full, and with no limit on time."""
    videos = older_videos(writer.store, recheck=recheck)
    copies = live_copies(writer.store.read("files"), videos)
    at_hand = {(file.path, file.size, file.mtime) for file in survey.at_hand()}
    stamps = zip(file_stamps(copies), copies["video_id"].to_pylist(), strict=True)
    paths = {video_id: stamp[0] for stamp, video_id in stamps if stamp in at_hand}
    deadline = float("inf") if recheck else time.monotonic() + SECONDS_A_RUN
    tally = start_tally("videos", dict.fromkeys(paths, 1))

    def changes_of(video: dict[str, Any]) -> dict[str, Any] | None:
        if video["video_id"] not in paths or time.monotonic() > deadline:
            return None
        changes = _changes(paths[video["video_id"]], video, limits, recheck)
        tally.advance(video["video_id"])
        return changes

    shards = list(by_shard(videos))
    random.shuffle(shards)  # so that slow files cannot hold the same others back every night
    done = 0
    pool = ThreadPoolExecutor(min(usable_cores(), MOST_AT_ONCE))
    try:
        for shard, here in shards:
            rows = here.select(["video_id", "truncated"]).to_pylist()
            changes = {row["video_id"]: new for row, new in zip(rows, pool.map(changes_of, rows), strict=True) if new}
            if changes:
                with writer.transaction():
                    writer.update_videos(shard, changes)
            done += len(changes)
            for video_id, new in changes.items():
                if new["decoder_version"] == MISREAD:
                    summary.give_example("misread_before", f"{paths[video_id]}: it is encoded again")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    summary.count_step("headers", made=done, waiting=len(paths) - done)


def _changes(path: str, video: dict[str, Any], limits: Limits, recheck: bool) -> dict[str, Any] | None:
    """None for a file that is offline."""
    from reelmill.tasks.decode.header import is_misread, read_header

    def call(function: Callable[..., Any]) -> Any:
        work = DecoderCall(function, (path,))
        return call_in_decoder(work, timeout_s=limits.decoder_timeout_s, memory_gib=limits.decoder_memory_gib)

    version = DECODER_VERSION if recheck else HEADERS_READ
    try:
        header = asdict(call(read_header))
        was_misread = header.pop("was_misread") or (recheck and call(is_misread))
    except (OSError, DecoderDiedError):
        return None
    except UnusableError:  # what was made from it stays as it is
        return {"decoder_version": version}
    return {
        **header,
        "truncated": video["truncated"] or header["truncated"],
        "decoder_version": MISREAD if was_misread else version,
    }
