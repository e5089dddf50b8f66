"""One decoding for all the steps that need frames. Each size waits in a file, as JPEGs that lose next to nothing."""

import io
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack

from PIL import Image

from reelmill.tasks.decode.contract import is_image
from reelmill.tasks.decode.frames import Timed
from reelmill.tasks.decode.picture import Painter
from reelmill.tasks.decode.seeking import SpanReader
from reelmill.tasks.decode.still import read_still
from reelmill.tasks.decode.timeline import TOLERANCE_S
from reelmill.tasks.steps.contract import Frames

HEADER = struct.Struct("dI")  # a frame's time, and its length in bytes


def write_frames(path: str, duration_s: float, targets: Mapping[Frames, str], *, tick: Callable[[], None]) -> int:
    """Returns how many were written."""
    if is_image(path):
        frame = read_still(path)[0]
        return _write(Painter(frame, 1), [(0.0, frame)], targets)
    with SpanReader(path, duration_s, tick) as reader:
        return _write(reader.painter, reader.between([(0, duration_s)]), targets)


def read_frames(target: str) -> Iterator[tuple[float, Image.Image]]:
    with open(target, "rb") as file:
        while header := file.read(HEADER.size):
            time_s, length = HEADER.unpack(header)
            yield time_s, Image.open(io.BytesIO(file.read(length)))


def _write(painter: Painter, frames: Iterable[Timed], targets: Mapping[Frames, str]) -> int:
    written = 0
    last_periods: dict[Frames, float] = {}
    with ExitStack() as stack:
        files = {wanted: stack.enter_context(open(target, "wb")) for wanted, target in targets.items()}
        for time_s, frame in frames:
            for wanted, file in files.items():
                period = math.floor((time_s + TOLERANCE_S) / wanted.every_s) if wanted.every_s else time_s
                if last_periods.get(wanted) == period:
                    continue
                last_periods[wanted] = period
                picture = Image.fromarray(painter.paint(frame, *painter.fitted(frame, wanted.side)))
                picture.save(jpeg := io.BytesIO(), "JPEG", quality=95, subsampling=0)
                file.write(HEADER.pack(time_s, jpeg.tell()) + jpeg.getvalue())
                written += 1
    return written
