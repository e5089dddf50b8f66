"""Rendering a thumbnail's clips as a silent MP4, WebP or GIF, or one of its frames as a JPEG poster."""

import io
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import av
import numpy as np
import pyarrow.compute as pc
from av.video.frame import VideoFrame
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc
from PIL import Image

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.store import Store, file_stamps, only, present
from reelmill.tasks.decode.frames import PyAvVideo
from reelmill.tasks.decode.picture import Painter
from reelmill.tasks.decode.timeline import TOLERANCE_S
from reelmill.tasks.discover import SourceFile, look_again
from reelmill.tasks.fetch import content_id, local_copy

Span = tuple[float, float]

# The longest side in pixels, and frames a second.
FORMATS = {".mp4": (640, 24), ".webp": (480, 12), ".gif": (320, 10), ".jpg": (1280, 1), ".jpeg": (1280, 1)}
POSTERS = (".jpg", ".jpeg")


def check_target(store: Store, out: Path) -> None:
    if out.suffix.lower() not in FORMATS:
        raise InputError(f"{out}: cannot render this format; end the name with {', '.join(FORMATS)}")
    if not out.parent.is_dir() or out.is_dir():
        raise InputError(f"{out}: its folder does not exist, or it is a folder itself; give a file's path")
    if out.exists():
        namesakes = store.read("files").filter(pc.equal(store.read("files")["size"], out.stat().st_size))
        if any(os.path.exists(path) and out.samefile(path) for path in namesakes["path"].to_pylist()):
            raise InputError(f"{out}: this is a video of the archive, and would be overwritten; choose another name")


def render(store: Store, video_id: str, spans: Sequence[Span], out: Path) -> None:
    """A poster shows the start of the first span."""
    suffix = out.suffix.lower()
    longest, rate = FORMATS[suffix]
    with _original(store, video_id) as path:
        video = PyAvVideo(path)
        painter = Painter(video.first_frame, video.pixel_aspect)
        width, height = painter.fitted(longest)
        if suffix == ".mp4":
            width, height = max(2, width // 2 * 2), max(2, height // 2 * 2)
        pictures = _at_steady_rate(video, spans, rate, lambda frame: painter.paint(frame, width, height))
        data = _mp4(pictures, width, height, rate) if suffix == ".mp4" else _image(pictures, suffix, rate)
    out.write_bytes(data)


@contextmanager
def _original(store: Store, video_id: str) -> Iterator[str]:
    copies = present(only(store.read("files"), "video_id", [video_id]))
    for stamp in file_stamps(copies):
        file = SourceFile("", *stamp)
        with ExitStack() as stack:
            try:
                path = stack.enter_context(local_copy(file.path))
                if look_again(file) != file and content_id(path) != video_id:
                    continue
            except FileNotFoundError:
                continue
            yield path
            return
    name = only(store.read("videos"), "video_id", [video_id])["path"][0].as_py()
    raise InputError(f"{name}: the file has gone or changed since it was catalogued; restore it, or run reelmill again")


def _at_steady_rate(
    video: PyAvVideo, spans: Sequence[Span], rate: int, paint: Callable[[VideoFrame], np.ndarray]
) -> Iterator[np.ndarray]:
    frames = video.between(spans)
    coming, picture = next(frames, None), None
    for start_s, end_s in spans:
        for step in range(max(1, math.ceil((end_s - start_s) * rate - TOLERANCE_S))):
            shown = None
            while coming and (coming[0] <= start_s + step / rate + TOLERANCE_S or (picture is None and not shown)):
                shown, coming = coming, next(frames, None)
            if shown:
                picture = paint(shown[1])
            if picture is None:
                raise InputError("the chosen clips cannot be decoded; check that the video plays")
            yield picture


def _mp4(pictures: Iterable[np.ndarray], width: int, height: int, rate: int) -> bytes:
    with tempfile.TemporaryDirectory() as folder:  # moving the index to the front needs a real file
        path = Path(folder, "preview.mp4")
        with av.open(str(path), "w", options={"movflags": "+faststart"}) as container:
            stream = container.add_stream("libx264", rate, {"crf": "26", "preset": "veryfast"})
            stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
            codec = stream.codec_context
            codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
            codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
            for picture in pictures:
                frame = av.VideoFrame.from_ndarray(picture, "rgb24")
                frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return path.read_bytes()


def _image(pictures: Iterable[np.ndarray], suffix: str, rate: int) -> bytes:
    images, data = map(Image.fromarray, pictures), io.BytesIO()
    first = next(images)
    if suffix in POSTERS:
        first.save(data, "JPEG", quality=88)
    else:
        first.save(
            data,
            suffix[1:],
            save_all=True,
            append_images=list(images),
            duration=1000 // rate,
            loop=0,
            quality=65,
        )
    return data.getvalue()
