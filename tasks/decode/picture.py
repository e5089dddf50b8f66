"""From a decoded frame to an RGB picture as a player would show it: upright, of true aspect, in SDR."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter

from reelmill.models.encoders.contract import View
from reelmill.tasks.decode.hdr import hlg_to_sdr, pq_to_sdr

TONE_MAPS = {int(ColorTrc.SMPTE2084): pq_to_sdr, int(ColorTrc.ARIB_STD_B67): hlg_to_sdr}
# Without these flags swscale darkens by two levels. With them, its 16-bit output has wrong colours.
EXACT = Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# By a frame's own tag. swscale, and so every keyframe, takes an untagged one (2) for BT.601.
KEPT_SPACES = {1: Colorspace.ITU709, **dict.fromkeys((2, 5, 6), Colorspace.ITU601)}
WIDEST = 4  # a wider panorama is squashed to this before it is cropped, which bounds the memory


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
        self.frames_are_upright = False  # set for a decoder that turns them itself
        self._scalers: dict[tuple[int, int], VideoReformatter] = defaultdict(VideoReformatter)
        size = max(1, round(first_frame.width * pixel_aspect)), first_frame.height
        self.width, self.height = size[::-1] if self._orientation.transpose else size

    def fitted(self, longest: int) -> tuple[int, int]:
        """The displayed size, shrunk if need be so that neither side passes `longest`."""
        scale = min(1, longest / max(self.width, self.height))
        return max(1, round(self.width * scale)), max(1, round(self.height * scale))

    def show(self, frame: VideoFrame, view: View) -> np.ndarray:
        """(crops, side, side, 3) uint8: the centre, then the corners, then their mirror images."""
        side, shortest = view.side, min(self.width, self.height)
        stretch = [1 if view.squash else min(length / shortest, WIDEST) for length in (self.width, self.height)]
        width, height = (int(max(view.scaled_to, side) * factor) for factor in stretch)
        picture, right, low = self.paint(frame, width, height, bicubic=view.bicubic), width - side, height - side
        corners = [(round(low / 2), round(right / 2)), (0, 0), (0, right), (low, 0), (low, right)]
        crops = [picture[top : top + side, left : left + side] for top, left in corners]
        return np.stack([*crops, *(crop[:, ::-1] for crop in crops)][: view.crops])

    def paint_yuv(self, frame: VideoFrame, width: int, height: int) -> VideoFrame:
        """For an H.264 encoder. Ordinary video is scaled as it is, which takes a quarter of the time."""
        is_plain = self._orientation == Orientation() and frame.color_trc not in TONE_MAPS
        space = KEPT_SPACES.get(frame.colorspace) if is_plain and frame.format.name.startswith("yuv") else None
        if not space:
            frame, space = VideoFrame.from_ndarray(self.paint(frame, width, height), "rgb24"), Colorspace.ITU709
        scaled = self._scalers[0, 0].reformat(
            frame, width, height, "yuv420p", dst_colorspace=space, dst_color_range="MPEG", threads=1
        )
        scaled.colorspace, scaled.color_range = space, ColorRange.MPEG
        return scaled

    def paint(self, frame: VideoFrame, width: int, height: int, *, bicubic: bool = False) -> np.ndarray:
        """(height, width, 3) uint8."""
        turn = Orientation() if self.frames_are_upright else self._orientation
        size = (height, width) if turn.transpose else (width, height)
        tone_map = TONE_MAPS.get(frame.color_trc)
        kernel = Interpolation.BICUBIC if bicubic else Interpolation.BILINEAR
        pixels, scaling = ("rgb48le", kernel) if tone_map else ("rgb24", kernel | EXACT)
        scaled = self._scalers[size].reformat(frame, *size, pixels, interpolation=scaling, threads=1)
        picture = tone_map(scaled.to_ndarray() / np.float32(65535)) if tone_map else scaled.to_ndarray()
        if turn.transpose:
            picture = picture.transpose(1, 0, 2)
        return np.ascontiguousarray(picture[:: -1 if turn.flip_y else 1, :: -1 if turn.flip_x else 1])
