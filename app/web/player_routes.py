"""What a player must know of a video."""

import math
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.timecode import Timecode
from reelmill.tasks.decode.playback import Playback, playback
from reelmill.tasks.export.events import has_footage
from reelmill.tasks.export.excerpt import segment_type
from reelmill.tasks.ingest.originals import from_original, original
from reelmill.tasks.shots.boundaries import stored_shots
from reelmill.web.media_routes import SEGMENT_S, browser_type
from reelmill.web.site import Visit, Visiting
from reelmill.web.turns import OPENING

router = APIRouter(prefix="/api/videos")


@router.get("/{video_id}")
def facts(visit: Visiting, video_id: str, clip: Annotated[int, Query(ge=0)] = 0) -> dict[str, Any]:
    """The catalog's part is told even if the file has gone."""
    hit = visit.hit(video_id, clip)
    video = visit.catalogued(video_id)
    try:
        found, ways = _ways_to_play(visit, video)
    except InputError as error:
        found = Playback()
        ways = {"original": None, "converted": None, "problem": visit.told(str(error))}
    fps = video["fps"] or found.fps
    timecode = Timecode.of(video["timecode"], fps) if fps else None
    exact = stored_shots(visit.site.store, video["shard"], video_id)
    shots = [(shot.start_s, shot.end_s) for shot in exact] or _shots_of_clips(visit, video)
    return {
        **{key: video[key] for key in ("video_id", "duration_s", "clips", "width", "height")},
        "path": hit["path"],
        "metadata": hit["metadata"],
        "fps": fps,
        "timecode": timecode and timecode.label(timecode.first_frame),
        "frame_count": timecode
        and dict(zip(("rate", "first_frame", "base", "dropped"), timecode.numbers, strict=True)),
        "shots": [{"start_s": start_s, "end_s": end_s} for start_s, end_s in shots],
        "exact_shots": bool(exact),
        "has_sound": found.has_sound,
        **ways,
    }


def _ways_to_play(visit: Visit, video: dict[str, Any]) -> tuple[Playback, dict[str, Any]]:
    store = visit.site.store
    kind = browser_type(original(store, video["video_id"]))
    found = Playback()
    if has_footage(video):
        with OPENING:
            found = from_original(store, video["video_id"], visit.corpus.recipe.limits, playback)
    codecs = {"picture": found.picture, "sound": found.sound}
    types = {part: codec and f'{kind}; codecs="{codec}"' for part, codec in codecs.items()}
    converted = {
        "type": segment_type(has_sound=found.has_sound),
        "segment_s": SEGMENT_S,
        "segments": math.ceil(video["duration_s"] / SEGMENT_S),
    }
    return found, {
        "original": types if kind and found.is_for_browsers else None,
        "converted": converted,
        "problem": None,
    }


def _shots_of_clips(visit: Visit, video: dict[str, Any]) -> list[tuple[float, float]]:
    shots = visit.corpus.shots[visit.corpus.rows_named(video["video_id"])]
    starts_s = (np.flatnonzero(np.diff(shots, prepend=-1)) * float(CLIP_SECONDS)).tolist()
    return list(zip(starts_s, [*starts_s[1:], video["duration_s"]], strict=True))
