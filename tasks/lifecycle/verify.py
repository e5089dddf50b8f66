"""Checking a catalog against its own rules."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import has_encoder, only, present, without
from reelmill.data_catalog.schemas import IMPORTED, SCHEMAS, UNSHARDED, VECTOR_TABLES, vector_matrix
from reelmill.data_catalog.store import FIRST_SHARD, Store
from reelmill.data_catalog.writer import Writer
from reelmill.tasks.lifecycle import metadata


@dataclass
class Verdict:
    videos: int = 0
    uncommitted_rows: int = 0  # harmless: the next run removes them
    problems: list[str] = field(default_factory=list)


def verify(store: Store) -> Verdict:
    store.check_exists()
    store.list_again()
    verdict = Verdict()
    tables = store.sharded_tables()
    try:
        store.check_nothing_lost()
    except InputError as error:
        verdict.problems.append(str(error).removeprefix(f"{store.url}/"))
    removed = _read(store, "removed", FIRST_SHARD, Verdict())
    seen: dict[str, Counter[str]] = {"video_id": Counter(), "path": Counter()}
    for shard in sorted({shard for table in tables for shard in store.shards(table)}):
        read = {table: _read(store, table, shard, verdict) for table in sorted(tables, key=lambda t: t != "videos")}
        if (videos := read.pop("videos")) is None:
            continue
        verdict.videos += len(videos)
        for path in only(videos, "video_id", () if removed is None else removed["video_id"])["path"].to_pylist():
            verdict.problems.append(f"videos/{shard}.parquet: {path} was removed, and is still here; a run purges it")
        seen["video_id"].update(videos["video_id"].to_pylist())
        for encoder in pc.list_flatten(videos["encoders"]).unique().to_pylist():
            read.setdefault(f"features/{encoder}", SCHEMAS["clips"].empty_table())
        for table, rows in read.items():
            if rows is not None:
                verdict.uncommitted_rows += len(without(rows, "video_id", videos["video_id"]))
                rows = only(rows, "video_id", videos["video_id"])
                verdict.problems += [f"{table}/{shard}.parquet: {text}" for text in _check(table, rows, videos)]
                if table == "files":
                    seen["path"].update(rows["path"].to_pylist())
    for table in UNSHARDED:
        for shard in store.shards(table):
            _read(store, table, shard, verdict)
    if _read(store, metadata.TABLE, FIRST_SHARD, Verdict()) is not None:
        verdict.problems += metadata.problems(store, seen["video_id"])
    for column, counts in seen.items():
        verdict.problems += [f"{column} {key} has {count} rows" for key, count in counts.items() if count > 1]
    return verdict


def settle_strays(writer: Writer) -> None:
    """Drop uncommitted rows that no note of an unfinished edit points to, as in a copy made mid-run."""
    if _shards_with_strays(writer.store):  # or with a commit under way, which only the lock rules out
        with writer.transaction():
            for shard in _shards_with_strays(writer.store):
                writer.settle(shard)


def _shards_with_strays(store: Store) -> list[str]:
    totals = store.read("videos").group_by("shard", use_threads=False).aggregate([("clips", "sum")])
    counts = store.clip_counts()
    expected = totals["clips_sum"].take(pc.index_in(counts["shard"], totals["shard"])).fill_null(0)
    return list(counts["shard"].filter(pc.greater(counts["rows"], expected)).to_pylist())


def _read(store: Store, table: str, shard: str, verdict: Verdict) -> pa.Table | None:
    try:
        return store.read_shard(table, shard)
    except FileNotFoundError:
        return SCHEMAS["clips"].empty_table()  # no vectors here, which `_check` weighs against `videos`
    except (InputError, pa.ArrowException, OSError):
        verdict.problems.append(f"{table}/{shard}.parquet: the file is damaged; restore it from a backup")
        return None


def _check(table: str, rows: pa.Table, videos: pa.Table) -> Iterator[str]:
    kind, _, encoder = table.partition("/")
    imported = len(only(videos, "decoder", [IMPORTED])) > 0
    if kind in ("clips", "features") or (kind == "keyframes" and not imported):
        videos = videos.filter(has_encoder(videos, encoder)) if encoder else videos
        clips = defaultdict(list)
        for video_id, clip in zip(rows["video_id"].to_pylist(), rows["clip"].to_pylist(), strict=True):
            clips[video_id].append(clip)
        for video in videos.select(["video_id", "path", "clips"]).to_pylist():
            if (found := clips[video["video_id"]]) != list(range(video["clips"])):
                yield f"{video['path']} has {len(found)} rows for its {video['clips']} clips"
    if kind in VECTOR_TABLES and "vector" in rows.column_names and len(rows):
        lengths = np.linalg.norm(vector_matrix(rows["vector"]).astype(np.float32), axis=1)
        if not np.isfinite(lengths).all():
            yield "some vectors are not numbers"
        elif kind == "features" and not imported and not np.allclose(lengths[lengths > 0], 1, atol=0.01):
            yield "some vectors are not of unit length"
    if kind == "thumbnails":
        keys = rows.group_by(["video_id", "start_s", "end_s", "sentence"]).aggregate([])
        if len(keys) < len(rows):
            yield "a video, segment and sentence have more than one row"
    if (
        kind == "files"
        and not imported
        and (stray := without(present(videos), "video_id", rows["video_id"])["path"].to_pylist())
    ):
        yield f"{stray[0]} has no row"
