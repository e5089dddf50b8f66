"""Each clip of a video, as a keyframe and as the encoders want to see it."""

import io
from collections.abc import Callable, Generator, Iterable, Iterator, Set
from dataclasses import replace
from itertools import groupby

import numpy as np
from PIL import Image

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.models import flaws
from reelmill.models.ranking.colour import GRID
from reelmill.tasks.decode import decord_frames, still
from reelmill.tasks.decode.container import open_file
from reelmill.tasks.decode.contract import Clip, Keyframe, Request, UnusableError, VideoFacts, is_image
from reelmill.tasks.decode.frames import PyAvVideo, Timed
from reelmill.tasks.decode.picture import Painter
from reelmill.tasks.decode.stillness import Novelty, Stillness
from reelmill.tasks.decode.stretches import Cores, spread
from reelmill.tasks.decode.timeline import clip_at

KEYFRAME_SIDE = 320
KEYFRAME_QUALITY = 75


def read_clips(
    request: Request, tick: Callable[[], None] = lambda: None, cores: Cores = lambda: 1
) -> Iterator[Clip | VideoFacts]:
    """The clips from `request.first_clip` on, then the facts, which only the whole reading settles."""
    if is_image(request.path):
        frame, kind = still.read_still(request.path)
        with open_file(request.path) as file:
            captured_at = still.captured_at(file)
        painter = Painter(frame, 1)
        yield from [_clip(request, painter, [(0, frame)], set(), 1)][request.first_clip :]
        yield VideoFacts(CLIP_SECONDS, 1, painter.width, painter.height, kind, False, None, captured_at=captured_at)
        return

    video = PyAvVideo(request.path, tick, request.gpu)
    timeline = video.timeline
    painter = Painter.of(video.first_frame, video.display)
    expected_clips = timeline.clips
    key_times = set[float]()

    def paint(painter: Painter, frames: Iterable[Timed]) -> Generator[Clip]:
        for _, its_frames in groupby(frames, lambda timed: clip_at(timed[0])):
            yield _clip(request, painter, its_frames, key_times, expected_clips)

    def alone(first_clip: int) -> Generator[Clip]:
        if (run_length := max((view.frames for view in request.views), default=1)) > 1:
            frames, keys = video.runs(first_clip, run_length)
            key_times.update(keys)
        elif request.decoder == "decord" and decord_frames.can_read(video, painter):
            frames = decord_frames.one_a_clip(request.path, timeline)
            painter.frames_are_upright = True
        else:
            frames = video.one_a_clip(first_clip)
        return paint(painter, frames)

    def shown_until(clip: Clip, end: int) -> Iterator[Clip]:
        for index in range(max(clip.index, request.first_clip), end):
            yield replace(clip, index=index)
            clip = replace(clip, novelty=Novelty.SEEN, inputs={})

    last = None
    stillness = Stillness(allow_noise=not request.exact)
    for clip in spread(video, alone, paint, request.first_clip, cores):
        if clip.inputs and clip.index >= request.first_clip:
            novelty = stillness.judge(clip.index, list(clip.inputs.values()))
            clip = replace(clip, novelty=novelty, inputs={} if novelty is Novelty.SEEN else clip.inputs)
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
    yield VideoFacts(
        duration_s,
        clips,
        painter.width,
        painter.height,
        timeline.codec,
        truncated=video.truncated or lost_tail,
        timecode=timeline.timecode,
        fps=video.fps,
        captured_at=video.captured_at,
        track=video.choice.track,
        tracks=video.choice.tracks,
        text_tracks=video.text_tracks,
    )


def _clip(request: Request, painter: Painter, frames: Iterable[Timed], key_times: Set[float], expected: int) -> Clip:
    key = None
    runs = {view: list[np.ndarray]() for view in request.views if view.frames > 1}
    for timed in frames:
        key = timed if key is None or timed[0] in key_times else key
        for view, run in runs.items():
            run.append(painter.show(timed[1], view)[0])
    assert key
    time_s, frame = key
    inputs = {view: painter.show(frame, view) for view in request.views if view not in runs}
    for view, run in runs.items():  # a slow video's frames are repeated
        inputs[view] = np.stack(run)[np.arange(view.frames) * len(run) // view.frames]
    keyframe = painter.paint(frame, *painter.fitted(frame, KEYFRAME_SIDE))
    return Clip(clip_at(time_s), expected, max(time_s, 0), _look(keyframe), inputs)


def _look(keyframe: np.ndarray) -> Keyframe:
    image = Image.fromarray(keyframe)
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=KEYFRAME_QUALITY, optimize=True)
    contrast = float(np.asarray(image.convert("L"))[::4, ::4].std())
    return Keyframe(jpeg.getvalue(), palette(image), contrast, tuple(map(float, flaws.measure(image))))


def palette(picture: Image.Image) -> bytes:
    return picture.resize((GRID, GRID), Image.Resampling.BOX).tobytes()
