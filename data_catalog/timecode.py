"""SMPTE timecode: the labels by which an editing program knows a source's frames.

A label counts whole frames a second, so at 29.97 it falls behind the clock. Drop-frame catches up by leaving out two
labels (four at 59.94) as each minute starts, except every tenth.
"""

import functools
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

NTSC = Fraction(1000, 1001)
SMPTE_RATES = sorted(
    [Fraction(25), Fraction(50), *(n * kind for n in (24, 30, 48, 60) for kind in (NTSC, Fraction(1)))]
)
SAME_RATE = 1e-4  # 29.97 is 30000/1001, and a thousandth from 30
NEAR_RATE = 0.02  # a phone's mean rate is this close to the one that it was set to
SAME_TIME_S = 0.0015  # Matroska rounds each frame's time to a millisecond
LABEL = re.compile(r"\s*(\d{1,2})[:;](\d\d)[:;](\d\d)([:;.,])(\d{1,3})\s*")


@dataclass(frozen=True)
class Timecode:
    """How a video's frames are labelled. They are numbered from midnight."""

    rate: Fraction
    drop_frame: bool = False
    first_frame: int = 0

    @staticmethod
    @functools.lru_cache(4096)
    def of(tag: str | None, fps: float) -> "Timecode":
        """From a row of `videos`. Without a tag, the first frame is 00:00:00:00, as in an editing program."""
        plain = Timecode(counting_rate(fps))
        if not (found := LABEL.fullmatch(tag or "")):
            return plain
        timecode = replace(plain, drop_frame=found[4] != ":" and plain.base % 30 == 0)
        return replace(timecode, first_frame=timecode.frame_labelled(found[0]))

    @functools.cached_property
    def base(self) -> int:
        return round(self.rate)

    @functools.cached_property
    def numbers(self) -> tuple[float, int, int, int]:
        """Its rate, its first frame, its labels in a second, and those that it drops in a minute."""
        return float(self.rate), self.first_frame, self.base, self.base // 15 * self.drop_frame

    def frame_at(self, time_s: float) -> int:
        """The first frame that starts at this time of the video, or after it."""
        return int(_frames_at(time_s, *self.numbers[:2]))

    def time_of(self, frame: int) -> float:
        return float((frame - self.first_frame) / self.rate)

    def label(self, frame: int) -> str:
        return _labels(*(np.array([value]) for value in (frame, *self.numbers[2:])))[0]

    def frame_labelled(self, label: str) -> int:
        hours, minutes, seconds, frames = map(int, re.findall(r"\d+", label))
        minutes += 60 * hours
        return (60 * minutes + seconds) * self.base + frames - self.numbers[3] * (minutes - minutes // 10)

    def at_rate(self, rate: Fraction) -> "Timecode":
        """The same labels, as near as another number of frames a second can give them."""
        other = Timecode(rate, self.drop_frame and rate in (30 * NTSC, 60 * NTSC))
        return replace(other, first_frame=other.nearest_to(self, self.first_frame))

    def nearest_to(self, other: "Timecode", frame: int) -> int:
        """The frame whose label has the same second as that frame's of the other, and the same share of it."""
        label = other.label(frame)
        return self.frame_labelled(f"{label[:9]}{int(label[9:]) * self.base // other.base}")


def exact_rate(fps: float) -> Fraction:
    """The fraction that a stored `fps` stands for."""
    whole = max(1, round(fps))
    usual = (rate for rate in (Fraction(whole), whole * NTSC) if abs(rate / fps - 1) < SAME_RATE)
    return next(usual, Fraction(fps).limit_denominator(1000) or Fraction(1, 1000))


def counting_rate(fps: float) -> Fraction:
    """Labels need a whole number of frames a second, or 1000/1001 of one. So 12.5 is counted as 25."""
    rate = exact_rate(fps)
    if rate in (round(rate), round(rate) * NTSC):
        return rate
    nearest = min(SMPTE_RATES, key=lambda usual: abs(usual - rate))
    return nearest if abs(nearest / rate - 1) < NEAR_RATE else Fraction(max(1, rate.limit_denominator(2).numerator))


def smpte_rate(rate: Fraction) -> Fraction:
    """For formats that know no other. Where it can be, a multiple of the rate, or a whole part of it."""
    fitting = (usual for usual in SMPTE_RATES if 1 in ((usual / rate).denominator, (rate / usual).denominator))
    return min(fitting, key=lambda usual: abs(usual - rate), default=Fraction(30))


def timecodes_at(videos: pa.Table, times_s: np.ndarray) -> list[str | None]:
    """Of a time in each row of `videos`. None where there is no rate, as for a picture or imported features."""
    if not len(videos):
        return []
    tags = videos["timecode"].to_numpy().tolist()
    rates = videos["fps"].fill_null(0).to_numpy().tolist()
    places: dict[tuple[str | None, float], int] = {}
    which = [places.setdefault(video, len(places)) for video in zip(tags, rates, strict=True)]
    numbers = np.array([Timecode.of(tag, fps or 1).numbers for tag, fps in places])[which]
    counts = numbers[:, 1:].astype(np.int64)
    labels = _labels(_frames_at(times_s, numbers[:, 0], counts[:, 0]), counts[:, 1], counts[:, 2])
    return [label if fps else None for label, fps in zip(labels, rates, strict=True)]


def _frames_at(times_s: Any, rates: Any, first_frames: Any) -> Any:
    slack = np.minimum(SAME_TIME_S * rates, 0.5)
    return first_frames + np.ceil(times_s * rates - slack).astype(np.int64)


def _labels(frames: np.ndarray, bases: np.ndarray, dropped: np.ndarray) -> list[str]:
    """Built as characters in an array, since formatting a thousand would take a third as long as the search."""
    tens, within = np.divmod(frames, 600 * bases - 9 * dropped)
    short_minutes = np.maximum(within - dropped, 0) // (60 * bases - dropped)
    seconds, part = np.divmod(frames + dropped * (9 * tens + short_minutes), bases)
    codes = np.zeros((len(frames), 12), np.uint32)
    for place, value in ((0, seconds // 3600 % 24), (3, seconds // 60 % 60), (6, seconds % 60)):
        codes[:, place : place + 3] = np.c_[value // 10, value % 10, np.full(len(value), 10)] + ord("0")  # 10 is `:`
    codes[dropped > 0, 8] = ord(";")
    digits = np.c_[part // 100, part // 10 % 10, part % 10] + ord("0")
    codes[:, 9:] = np.where(bases[:, None] > 100, digits, np.c_[digits[:, 1:], np.zeros_like(part)])
    return list(codes.view("U12").ravel().tolist())
