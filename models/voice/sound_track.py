"""One of a video's sound tracks, as a step gets it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class SoundTrack:
    name: str  # as FFmpeg names it: a:0
    language: str | None  # by its tag, which may be wrong
    samples: np.ndarray  # (samples, channels) int16 at 16 kHz
