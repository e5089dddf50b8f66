"""Exact boundaries for spans of a catalogued video: from the `shots` table, or else from its file."""

from collections.abc import Sequence

import numpy as np

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.store import Store
from reelmill.tasks.decode.contract import Span
from reelmill.tasks.ingest.originals import from_original
from reelmill.tasks.shots.pieces import HAIR_S, Shot, distance, pieces_of

SCRAP_S = 0.5


def exact_spans(store: Store, video_id: str, spans: Sequence[Span], apart: Limits | None = None) -> list[list[Span]]:
    """For each span of clips, its part of each shot that one of their keyframes shows."""
    (video,) = store.find("videos", "video_id", [video_id]).select(["shard", "duration_s"]).to_pylist()
    if stored := stored_shots(store, video["shard"], video_id):
        shots = [stored] * len(spans)
    else:
        from reelmill.tasks.shots.nearby import find_shots_around

        shots = from_original(store, video_id, apart, find_shots_around, video["duration_s"], spans)
    times = keyframe_times(store, video["shard"], video_id)
    clips = [slice(int(start_s // CLIP_SECONDS), int((end_s - HAIR_S) // CLIP_SECONDS) + 1) for start_s, end_s in spans]
    return [_usable(span, times[own].tolist(), near) for span, own, near in zip(spans, clips, shots, strict=True)]


def _usable(span: Span, seen_s: list[float], shots: Sequence[Shot]) -> list[Span]:
    """A span that is nearly all transition was found for what that shows, so it stays whole."""
    pieces = pieces_of(span, seen_s, shots)
    is_seen = any(distance(piece, time_s) < 0 for piece in pieces for time_s in seen_s)
    return pieces if is_seen or sum(end_s - start_s for start_s, end_s in pieces) >= SCRAP_S else [span]


def stored_shots(store: Store, shard: str, video_id: str) -> list[Shot]:
    rows = only(store.read_shard("shots", shard), "video_id", [video_id])
    return sorted(map(Shot, rows["start_s"].to_pylist(), rows["end_s"].to_pylist()))


def keyframe_times(store: Store, shard: str, video_id: str) -> np.ndarray:
    """By clip. Empty for imported features."""
    rows = only(store.read_shard("keyframes", shard, ["video_id", "time_s"]), "video_id", [video_id])
    return np.asarray(rows["time_s"].to_numpy())
