"""Every shot of a video, from as few of its frames as will place each cut exactly."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reelmill.models.shots.transitions import Transition, between, transitions_in
from reelmill.tasks.decode.contract import is_image
from reelmill.tasks.decode.frames import PyAvVideo, Timed
from reelmill.tasks.decode.references import anchors
from reelmill.tasks.decode.timeline import Timeline
from reelmill.tasks.shots.glancing import Glancer, glances_of, rate_of

GLANCES_AT_ONCE = 1024
OVERLAP_S = 10  # more than the longest transition, with what is looked at around it
SURGE = 1.6
ANCHORS_BEFORE = 5
FIELD_SHARE = 0.6  # of a frame's time; a packet that is shown for less holds one field
CLOSE_FRAMES = 6  # on each side of a cut that fell among frames that were left out


def find_shots(
    path: str, duration_s: float, *, tick: Callable[[], None] = lambda: None, reader: type[PyAvVideo] = PyAvVideo
) -> list[dict[str, Any]]:
    """Rows of the `shots` table."""
    found: list[Transition] = []
    times = np.array([0, duration_s])
    if not is_image(path):
        video = reader(path, tick)
        starts = np.sort(video.timeline.times[video.timeline.times < duration_s])
        if video.first_frame.interlaced_frame and video.fps:
            starts = without_second_fields(starts, video.fps)
        times = np.concatenate([starts, [duration_s]])
        found = list(_transitions(video.skim(suspect_packets(video.timeline)), times))
        if unsure := {each for each in found if each.kind == "cut" and each.start < each.end}:
            found = sorted((set(found) - unsure).union(_looked_at_closely(video, times, sorted(unsure))))
    return [
        {"shot": shot, "start_frame": start, "end_frame": end, "start_s": max(times[start], 0), "end_s": times[end]}
        | {"transition": kind}
        for shot, (start, end, kind) in enumerate(between(found, len(times) - 1))
    ]


def without_second_fields(starts: np.ndarray, fps: float) -> np.ndarray:
    """Interlaced H.264 may give each field of a frame a packet of its own, half a frame after the other."""
    places = np.arange(len(starts))
    follows_a_field = np.diff(starts, prepend=-np.inf) * fps < FIELD_SHARE
    run_starts = np.maximum.accumulate(np.where(follows_a_field, 0, places))
    return np.asarray(starts[(places - run_starts) % 2 == 0])


def suspect_packets(timeline: Timeline) -> np.ndarray:
    """The anchors, and what leads up to a keyframe or a surge in size. A picture that is new takes many bytes."""
    is_anchor = anchors(timeline)
    sizes = timeline.sizes[is_anchor]
    before = sliding_window_view(np.pad(sizes, (ANCHORS_BEFORE, 0)), ANCHORS_BEFORE)[:-1]
    surges = timeline.keyframes[is_anchor] | (sizes > SURGE * np.median(before, axis=1))
    return np.asarray(is_anchor | surges[np.cumsum(is_anchor) - 1])


def _transitions(frames: Iterable[Timed], times: np.ndarray) -> Iterator[Transition]:
    """A stretch at a time, so that memory does not grow with the video's length."""
    rate = rate_of(times)
    overlap = OVERLAP_S * rate
    samples: dict[int, np.ndarray] = {}
    settled = -1.0  # transitions that start up to this frame have been given
    for batch in _read_ahead(itertools.batched(_sampled(frames, times), GLANCES_AT_ONCE)):
        samples.update(batch)
        if len(batch) == GLANCES_AT_ONCE or (samples and not batch):
            numbers = np.array(sorted(samples))
            until = numbers[-1] - overlap if batch else np.inf
            for each in transitions_in(glances_of([samples[number] for number in numbers.tolist()]), numbers, rate):
                if settled < each.start <= until:
                    settled = each.end
                    yield each
            settled = max(settled, until - overlap / 2)
            samples = {number: sample for number, sample in samples.items() if number > settled - overlap}


def _read_ahead[T](batches: Iterator[tuple[T, ...]]) -> Iterator[tuple[T, ...]]:
    """The next is decoded while one is judged. The last is empty."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, ())
        while batch := coming.result():
            coming = pool.submit(next, batches, ())
            yield batch
    yield ()


def _looked_at_closely(video: PyAvVideo, times: np.ndarray, unsure: Sequence[Transition]) -> Iterator[Transition]:
    windows = [(max(each.start - CLOSE_FRAMES, 0), min(each.end + CLOSE_FRAMES, len(times) - 1)) for each in unsure]
    samples = dict(_sampled(video.between([(times[first], times[end]) for first, end in windows]), times))
    for gap, window in zip(unsure, windows, strict=True):
        if numbers := [number for number in range(*window) if number in samples]:
            found = transitions_in(glances_of([samples[n] for n in numbers]), np.array(numbers), rate_of(times))
            yield from (each for each in found if each.start <= gap.end and each.end >= gap.start)


def _sampled(frames: Iterable[Timed], times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    glancer = Glancer()
    return ((int(times.searchsorted(time_s)), glancer.sample(frame)) for time_s, frame in frames if time_s < times[-1])
