"""Pictures and video. Each is found by a catalogued video's id, never by a path."""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Path, Query
from fastapi.responses import FileResponse, Response

from reelmill.data_catalog.location import is_url
from reelmill.tasks.export.excerpt import excerpt, segment
from reelmill.tasks.ingest.originals import from_original, original
from reelmill.tasks.search.spaces import MAX_QUERY_CHARACTERS
from reelmill.tasks.thumbnails import one_thumbnail
from reelmill.tasks.thumbnails.choosing import chooser_of
from reelmill.web.site import Visit, Visiting
from reelmill.web.turns import RENDERING

EXCERPT_S = 10
SEGMENT_S = 4
BROWSER_TYPES = {"mp4": "video/mp4", "m4v": "video/mp4", "mov": "video/mp4", "webm": "video/webm", "mkv": "video/webm"}
RENDERED_TYPES = {"mp4": "video/mp4", "webp": "image/webp", "gif": "image/gif", "jpg": "image/jpeg"}
KEPT = {"cache-control": "private, max-age=3600"}

router = APIRouter(prefix="/api/videos/{video_id}")


@router.get("/keyframes/{clip}")
def keyframe(visit: Visiting, video_id: str, clip: Annotated[int, Path(ge=0)]) -> Response:
    video = visit.video(video_id)
    shard = visit.corpus.videos["shard"][video].as_py()
    if clip >= visit.corpus.clips[video] or not (jpeg := visit.site.keyframes.keyframe(shard, video_id, clip)):
        raise HTTPException(404, "the catalog has no such keyframe")
    return Response(jpeg, media_type="image/jpeg", headers=KEPT)


@router.get("/original")
def source_file(visit: Visiting, video_id: str) -> FileResponse:
    visit.video(video_id)
    path = original(visit.site.store, video_id)
    if not (kind := browser_type(path)):
        raise HTTPException(415, "browsers cannot play this file as it is; ask for an excerpt")
    return FileResponse(path, media_type=kind)


@router.get("/excerpt")
def one_excerpt(visit: Visiting, video_id: str, start_s: Annotated[float, Query(ge=0)] = 0) -> Response:
    data = converted(visit, excerpt, video_id, start_s, start_s + EXCERPT_S)
    return Response(data, media_type="video/mp4", headers=KEPT)


@router.get("/segments/{number}")
def one_segment(visit: Visiting, video_id: str, number: Annotated[int, Path(ge=0, lt=2**31)]) -> Response:
    data = converted(visit, segment, video_id, number * SEGMENT_S, (number + 1) * SEGMENT_S)
    return Response(data, media_type="video/mp4", headers=KEPT)


@router.get("/thumbnail.{kind}")
def thumbnail(
    visit: Visiting,
    video_id: str,
    kind: Literal["mp4", "webp", "gif", "jpg"],
    q: Annotated[str | None, Query(max_length=MAX_QUERY_CHARACTERS)] = None,
) -> Response:
    visit.video(video_id)
    store = visit.site.store
    recipe = visit.corpus.recipe
    chooser = chooser_of(store, recipe)
    with RENDERING:
        made = one_thumbnail.rendered(
            store, chooser, *one_thumbnail.choose(store, chooser, video_id, q or None), kind, recipe.limits
        )
    return Response(made.data, media_type=RENDERED_TYPES[kind], headers=KEPT)


def browser_type(path: str) -> str | None:
    return None if is_url(path) else BROWSER_TYPES.get(path.rpartition(".")[2].lower())


def converted(visit: Visit, convert: Callable[..., bytes], video_id: str, start_s: float, end_s: float) -> bytes:
    duration_s = visit.duration_s(video_id)
    if not start_s < duration_s:
        raise HTTPException(416, f"the video ends at {duration_s:g} s")
    with RENDERING:
        span = start_s, min(end_s, duration_s)
        return from_original(visit.site.store, video_id, visit.corpus.recipe.limits, convert, duration_s, span)
