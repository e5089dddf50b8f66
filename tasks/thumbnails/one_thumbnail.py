"""One thumbnail: chosen for a sentence on request, and rendered."""

from functools import partial
from pathlib import Path
from typing import Any

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.store import Store
from reelmill.tasks.ingest.originals import from_original, refuse_to_overwrite
from reelmill.tasks.search.spaces import encode_queries
from reelmill.tasks.thumbnails import picks
from reelmill.tasks.thumbnails.choosing import Choice, Chooser, chooser_of
from reelmill.tasks.thumbnails.making import Maker, Rendered
from reelmill.tasks.thumbnails.picks import Subject

KINDS = {".mp4": "mp4", ".webp": "webp", ".gif": "gif", ".jpg": "jpg", ".jpeg": "jpg"}


def thumbnail(store: Store, video_id: str, sentence: str | None, out: Path | None) -> dict[str, Any]:
    if out and out.suffix.lower() not in KINDS:
        raise InputError(f"{out}: cannot render this format; end the name with {', '.join(KINDS)}")
    if out and (not out.parent.is_dir() or out.is_dir()):
        raise InputError(f"{out}: its folder does not exist, or it is a folder itself; give a file's path")
    chooser = chooser_of(store, store.manifest().active)
    video = _video(store, video_id)
    subject, choice = choose(store, chooser, video_id, sentence)
    pieces_s = None
    if out:
        refuse_to_overwrite(store, out)
        made = rendered(store, chooser, subject, choice, KINDS[out.suffix.lower()], None)
        out.write_bytes(made.data)
        pieces_s = made.pieces_s
    return {
        **subject._asdict(),
        "path": video["path"],
        "clips": choice.clips,
        "matched": choice.matched,
        "spans_s": picks.spans_of(subject, choice.clips, video["duration_s"]),
        "pieces_s": pieces_s,
        "out": out and str(out),
    }


def choose(store: Store, chooser: Chooser, video_id: str, sentence: str | None) -> tuple[Subject, Choice]:
    video = _video(store, video_id)
    if sentence is None:
        subject = picks.subjects_of(store, store.find("videos", "video_id", [video_id]))[video_id][0]
    else:
        subject = Subject(video_id, 0.0, video["duration_s"], " ".join(sentence.split()))
    encodings = picks.encodings_of(store, chooser, [subject], video["shard"])
    if sentence and subject.sentence and not encodings[subject.sentence].any():
        encode_queries(store, chooser.text, [subject.sentence])  # which says that the model knows no word of it
    if not (choice := picks.pick(store, chooser, [subject], encodings, video["shard"]).get(subject)):
        raise InputError(f"{video['path']}: it has no features from the recipe in use; run reelmill on its source")
    return subject, choice


def rendered(
    store: Store, chooser: Chooser, subject: Subject, choice: Choice, kind: str, apart: Limits | None
) -> Rendered:
    decode = partial(from_original, store, subject.video_id, apart)
    return Maker(store, chooser, subject, choice, decode).make(kind)


def _video(store: Store, video_id: str) -> dict[str, Any]:
    videos = store.find("videos", "video_id", [video_id])
    return dict(videos.select(["path", "duration_s", "shard"]).to_pylist()[0])
