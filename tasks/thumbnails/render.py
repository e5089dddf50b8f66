"""Rendering a thumbnail as a silent MP4, WebP or GIF."""

import io
import tempfile
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType, VideoFrame
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, VideoReformatter
from PIL import Image, ImageOps

from reelmill.models.flaws import has_bars, passing_flaws
from reelmill.tasks.decode.contract import Span
from reelmill.tasks.decode.picture import KEPT_SPACES, Painter
from reelmill.tasks.decode.seeking import SpanReader
from reelmill.tasks.thumbnails.gif import with_palettes
from reelmill.tasks.thumbnails.selection import Selection
from reelmill.tasks.thumbnails.trimming import SHORTEST_S, Paint, Trimmer

# The longest side in pixels, and frames a second.
FORMATS = {"mp4": (640, 24), "webp": (480, 12), "gif": (320, 10)}
GLANCE = (32, 18)
# For motion. It takes an eighth off a preview's time, for a twelfth more bytes.
QUICK_SEARCH: dict[str, Any] = {"x264-params": "subme=1:me=dia:partitions=i8x8,i4x4"}
INDEX_FIRST = {"movflags": "+faststart"}


def render(
    path: str, duration_s: float, selection: Selection, kind: str, *, tick: Callable[[], None] = lambda: None
) -> tuple[bytes, list[Span]]:
    """The file, and the pieces of the video that it shows. A good frame is held over a flash or a dip."""
    rate = FORMATS[kind][1]
    shown: list[Span] = []

    def pictures(trimmer: Trimmer) -> Iterator[VideoFrame]:
        brief = []
        for run in sorted(selection.runs, key=lambda run: run.span):
            for piece in trimmer.pieces(selection, run):
                if piece.is_brief:
                    brief.append(piece)
                else:
                    shown.append(piece.span)
                    yield from _without_flaws(piece.pictures)
        if not shown:  # the longest is held, so that it does not flash by
            piece = max(brief, key=lambda piece: len(piece.pictures))
            shown.append(piece.span)
            own = _without_flaws(piece.pictures)
            yield from islice(chain(own, repeat(own[-1])), SHORTEST_S * rate)

    with SpanReader(path, duration_s, tick) as reader:
        all_pictures = pictures(Trimmer(reader, duration_s, rate, painting(reader.painter, kind)))
        if kind == "mp4":
            packets = partial(h264_packets, pictures=all_pictures, rate=Fraction(rate), **QUICK_SEARCH)
            return mp4_of(packets, INDEX_FIRST), shown
        return _animation(all_pictures, kind, rate), shown


def painting(painter: Painter, kind: str) -> Paint:
    canvas: tuple[int, int] | None = None

    def paint(frame: VideoFrame) -> VideoFrame:
        nonlocal canvas
        width, height = painter.fitted(frame, FORMATS[kind][0])
        size = (max(2, width // 2 * 2), max(2, height // 2 * 2)) if kind == "mp4" else (width, height)
        canvas = canvas or size  # the first frame's, as the video's shape may change
        if kind == "mp4" and size == canvas:
            return painter.paint_yuv(frame, *size)
        picture = painter.paint(frame, *size)
        if size != canvas:
            picture = np.asarray(ImageOps.pad(Image.fromarray(picture), canvas))
        return VideoFrame.from_ndarray(picture, "rgb24")

    return paint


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


def mp4_of(packets: Callable[[OutputContainer], Iterable[av.Packet]], options: dict[str, str]) -> bytes:
    """`packets` adds its streams to the file that it is given."""
    with tempfile.TemporaryDirectory() as folder:  # moving the index to the front needs a real file
        path = Path(folder, "preview.mp4")
        with av.open(str(path), "w", container_options=options) as container:
            container.mux(sorted(packets(container), key=lambda packet: (packet.dts or 0) * packet.time_base))
        return path.read_bytes()


def h264_packets(
    container: OutputContainer, pictures: Iterator[VideoFrame], rate: Fraction, first_number: int = 0, **options: str
) -> Iterator[av.Packet]:
    first = next(pictures)
    stream = container.add_stream("libx264", rate, {"crf": "26", "preset": "veryfast", **options})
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
    for number, picture in enumerate(chain([first], pictures), first_number):
        frame = picture.reformat(  # a change only for a frame of another shape, which comes as RGB
            format="yuv420p", dst_colorspace=space, dst_color_range=ColorRange.MPEG, threads=1
        )
        frame.pts = number
        frame.time_base = 1 / rate
        frame.duration = 1
        frame.pict_type = PictureType.NONE
        yield from stream.encode(frame)
    yield from stream.encode(None)


def _animation(pictures: Iterator[VideoFrame], kind: str, rate: int) -> bytes:
    images = with_palettes(pictures) if kind == "gif" else (Image.fromarray(each.to_ndarray()) for each in pictures)
    data = io.BytesIO()
    next(images).save(data, kind, save_all=True, append_images=list(images), duration=1000 // rate, loop=0, quality=65)
    return data.getvalue()
