"""One thumbnail, on request."""

from pathlib import Path
from typing import Any

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.store import Store, only
from reelmill.tasks import thumbnails
from reelmill.tasks.decode.contract import CLIP_SECONDS
from reelmill.tasks.thumbnails import Subject


def thumbnail(store: Store, video_id: str, sentence: str | None, out: Path | None) -> dict[str, Any]:
    recipe, videos = store.manifest().active, only(store.read("videos"), "video_id", [video_id])
    video = videos.select(["path", "duration_s", "shard"]).to_pylist()[0]
    if out:
        from reelmill.tasks import render

        render.check_target(store, out)
    if sentence is None:
        subject = thumbnails.subjects_of(store, videos)[video_id][0]
    else:
        subject = Subject(video_id, 0.0, video["duration_s"], " ".join(sentence.split()))
    encodings = thumbnails.encodings_of(store, recipe, [subject], video["shard"])
    if not (clips := thumbnails.pick(store, recipe, [subject], encodings).get(subject)):
        raise InputError(f"{video['path']}: it has no features from the recipe in use; run reelmill on its source")
    end_s = min(subject.end_s, video["duration_s"])
    spans = [(subject.start_s + c * CLIP_SECONDS, min(subject.start_s + (c + 1) * CLIP_SECONDS, end_s)) for c in clips]
    if out and out.suffix.lower() in render.POSTERS:
        (best,) = thumbnails.pick(store, recipe, [subject], encodings, most=1)[subject]
        render.render(store, video_id, [_keyframe_span(store, video_id, video["shard"], subject, best)], out)
    elif out:
        render.render(store, video_id, spans, out)
    return {
        **subject._asdict(),
        "path": video["path"],
        "clips": clips,
        "spans_s": spans,
        "out": str(out) if out else None,
    }


def _keyframe_span(store: Store, video_id: str, shard: str, subject: Subject, clip: int) -> tuple[float, float]:
    """The very frame that the model saw, if it lies in the segment: the clip's first may be of another shot."""
    times = only(store.read_shard("keyframes", shard, ["video_id", "time_s"]), "video_id", [video_id])["time_s"]
    seen_s = times[min(thumbnails.first_clip_under(subject) + clip, len(times) - 1)].as_py()
    time_s = seen_s if subject.start_s <= seen_s < subject.end_s else subject.start_s + clip * CLIP_SECONDS
    return time_s, time_s + 0.001
