"""One thumbnail: chosen for a sentence on request, and rendered."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.store import Store
from reelmill.tasks.ingest.originals import from_original, refuse_to_overwrite
from reelmill.tasks.search.spaces import encode_queries
from reelmill.tasks.thumbnails import picks
from reelmill.tasks.thumbnails.choosing import Chooser, chooser_of
from reelmill.tasks.thumbnails.picks import Subject

KINDS = {".mp4": "mp4", ".webp": "webp", ".gif": "gif", ".jpg": "jpg", ".jpeg": "jpg"}


def thumbnail(store: Store, video_id: str, sentence: str | None, out: Path | None) -> dict[str, Any]:
    if out and out.suffix.lower() not in KINDS:
        raise InputError(f"{out}: cannot render this format; end the name with {', '.join(KINDS)}")
    if out and (not out.parent.is_dir() or out.is_dir()):
        raise InputError(f"{out}: its folder does not exist, or it is a folder itself; give a file's path")
    chooser = chooser_of(store, store.manifest().active)
    video = _video(store, video_id)
    subject, clips = choose(store, chooser, video_id, sentence)
    if out:
        refuse_to_overwrite(store, out)
        out.write_bytes(rendered(store, chooser, subject, clips, KINDS[out.suffix.lower()], None))
    spans = picks.spans_of(subject, clips, video["duration_s"])
    return {**subject._asdict(), "path": video["path"], "clips": clips, "spans_s": spans, "out": out and str(out)}


def choose(store: Store, chooser: Chooser, video_id: str, sentence: str | None) -> tuple[Subject, list[int]]:
    video = _video(store, video_id)
    if sentence is None:
        subject = picks.subjects_of(store, only(store.read("videos"), "video_id", [video_id]))[video_id][0]
    else:
        subject = Subject(video_id, 0.0, video["duration_s"], " ".join(sentence.split()))
    encodings = picks.encodings_of(store, chooser, [subject], video["shard"])
    if sentence and subject.sentence and not encodings[subject.sentence].any():
        encode_queries(store, chooser.text, [subject.sentence])  # which says that the model knows no word of it
    if not (clips := picks.pick(store, chooser, [subject], encodings).get(subject)):
        raise InputError(f"{video['path']}: it has no features from the recipe in use; run reelmill on its source")
    return subject, clips


def rendered(
    store: Store, chooser: Chooser, subject: Subject, clips: Sequence[int], kind: str, apart: Limits | None
) -> bytes:
    from reelmill.tasks.thumbnails.render import render

    video = _video(store, subject.video_id)
    spans = picks.spans_of(subject, clips, video["duration_s"])
    if kind == "jpg":
        spans = [poster_span(store, chooser, subject, clips)]
    return from_original(store, subject.video_id, apart, render, video["duration_s"], spans, kind)


def poster_span(store: Store, chooser: Chooser, subject: Subject, clips: Sequence[int]) -> tuple[float, float]:
    """Of the best clip, or of the first of `clips` if the video has no features to tell by."""
    shard = _video(store, subject.video_id)["shard"]
    encodings = picks.encodings_of(store, chooser, [subject], shard)
    best = picks.pick(store, chooser, [subject], encodings, most=1).get(subject, clips)[0]
    return _keyframe_span(store, shard, subject, best)


def _video(store: Store, video_id: str) -> dict[str, Any]:
    videos = only(store.read("videos"), "video_id", [video_id])
    return dict(videos.select(["path", "duration_s", "shard"]).to_pylist()[0])


def _keyframe_span(store: Store, shard: str, subject: Subject, clip: int) -> tuple[float, float]:
    """The very frame that the model saw, if it lies in the segment: the clip's first may be of another shot."""
    times = only(store.read_shard("keyframes", shard, ["video_id", "time_s"]), "video_id", [subject.video_id])["time_s"]
    seen_s = times[min(picks.first_clip_under(subject.start_s) + clip, len(times) - 1)].as_py() if len(times) else 0
    time_s = seen_s if subject.start_s <= seen_s < subject.end_s else subject.start_s + clip * CLIP_SECONDS
    return time_s, time_s + 0.001
