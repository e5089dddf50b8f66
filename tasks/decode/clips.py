"""One picture for each clip of a video."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from av.video.frame import VideoFrame
from PIL import Image

from reelmill.tasks.decode import decord_frames
from reelmill.tasks.decode.contract import CLIP_SECONDS, Clip, Look, Request, UnusableError, VideoFacts
from reelmill.tasks.decode.frames import PyAvVideo
from reelmill.tasks.decode.picture import Painter
from reelmill.tasks.decode.timeline import clip_at
from reelmill.tasks.shots import palette

KEYFRAME_SIDE = 320
KEYFRAME_QUALITY = 75


def read_clips(request: Request, tick: Callable[[], None] = lambda: None) -> Iterator[Clip | VideoFacts]:
    """The clips from `request.first_clip` on, then the facts, which only the whole reading settles."""
    video = PyAvVideo(request.path, tick)
    timeline, painter = video.timeline, Painter(video.first_frame, video.pixel_aspect)
    expected_clips = timeline.clips
    decord = request.decoder == "decord"
    frames = decord_frames.one_a_clip(request.path, timeline) if decord else video.one_a_clip(request.first_clip)

    def painted(time_s: float, frame: VideoFrame) -> Clip:
        inputs = {side: painter.paint(frame, side, side, upright=decord) for side in request.sides}
        keyframe = painter.paint(frame, *painter.fitted(KEYFRAME_SIDE), upright=decord)
        return Clip(clip_at(time_s), expected_clips, max(time_s, 0), _look(keyframe), inputs)

    def shown_until(clip: Clip, end: int) -> Iterator[Clip]:
        for index in range(max(clip.index, request.first_clip), end):
            yield replace(clip, index=index)
            clip = replace(clip, inputs={})

    last = None
    for time_s, frame in frames:
        clip = painted(time_s, frame)
        if last:
            yield from shown_until(last, clip.index)
        last = clip
    if last is None:
        raise UnusableError("unreadable", "its frames cannot be decoded; copy it again")
    # Packets that decode to nothing, as at the end of an interrupted download, make no clips.
    lost_tail = last.index < clip_at(np.nanmax(timeline.times))
    clips = last.index + 1 if lost_tail else expected_clips
    yield from shown_until(last, clips)
    duration_s = round(min(timeline.end_s, clips * CLIP_SECONDS), 6)
    truncated = timeline.truncated or lost_tail
    yield VideoFacts(duration_s, clips, painter.width, painter.height, timeline.codec, truncated, timeline.timecode)


def _look(keyframe: np.ndarray) -> Look:
    image, jpeg = Image.fromarray(keyframe), io.BytesIO()
    image.save(jpeg, "JPEG", quality=KEYFRAME_QUALITY, optimize=True)
    return Look(jpeg.getvalue(), palette(image), float(np.asarray(image.convert("L"))[::4, ::4].std()))
