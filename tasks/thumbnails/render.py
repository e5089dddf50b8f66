"""Rendering spans of a video as a silent MP4, WebP or GIF, or one frame as a JPEG poster."""

import io
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.frame import PictureType, VideoFrame
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, VideoReformatter
from PIL import Image, ImageOps

from reelmill.models.flaws import has_bars, passing_flaws
from reelmill.tasks.decode.contract import UnusableError, is_image
from reelmill.tasks.decode.frames import Timed
from reelmill.tasks.decode.picture import KEPT_SPACES, Painter
from reelmill.tasks.decode.seeking import Span, SpanReader
from reelmill.tasks.decode.still import read_still
from reelmill.tasks.decode.timeline import TOLERANCE_S

# The longest side in pixels, and frames a second.
FORMATS = {"mp4": (640, 24), "webp": (480, 12), "gif": (320, 10), "jpg": (1280, 1)}
GLANCE = (32, 18)


def render(
    path: str,
    duration_s: float,
    spans: Sequence[Span],
    kind: str,
    *,
    as_it_is: bool = False,
    tick: Callable[[], None] = lambda: None,
) -> bytes:
    """A poster shows the start of the first span. Unless `as_it_is`, a good frame is held over a fade or a flash."""
    if is_image(path):
        frame = read_still(path)[0]
        return _encoded(Painter(frame, 1), iter([(0.0, frame)]), spans, kind, as_it_is=True)
    with SpanReader(path, duration_s, tick) as reader:
        return _encoded(reader.painter, reader.between(spans), spans, kind, as_it_is=as_it_is)


def excerpt(path: str, duration_s: float, span: Span, *, tick: Callable[[], None]) -> bytes:
    """For a browser that cannot play the original."""
    return render(path, duration_s, [span], "mp4", as_it_is=True, tick=tick)


def _encoded(painter: Painter, frames: Iterator[Timed], spans: Sequence[Span], kind: str, *, as_it_is: bool) -> bytes:
    longest, rate = FORMATS[kind]
    canvas: tuple[int, int] | None = None

    def paint(frame: VideoFrame) -> VideoFrame:
        nonlocal canvas
        width, height = painter.fitted(frame, longest)
        size = (max(2, width // 2 * 2), max(2, height // 2 * 2)) if kind == "mp4" else (width, height)
        canvas = canvas or size  # the first frame's, as the video's shape may change
        if kind == "mp4" and size == canvas:
            return painter.paint_yuv(frame, *size)
        picture = painter.paint(frame, *size)
        if size != canvas:
            picture = np.asarray(ImageOps.pad(Image.fromarray(picture), canvas))
        return VideoFrame.from_ndarray(picture, "rgb24")

    runs = _at_steady_rate(frames, spans, rate, paint)
    pictures = chain.from_iterable(runs if as_it_is else map(_without_flaws, runs))
    return _mp4(pictures, rate) if kind == "mp4" else _image(pictures, kind, rate)


def _at_steady_rate(
    frames: Iterator[Timed], spans: Sequence[Span], rate: int, paint: Callable[[VideoFrame], VideoFrame]
) -> Iterator[list[VideoFrame]]:
    coming = next(frames, None)
    picture = None
    for start_s, end_s in spans:
        run = []
        for step in range(max(1, math.ceil((end_s - start_s) * rate - TOLERANCE_S))):
            shown = None
            while coming and (coming[0] <= start_s + step / rate + TOLERANCE_S or (picture is None and not shown)):
                shown = coming
                coming = next(frames, None)
            if shown:
                picture = paint(shown[1])
            if picture is None:
                raise UnusableError("unreadable", "the chosen clips cannot be decoded; check that the video plays")
            run.append(picture)
        yield run


def _without_flaws(run: list[VideoFrame]) -> list[VideoFrame]:
    scaler = VideoReformatter()
    glances = np.stack(
        [scaler.reformat(f, *GLANCE, "gray", interpolation="POINT", threads=1).to_ndarray() for f in run]
    )
    flawed = passing_flaws(glances)
    if any(has_bars(frame.to_image()) for frame in (run[0], run[-1])):  # bars lead in or out, and are dear to look for
        flawed |= [has_bars(frame.to_image()) for frame in run]
    good = np.flatnonzero(~flawed)
    return [run[good[np.abs(good - place).argmin()]] for place in range(len(run))] if len(good) else run


def _mp4(pictures: Iterator[VideoFrame], rate: int) -> bytes:
    first = next(pictures)
    with tempfile.TemporaryDirectory() as folder:  # moving the index to the front needs a real file
        path = Path(folder, "preview.mp4")
        with av.open(str(path), "w", options={"movflags": "+faststart"}) as container:
            stream = container.add_stream("libx264", rate, {"crf": "26", "preset": "veryfast"})
            codec = stream.codec_context
            codec.width = first.width
            codec.height = first.height
            codec.pix_fmt = "yuv420p"
            space = KEPT_SPACES[first.colorspace]
            codec.colorspace = first.colorspace
            codec.color_range = first.color_range
            codec.thread_type = "FRAME"
            codec.color_primaries = ColorPrimaries.BT709
            codec.color_trc = ColorTrc.BT709
            for number, picture in enumerate(chain([first], pictures)):
                frame = picture.reformat(  # a change only for a frame of another shape, which comes as RGB
                    format="yuv420p", dst_colorspace=space, dst_color_range=ColorRange.MPEG, threads=1
                )
                frame.pts = number
                frame.time_base = Fraction(1, rate)
                frame.pict_type = PictureType.NONE
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return path.read_bytes()


def _image(pictures: Iterator[VideoFrame], kind: str, rate: int) -> bytes:
    images = (Image.fromarray(picture.to_ndarray()) for picture in pictures)
    data = io.BytesIO()
    first = next(images)
    if kind == "jpg":
        first.save(data, "JPEG", quality=88)
    else:
        first.save(data, kind, save_all=True, append_images=list(images), duration=1000 // rate, loop=0, quality=65)
    return data.getvalue()
