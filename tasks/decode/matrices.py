"""The colour matrices of ITU-T H.273 that swscale refuses. Signals are (..., 3) float32."""

from collections.abc import Callable

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorRange, ColorTrc

from reelmill.tasks.decode import hdr

Curve = Callable[[np.ndarray], np.ndarray]

SCALER_KNOWS = {0, 1, 2, 4, 5, 6, 7, 9}
YCGCO, BT2020_CL, YDZDX, DERIVED_NCL, DERIVED_CL, ICTCP, IPT_C2, YCGCO_RE, YCGCO_RO = 8, *range(10, 18)

# The weights of red and blue in luminance, by colour primaries.
BT709 = (0.2126, 0.0722)
BT2020 = (0.2627, 0.0593)
WEIGHTS = {
    4: (0.299, 0.114),
    5: (0.222, 0.0713),
    6: (0.2124, 0.0866),
    7: (0.2124, 0.0866),
    8: (0.2536, 0.0681),
    9: BT2020,
    11: (0.2095, 0.0689),
    12: (0.229, 0.0793),
    22: (0.2318, 0.096),
}
# Each is given as the standard gives it, from R'G'B' or from light, and is inverted here.
RGB_TO_YCGCO = np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) / 4
RGB_TO_YDZDX = np.array([[0, 2, 0], [0, -1, 0.986566], [1, -0.991902, 0]]) / 2
RGB_TO_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
LMS_TO_ICTCP = np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096
LMS_TO_HLG_ICTCP = np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096
RGB_TO_IPT_LMS = np.array([[1747, 2169, 180], [673, 3029, 394], [50, 207, 3839]]) / 4096
LMS_TO_IPT = np.array([[1638, 1638, 820], [18248, -19870, 1622], [3300, 1463, -4763]]) / 4096


def is_refused(frame: VideoFrame) -> bool:
    return frame.colorspace not in SCALER_KNOWS


def to_rgb(codes: np.ndarray, frame: VideoFrame) -> np.ndarray:
    """R'G'B' from 0 to 1, from the frame's three planes as 16-bit codes."""
    matrix = frame.colorspace
    is_full = frame.color_range == ColorRange.JPEG
    codes = codes - np.array([0, 32768, 32768], np.float32)
    if matrix in (YCGCO, YCGCO_RE, YCGCO_RO):  # the range applies to R'G'B' here, and the reversible forms add bits
        gain = {YCGCO: (1, 1, 1), YCGCO_RE: (4, 2, 2), YCGCO_RO: (2, 1, 1)}[matrix]
        levels = _undo(RGB_TO_YCGCO, codes * np.array(gain, np.float32)) / 256
        return np.clip(levels / 255 if is_full else (levels - 16) / 219, 0, 1)
    black, spans = (0, (255, 255, 255)) if is_full else (16, (219, 224, 224))
    signal = (codes / 256 - np.array([black, 0, 0], np.float32)) / np.array(spans, np.float32)
    return np.clip(_from_signal(signal, frame), 0, 1)


def _from_signal(signal: np.ndarray, frame: VideoFrame) -> np.ndarray:
    matrix = frame.colorspace
    to_light, from_light = CURVES.get(frame.color_trc, (_bt709_to_light, _light_to_bt709))
    if matrix == YDZDX:
        return _undo(RGB_TO_YDZDX, signal)
    if matrix in (ICTCP, IPT_C2):
        to_ictcp = LMS_TO_HLG_ICTCP if frame.color_trc == ColorTrc.ARIB_STD_B67 else LMS_TO_ICTCP
        to_lms, from_lms = (RGB_TO_LMS, to_ictcp) if matrix == ICTCP else (RGB_TO_IPT_LMS, LMS_TO_IPT)
        cones = to_light(np.clip(_undo(from_lms, signal), 0, 1))
        return from_light(np.clip(_undo(to_lms, cones), 0, 1))
    red, blue = BT2020 if matrix == BT2020_CL else WEIGHTS.get(frame.color_primaries, BT709)
    if matrix in (BT2020_CL, DERIVED_CL):
        return _from_constant_luminance(signal, red, blue, to_light, from_light)
    luma = np.array([red, 1 - red - blue, blue])  # a reserved code is read in this way too
    return _undo(np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]), signal)


def _from_constant_luminance(
    signal: np.ndarray, red: float, blue: float, to_light: Curve, from_light: Curve
) -> np.ndarray:
    weights = np.array([blue, red], np.float32)
    luma = np.clip(signal[..., :1], 0, 1)
    chroma = signal[..., 1:]
    spans = np.where(chroma <= 0, from_light(1 - weights), 1 - from_light(weights))
    blue_red = np.clip(luma + 2 * chroma * spans, 0, 1)
    green = (to_light(luma)[..., 0] - to_light(blue_red) @ weights) / (1 - red - blue)
    return np.stack([blue_red[..., 1], from_light(np.clip(green, 0, 1)), blue_red[..., 0]], axis=-1)


def _undo(matrix: np.ndarray, signal: np.ndarray) -> np.ndarray:
    return signal @ np.linalg.inv(matrix).T.astype(np.float32)


def _bt709_to_light(signal: np.ndarray) -> np.ndarray:
    return np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45))


def _light_to_bt709(light: np.ndarray) -> np.ndarray:
    return np.where(light < 0.018, 4.5 * light, 1.099 * light**0.45 - 0.099)


CURVES: dict[int, tuple[Curve, Curve]] = {
    ColorTrc.SMPTE2084: (hdr.pq_to_light, hdr.light_to_pq),
    ColorTrc.ARIB_STD_B67: (hdr.hlg_to_light, hdr.light_to_hlg),
}
