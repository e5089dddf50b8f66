"""From frames to glances."""

from collections.abc import Sequence

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import Colorspace, VideoReformatter

from reelmill.models.shots.glances import HEIGHT, WIDTH

SAMPLES = 4  # each way, in a glance's pixel


class Glancer:
    def __init__(self) -> None:
        self._scaler = VideoReformatter()

    def sample(self, frame: VideoFrame) -> np.ndarray:
        """Picking some pixels takes a third of the time that averaging all of them would."""
        size = SAMPLES * WIDTH, SAMPLES * HEIGHT
        same = Colorspace.ITU709  # told that both sides have the same matrix, swscale refuses none
        return self._scaler.reformat(frame, *size, "yuv420p", same, same, "POINT", threads=1).to_ndarray()


def glances_of(samples: Sequence[np.ndarray]) -> np.ndarray:
    """(frames, 3, HEIGHT, WIDTH)."""
    planes = np.stack(samples).reshape(len(samples), -1)
    luma, chroma = np.split(planes, [SAMPLES**2 * HEIGHT * WIDTH], axis=1)
    return np.concatenate([_averaged(luma, SAMPLES), _averaged(chroma, SAMPLES // 2)], axis=1)


def rate_of(times: np.ndarray) -> float:
    frame_s = float(np.median(np.diff(times)))
    return 1 / max(frame_s, 1e-3)


def _averaged(planes: np.ndarray, side: int) -> np.ndarray:
    rows = planes.reshape(len(planes), -1, HEIGHT, side, side * WIDTH).sum(axis=3, dtype=np.uint16)
    return np.asarray(sum(rows[..., offset::side] for offset in range(side)) * np.float32(1 / side**2))
