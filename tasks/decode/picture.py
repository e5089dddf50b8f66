"""From a decoded frame to an RGB picture as a player would show it: cropped, upright, of true aspect, in SDR."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter
from PIL import Image

from reelmill.models.encoders.contract import View
from reelmill.tasks.decode import alpha, matrices
from reelmill.tasks.decode.decoder import coded_aspect
from reelmill.tasks.decode.display import NO_CROP, Crop, Display
from reelmill.tasks.decode.filters import filtered
from reelmill.tasks.decode.hdr import hlg_to_sdr, pq_to_sdr

TONE_MAPS = {int(ColorTrc.SMPTE2084): pq_to_sdr, int(ColorTrc.ARIB_STD_B67): hlg_to_sdr}
# Without these flags swscale darkens by two levels. With them, its 16-bit output has wrong colours.
EXACT = Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# By a frame's own tag. swscale, and so every keyframe, takes an untagged one (2) for BT.601.
KEPT_SPACES = {1: Colorspace.ITU709, **dict.fromkeys((2, 5, 6), Colorspace.ITU601)}
SAME_SHAPE = 0.02  # aspect ratios this close differ only by rounding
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
    def __init__(self, first_frame: VideoFrame, pixel_aspect: float, crop: Crop = NO_CROP) -> None:
        self._orientation = Orientation.of(first_frame)
        self.frames_are_upright = False  # set for a decoder that turns them itself
        self._scalers: dict[tuple[int, int], VideoReformatter] = defaultdict(VideoReformatter)
        self._pixel_aspect = pixel_aspect
        self._first_coded_aspect = coded_aspect(first_frame)
        self._crop = crop
        self._last_visible: tuple[VideoFrame, VideoFrame] | None = None  # a frame is painted at several sizes
        self.width, self.height = self._own_size(first_frame)

    @classmethod
    def of(cls, first_frame: VideoFrame, display: Display) -> "Painter":
        return cls(first_frame, display.pixel_aspect, display.crop)

    def crops(self, frame: VideoFrame) -> bool:
        left, right, top, bottom = self._crop
        return any(self._crop) and left + right < frame.width and top + bottom < frame.height

    def size_of(self, frame: VideoFrame) -> tuple[int, int]:
        """As displayed. It is the video's own size, unless the shape has changed since the first frame."""
        size = (self.width, self.height) if self.frames_are_upright else self._own_size(frame)
        return (self.width, self.height) if _same_shape(size, (self.width, self.height)) else size

    def fitted(self, frame: VideoFrame, longest: int) -> tuple[int, int]:
        """The displayed size, shrunk if need be so that neither side passes `longest`."""
        width, height = self.size_of(frame)
        scale = min(1, longest / max(width, height))
        return max(1, round(width * scale)), max(1, round(height * scale))

    def show(self, frame: VideoFrame, view: View) -> np.ndarray:
        """(crops, side, side, 3) uint8, or (1, height, width, 3) if the view is uncut."""
        side = view.side
        size = self.size_of(frame)
        stretch = [1 if view.squash else min(length / min(size), WIDEST) for length in size]
        width, height = (int(max(view.scaled_to, side) * factor) for factor in stretch)
        picture = self.paint(frame, width, height, bicubic=view.bicubic)
        if view.uncut:
            return picture[None]
        crops = [picture[top : top + side, left : left + side] for top, left in view.corners(height, width)]
        return np.stack([*crops, *(crop[:, ::-1] for crop in crops)][: view.crops])

    def paint_yuv(self, frame: VideoFrame, width: int, height: int) -> VideoFrame:
        """For an H.264 encoder. Ordinary video is scaled as it is, which takes a quarter of the time."""
        visible = self.visible(frame)
        is_plain = self._orientation == Orientation() and visible.color_trc not in TONE_MAPS
        space = KEPT_SPACES.get(visible.colorspace) if is_plain and visible.format.name.startswith("yuv") else None
        if not space:
            visible = VideoFrame.from_ndarray(self.paint(frame, width, height), "rgb24")
            space = Colorspace.ITU709
        scaled = self._scalers[0, 0].reformat(
            visible, width, height, "yuv420p", dst_colorspace=space, dst_color_range="MPEG", threads=1
        )
        scaled.colorspace = space
        scaled.color_range = ColorRange.MPEG
        return scaled

    def paint(self, frame: VideoFrame, width: int, height: int, *, bicubic: bool = False) -> np.ndarray:
        """(height, width, 3) uint8."""
        turn = Orientation() if self.frames_are_upright else self._orientation
        size = (height, width) if turn.transpose else (width, height)
        kernel = Interpolation.BICUBIC if bicubic else Interpolation.BILINEAR
        picture = self._rgb(self.visible(frame), size, kernel)
        if turn.transpose:
            picture = picture.transpose(1, 0, 2)
        return np.ascontiguousarray(picture[:: -1 if turn.flip_y else 1, :: -1 if turn.flip_x else 1])

    def _own_size(self, frame: VideoFrame) -> tuple[int, int]:
        # The container's aspect overrides the bitstream's, but it speaks only of how the video starts.
        coded = coded_aspect(frame)
        aspect = coded if coded and coded != self._first_coded_aspect else self._pixel_aspect
        left, right, top, bottom = self._crop if self.crops(frame) else NO_CROP
        size = max(1, round((frame.width - left - right) * aspect)), frame.height - top - bottom
        return size[::-1] if self._orientation.transpose else size

    def visible(self, frame: VideoFrame) -> VideoFrame:
        """Cropped, and opaque."""
        if not self._last_visible or self._last_visible[0] is not frame:
            visible = _cropped(frame, self._crop) if self.crops(frame) else frame
            self._last_visible = frame, self._flattened(visible) if alpha.is_transparent(visible) else visible
        return self._last_visible[1]

    def _flattened(self, frame: VideoFrame) -> VideoFrame:
        size = frame.width, frame.height
        picture = Image.fromarray(self._rgb(frame, size, Interpolation.BILINEAR))
        picture.putalpha(Image.fromarray(alpha.as_rgba(frame, size)[..., 3]))
        flat = alpha.flattened(picture, alpha.backdrop_for(picture, alpha.VIDEO_BACKDROPS))
        return VideoFrame.from_ndarray(np.asarray(flat), "rgb24")

    def _rgb(self, frame: VideoFrame, size: tuple[int, int], kernel: Interpolation) -> np.ndarray:
        scaler = self._scalers[size]
        tone_map = TONE_MAPS.get(frame.color_trc)
        if matrices.is_refused(frame):
            # Told that both sides have the same matrix, swscale only scales the planes.
            same = Colorspace.ITU709
            span = frame.color_range
            planes = scaler.reformat(frame, *size, "yuv444p16le", same, same, kernel, span, span, threads=1)
            signal = matrices.to_rgb(planes.to_ndarray(), frame)
            return tone_map(signal) if tone_map else np.rint(255 * signal).astype(np.uint8)
        pixels, scaling = ("rgb48le", kernel) if tone_map else ("rgb24", kernel | EXACT)
        scaled = scaler.reformat(frame, *size, pixels, interpolation=scaling, threads=1).to_ndarray()
        return tone_map(scaled / np.float32(65535)) if tone_map else scaled


def _same_shape(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return abs(one[0] * other[1] / (one[1] * other[0]) - 1) <= SAME_SHAPE


def _cropped(frame: VideoFrame, crop: Crop) -> VideoFrame:
    """It shares the frame's pixels."""
    left, right, top, bottom = crop
    return filtered(frame, "crop", f"w=iw-{left + right}:h=ih-{top + bottom}:x={left}:y={top}:exact=1")
