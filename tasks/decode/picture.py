"""From a decoded frame to an RGB picture as a player would show it: upright, of true aspect, in SDR."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorTrc, Interpolation, VideoReformatter

from reelmill.tasks.decode.hdr import hlg_to_sdr, pq_to_sdr

TONE_MAPS = {int(ColorTrc.SMPTE2084): pq_to_sdr, int(ColorTrc.ARIB_STD_B67): hlg_to_sdr}
# Without these flags swscale darkens by two levels. With them, its 16-bit output has wrong colours.
EXACT_SCALING = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


@dataclass(frozen=True)
class Orientation:
    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: VideoFrame) -> "Orientation":
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        # A stored point (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)


class Painter:
    def __init__(self, first_frame: VideoFrame, pixel_aspect: float) -> None:
        self._orientation = Orientation.of(first_frame)
        self._scalers: dict[tuple[int, int], VideoReformatter] = defaultdict(VideoReformatter)
        size = max(1, round(first_frame.width * pixel_aspect)), first_frame.height
        self.width, self.height = size[::-1] if self._orientation.transpose else size

    def fitted(self, longest: int) -> tuple[int, int]:
        """The displayed size, shrunk if need be so that neither side passes `longest`."""
        scale = min(1, longest / max(self.width, self.height))
        return max(1, round(self.width * scale)), max(1, round(self.height * scale))

    def paint(self, frame: VideoFrame, width: int, height: int, *, upright: bool = False) -> np.ndarray:
        """(height, width, 3) uint8. `upright` says that the decoder has already turned the frame."""
        turn = Orientation() if upright else self._orientation
        size = (height, width) if turn.transpose else (width, height)
        tone_map = TONE_MAPS.get(frame.color_trc)
        pixels, scaling = ("rgb48le", Interpolation.BILINEAR) if tone_map else ("rgb24", EXACT_SCALING)
        scaled = self._scalers[size].reformat(frame, *size, pixels, interpolation=scaling, threads=1)
        picture = tone_map(scaled.to_ndarray() / np.float32(65535)) if tone_map else scaled.to_ndarray()
        if turn.transpose:
            picture = picture.transpose(1, 0, 2)
        return np.ascontiguousarray(picture[:: -1 if turn.flip_y else 1, :: -1 if turn.flip_x else 1])
