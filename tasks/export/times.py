"""A time in a video, as an editor types it."""

import re

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.timecode import Timecode

TIMECODE = re.compile(r"\d\d?[:;]\d\d[:;]\d\d[:;]\d{2,3}")
CLOCK = re.compile(r"(\d+:){1,2}\d\d?(\.\d+)?")


def seconds_in(store: Store, video_id: str, given: float | str) -> float:
    """From the video's first frame."""
    text = str(given).strip()
    if CLOCK.fullmatch(text):
        return sum(float(part) * 60**power for power, part in enumerate(text.split(":")[::-1]))
    if TIMECODE.fullmatch(text):
        return _of_timecode(store, video_id, text)
    try:
        return float(text)
    except ValueError as error:
        raise InputError(f"{text!r} is not a time; give seconds, 0:01:30.5, or a timecode like 10:01:30:12") from error


def _of_timecode(store: Store, video_id: str, label: str) -> float:
    (video,) = store.find("videos", "video_id", [video_id]).to_pylist()
    if not video["fps"]:
        raise InputError(f"{video['path']}: the catalog has no frame rate for it; give the time in seconds")
    timecode = Timecode.of(video["timecode"], video["fps"])
    frame = timecode.frame_labelled(label)
    exists = list(map(int, re.split("[:;]", timecode.label(frame)))) == list(map(int, re.split("[:;]", label)))
    frame += timecode.frame_labelled("24:00:00:00") * (frame < timecode.first_frame)  # it may run past midnight
    end = timecode.frame_at(video["duration_s"])
    if not exists or frame > end:
        ends = " to ".join(map(timecode.label, (timecode.first_frame, end)))
        raise InputError(f"{video['path']}: no frame has the timecode {label}; give one from {ends}")
    return timecode.time_of(frame)
