"""What passes between a decoder and its caller, and the limits on what is decoded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from reelmill.models.encoders.contract import View
from reelmill.tasks.decode.stillness import Novelty

DECODER_VERSION = 2  # raise it when some files come out differently, so that catalogs look for those
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif", ".hif")

Span = tuple[float, float]  # in seconds

MAX_PIXELS = 16384 * 8640  # twice 8K, each way
MAX_FRAMES = 25_000_000  # 48 hours at 144 frames a second
MAX_BYTES = 4 * 1024**4


def is_image(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES)


class UnusableError(Exception):
    """The file itself is at fault. `reason` goes to the `rejects` table."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message


class OfflineError(OSError):
    """The store is at fault, and the file may be sound."""


@dataclass(frozen=True)
class Request:
    path: str
    views: tuple[View, ...]
    decoder: str = "pyav"
    first_clip: int = 0
    exact: bool = False  # even a picture that differs only by noise is encoded
    gpu: int | None = None  # whose video decoder may help


@dataclass(frozen=True)
class DecoderCall:
    """Other work for a decoder process. The function also takes `tick`, to call as a sign of life."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class CoresWanted:
    """A decoder asks how many cores its file may use now, and waits for the number."""


@dataclass(frozen=True)
class Keyframe:
    """A keyframe, and what shot marking and thumbnails need to know of it."""

    jpeg: bytes
    palette: bytes
    contrast: float
    measures: tuple[float, ...]


@dataclass(frozen=True)
class Clip:
    index: int
    expected_clips: int  # in the whole video
    time_s: float  # of the frame; before the clip's start if that frame is still on screen
    look: Keyframe
    inputs: dict[View, np.ndarray]  # (pictures, side, side, 3) uint8; empty if it was seen before
    novelty: Novelty = Novelty.NEW


@dataclass(frozen=True)
class VideoFacts:
    duration_s: float
    clips: int
    width: int
    height: int
    codec: str
    truncated: bool
    timecode: str | None
    fps: float | None = None
    captured_at: int | None = None  # nanoseconds since the epoch
    track: int = 0  # which of the file's video tracks was read
    tracks: int = 1  # how many of them hold footage
    text_tracks: int = 0  # of subtitles
