"""Videos whose frames show their own numbers, and whose sound is noise that is known to the sample."""

import os
from fractions import Fraction

import av
import numpy as np

from reelmill.tasks.decode.contract import VideoFacts
from reelmill.tasks.decode.frames import PyAvVideo
from reelmill.tasks.ingest.source_files import SourceFile

BITS = 8
SAMPLE_RATE = 48_000
NOISE = np.convolve(np.random.default_rng(0).normal(0, 0.05, 12 * SAMPLE_RATE), np.hanning(12), "same").astype("f4")


def write_numbered(path, frames, rate, *, codec="libx264", options=None, sound="aac", tags=None, first=0):
    """`frames` are the numbers of those that it has. The sound starts with frame 0, or with frame `first`."""
    rate = Fraction(rate)
    with av.open(str(path), "w") as container:
        container.metadata.update(tags or {})
        video = container.add_stream(codec, rate, options or {"g": "25", "sc_threshold": "0", "preset": "veryfast"})
        video.codec_context.width, video.codec_context.height = 16 * BITS, 32
        audio = container.add_stream(sound, SAMPLE_RATE, layout="mono") if sound else None
        heard = start = round(first / rate * SAMPLE_RATE)
        for number in frames:
            stripes = np.repeat(number >> np.arange(BITS) & 1, 16) * 160 + 40
            frame = av.VideoFrame.from_ndarray(np.tile(stripes.astype(np.uint8), (32, 1)), "gray")
            frame.pts = number - first
            container.mux(video.encode(frame))
            if audio:
                until = round((number + 1) / rate * SAMPLE_RATE)
                piece = av.AudioFrame.from_ndarray(NOISE[None, heard:until], "fltp", "mono")
                piece.sample_rate, piece.pts = SAMPLE_RATE, heard - start
                container.mux(audio.encode(piece))
                heard = until
        for stream in container.streams.video + container.streams.audio:
            container.mux(stream.encode(None))
    return path


def numbers_in(path):
    """Each frame's time and number."""
    with av.open(str(path)) as container:
        frames = [(frame.time, frame.to_ndarray(format="gray")[16, 8::16] > 120) for frame in container.decode(video=0)]
    return [(time_s, int(bits @ 2 ** np.arange(BITS))) for time_s, bits in frames]


def sound_of(path):
    """From the time of the first frame."""
    start_s = numbers_in(path)[0][0]
    with av.open(str(path)) as container:
        resampler = av.AudioResampler("fltp", "mono", SAMPLE_RATE)
        frames = [piece for frame in container.decode(audio=0) for piece in resampler.resample(frame)]
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    late = round((frames[0].time - start_s) * SAMPLE_RATE)
    return np.pad(samples, (max(late, 0), 0))[max(-late, 0) :]


def time_in_noise(samples):
    size = 2**20
    return np.fft.irfft(np.fft.rfft(NOISE, size) * np.fft.rfft(samples, size).conj()).argmax() / SAMPLE_RATE


def as_catalogued(path):
    video = PyAvVideo(str(path))
    timeline = video.timeline
    facts = VideoFacts(
        timeline.end_s, timeline.clips, 16 * BITS, 32, timeline.codec, False, timeline.timecode, video.fps
    )
    return SourceFile(str(path.parent), str(path), os.stat(path).st_size, os.stat(path).st_mtime_ns), facts
