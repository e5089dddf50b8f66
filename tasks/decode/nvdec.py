"""Handing a file's frames to a GPU's video decoder, for as long as that is quicker and gives the CPU's pixels."""

import functools
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from itertools import islice
from typing import cast

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame

CODECS = {"h264", "hevc", "vp9", "av1"}  # their standards fix every pixel
# What NVDEC holds for each format. Others it cannot decode, or PyAV cannot fetch.
LAYOUTS = {"yuv420p": "nv12", "yuvj420p": "nv12", "yuv420p10le": "p010le"}
TRIAL_FRAMES = 4
WORTH_FROM_S = 1.5  # of work left for the CPU; opening NVDEC takes up to a second on a busy GPU
MAY_FALL_BEHIND_S = 1

# The frames of these packets, which are in display order, from the CPU or that GPU.
Decode = Callable[[np.ndarray, int | None], Generator[VideoFrame]]


def open_codec(name: str, gpu: int) -> VideoCodecContext:
    """Its frames stay on the GPU, since most are only referred to."""
    _keep_context(gpu)
    return _codec(name, gpu)


def fetched(frame: VideoFrame, like: VideoFrame) -> VideoFrame:
    copy = frame.reformat(format=LAYOUTS[like.format.name])
    for fact in ("pts", "duration", "colorspace", "color_range", "color_primaries", "color_trc"):
        setattr(copy, fact, getattr(frame, fact))
    return copy


def fastest_frames(decode: Decode, wanted: np.ndarray, gpu: int) -> Generator[VideoFrame]:
    """As `decode(wanted, None)`. The CPU starts, and takes over again if the GPU fails or falls behind."""
    with closing(decode(wanted, None)) as frames:
        trial = list(islice(frames, 1))  # its time would count the opening of the file
        began = time.monotonic()
        trial += islice(frames, TRIAL_FRAMES - 1)
        cpu_frame_s = (time.monotonic() - began) / (TRIAL_FRAMES - 1)
        yield from trial
        is_worth_it = cpu_frame_s * (len(wanted) - TRIAL_FRAMES) >= WORTH_FROM_S
        is_as_planned = [frame.pts for frame in trial] == wanted[:TRIAL_FRAMES].tolist()
        if not (is_worth_it and is_as_planned and trial[-1].format.name in LAYOUTS):
            yield from frames
            return
    done = len(trial)
    with (
        suppress(Exception),  # none is the file's fault until the CPU has failed too
        closing(decode(wanted[done - 1 :], gpu)) as frames,
    ):
        for frame in _while_ahead(frames, trial[-1], cpu_frame_s):
            if frame.pts not in wanted[done : done + 1]:
                break
            done += 1
            yield frame
    if done < len(wanted):
        yield from decode(wanted[done:], None)


def _while_ahead(frames: Generator[VideoFrame], known: VideoFrame, cpu_frame_s: float) -> Generator[VideoFrame]:
    """The first of `frames` is `known` over again."""
    if not (first := next(frames, None)) or _looks(fetched(first, known)) != _looks(known):
        return
    behind_s = 0.0
    asked_at = time.monotonic()
    for frame in frames:
        if frame.is_corrupt or (frame.width, frame.height) != (known.width, known.height):
            return
        copy = fetched(frame, known)
        behind_s += time.monotonic() - asked_at - cpu_frame_s
        yield copy
        if behind_s > MAY_FALL_BEHIND_S:
            return
        asked_at = time.monotonic()


def _looks(frame: VideoFrame) -> tuple[object, ...]:
    """What decides how it is painted."""
    pixels = frame.reformat(format="yuv420p10le", threads=1).to_ndarray().tobytes()
    return frame.pts, frame.duration, frame.colorspace, frame.color_trc, pixels


@functools.cache
def _keep_context(gpu: int) -> VideoCodecContext:
    """CUDA's context takes seconds to make, and would go with each file's decoder."""
    return _codec("h264", gpu)


def _codec(name: str, gpu: int) -> VideoCodecContext:
    accel = HWAccel("cuda", gpu, allow_software_fallback=False, options={"primary_ctx": "1"}, is_hw_owned=True)
    return cast(VideoCodecContext, av.CodecContext.create(name, "r", hwaccel=accel))
