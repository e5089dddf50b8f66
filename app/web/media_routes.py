"""Pictures and video. Each is found by a catalogued video's id, never by a path."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Path, Query
from fastapi.responses import FileResponse, Response

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import is_url
from reelmill.tasks.ingest.originals import from_original, original
from reelmill.tasks.search.spaces import MAX_QUERY_CHARACTERS
from reelmill.tasks.thumbnails import one_thumbnail
from reelmill.tasks.thumbnails.choosing import chooser_of
from reelmill.tasks.thumbnails.render import excerpt
from reelmill.web.site import Visit, Visiting

EXCERPT_S = 10
RENDERS_AT_ONCE = 2
RENDERS_WAITING = 14
BROWSER_TYPES = {"mp4": "video/mp4", "m4v": "video/mp4", "mov": "video/mp4", "webm": "video/webm", "mkv": "video/webm"}
RENDERED_TYPES = {"mp4": "video/mp4", "webp": "image/webp", "gif": "image/gif", "jpg": "image/jpeg"}
KEPT = {"cache-control": "private, max-age=3600"}

router = APIRouter(prefix="/api/videos/{video_id}")
_rendering = threading.Semaphore(RENDERS_AT_ONCE)
_in_line = threading.Semaphore(RENDERS_AT_ONCE + RENDERS_WAITING)


@router.get("/keyframes/{clip}")
def keyframe(visit: Visiting, video_id: str, clip: Annotated[int, Path(ge=0)]) -> Response:
    video = _video(visit, video_id)
    shard = visit.corpus.videos["shard"][video].as_py()
    if clip >= visit.corpus.clips[video] or not (jpeg := visit.site.keyframes.keyframe(shard, video_id, clip)):
        raise HTTPException(404, "the catalog has no such keyframe")
    return Response(jpeg, media_type="image/jpeg", headers=KEPT)


@router.get("/original")
def source_file(visit: Visiting, video_id: str) -> FileResponse:
    _video(visit, video_id)
    path = original(visit.site.store, video_id)
    if is_url(path) or not (kind := BROWSER_TYPES.get(path.rpartition(".")[2].lower())):
        raise HTTPException(415, "browsers cannot play this file as it is; ask for an excerpt")
    return FileResponse(path, media_type=kind)


@router.get("/excerpt")
def converted(visit: Visiting, video_id: str, start_s: Annotated[float, Query(ge=0)] = 0) -> Response:
    return excerpt_of(visit, video_id, start_s, start_s + EXCERPT_S)


@router.get("/thumbnail.{kind}")
def thumbnail(
    visit: Visiting,
    video_id: str,
    kind: Literal["mp4", "webp", "gif", "jpg"],
    q: Annotated[str | None, Query(max_length=MAX_QUERY_CHARACTERS)] = None,
) -> Response:
    _video(visit, video_id)
    store = visit.site.store
    recipe = visit.corpus.recipe
    chooser = chooser_of(store, recipe)
    with _turn():
        made = one_thumbnail.rendered(
            store, chooser, *one_thumbnail.choose(store, chooser, video_id, q or None), kind, recipe.limits
        )
    return Response(made.data, media_type=RENDERED_TYPES[kind], headers=KEPT)


def excerpt_of(visit: Visit, video_id: str, start_s: float, end_s: float) -> Response:
    duration_s = visit.corpus.videos["duration_s"][_video(visit, video_id)].as_py()
    if not start_s < duration_s:
        raise HTTPException(416, f"the video ends at {duration_s:g} s")
    with _turn():
        span = start_s, min(end_s, duration_s)
        data = from_original(visit.site.store, video_id, visit.corpus.recipe.limits, excerpt, duration_s, span)
    return Response(data, media_type="video/mp4", headers=KEPT)


def _video(visit: Visit, video_id: str) -> int:
    try:
        return visit.corpus.video_named(video_id, only_ids=True)
    except InputError as error:
        raise HTTPException(404, "the catalog has no such video") from error


@contextmanager
def _turn() -> Iterator[None]:
    """Rendering must leave threads and cores for search."""
    if not _in_line.acquire(blocking=False):
        raise HTTPException(429, "too many videos are being rendered; try again in a moment", {"retry-after": "2"})
    try:
        with _rendering:
            yield
    finally:
        _in_line.release()
