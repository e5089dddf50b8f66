"""A video's sound, as raw mono samples on the video's own clock."""

from collections.abc import Callable
from contextlib import suppress
from typing import cast

import av
import numpy as np

from reelmill.models.whisper.window import SILENT_PEAK
from reelmill.tasks.decode.container import open_video, packets
from reelmill.tasks.decode.contract import is_image
from reelmill.tasks.decode.timeline import JUMP_FORWARD_S

GAP_S = 0.2


def write_sound(
    path: str, duration_s: float, target: str, rate: int, *, tick: Callable[[], None] = lambda: None
) -> int:
    """Of the main track, or else of the first that is not silent, as cameras leave some of theirs.

    Returns how many 16-bit samples there are: none if the file has no sound.
    """
    if is_image(path):
        return 0
    with open_video(path) as (container, _):
        tracks = filter(None, [container.streams.best("audio"), *container.streams.audio])
        numbers = dict.fromkeys(track.index for track in tracks if track.codec_context is not None)
    for number in numbers:
        samples = _write_track(path, number, duration_s, target, rate, tick)
        if samples and np.memmap(target, np.int16, "r").max() > SILENT_PEAK:
            return samples
    return 0


def _write_track(path: str, number: int, duration_s: float, target: str, rate: int, tick: Callable[[], None]) -> int:
    with open_video(path) as (container, video), open(target, "wb") as out:
        sound = cast(av.AudioStream, container.streams[number])
        may_jump = container.format.flags & av.format.Flags.ts_discont.value
        zero_s = float((video.start_time or 0) * (video.time_base or 0))
        resampler = av.AudioResampler()
        form = None
        for packet in packets(container, sound):
            tick()
            with suppress(av.FFmpegError):  # a damaged packet is a gap
                for frame in sound.codec_context.decode(packet):
                    if form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
                        resampler = av.AudioResampler("s16", "mono", rate)
                    stamp_s = None if frame.pts is None else float(frame.pts * (sound.time_base or 0))
                    late_s = 0 if stamp_s is None else stamp_s - zero_s - out.tell() / 2 / rate
                    if may_jump and abs(late_s) > JUMP_FORWARD_S / 10 and out.tell():  # recordings were joined here
                        zero_s += late_s
                    elif late_s > GAP_S:
                        out.seek(2 * int(min(late_s, duration_s) * rate), 1)
                    elif late_s < -GAP_S:
                        continue
                    if out.tell() > 2 * rate * duration_s:
                        break
                    for resampled in resampler.resample(frame):
                        out.write(resampled.to_ndarray().tobytes())
        return out.truncate(min(out.tell(), 2 * int(rate * duration_s))) // 2
