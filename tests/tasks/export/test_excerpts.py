"""Video that is converted for a browser."""

import io
from itertools import pairwise

import av
import numpy as np
import pytest
from support.media import ffmpeg

from reelmill.tasks.decode.playback import playback
from reelmill.tasks.export.excerpt import excerpt, segment

TONE = "aevalsrc=0.5*sin(2*PI*440*t):s=44100"


def made(path, *options, rate="30000/1001", sound=TONE, seconds=3):
    inputs = ["-f", "lavfi", "-i", f"testsrc2=s=96x54:r={rate}", *(["-f", "lavfi", "-i", sound] if sound else [])]
    ffmpeg(*inputs, "-t", seconds, *options, path)
    return str(path)


def packets_of(data, kind):
    with av.open(io.BytesIO(data)) as container:
        return [(p.pts * p.time_base, p.duration * p.time_base) for p in container.demux(**{kind: 0}) if p.size]


@pytest.mark.parametrize(
    ("name", "options"), [("a.mov", "-c:a pcm_s16le"), ("a.avi", "-c:a pcm_s16le"), ("a.ts", "-c:a ac3 -ac 6")]
)
def test_segments_join_with_no_gap_and_no_click(tmp_path, name, options):
    path = made(tmp_path / name, *options.split())
    pieces = [segment(path, 3, (n, n + 1), tick=lambda: None) for n in range(3)]
    for kind in ("video", "audio"):
        packets = [packet for piece in pieces for packet in packets_of(piece, kind)]
        assert packets[0][0] == 0
        assert all(start + length == following for (start, length), (following, _) in pairwise(packets))
        assert float(sum(packets[-1])) == pytest.approx(3, abs=0.04)
        assert kind == "audio" or len(packets) == 90

    joined = pieces[0] + b"".join(piece[piece.index(b"moof") - 4 :] for piece in pieces[1:])
    with av.open(io.BytesIO(joined)) as container:
        codec = container.streams.audio[0].codec_context
        assert (codec.sample_rate, codec.channels) == (48_000, 2)
        heard = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])[4800:-4800]
    # A pure tone is given by its last two samples, so a gap or a fade leaves a residue.
    residue = heard[2:] - 2 * np.cos(2 * np.pi * 440 / 48_000) * heard[1:-1] + heard[:-2]
    peaks = np.abs(heard[: len(heard) // 240 * 240]).reshape(-1, 240).max(axis=1)
    assert peaks.min() > 0.85 * peaks.max() > 0.1
    assert np.abs(residue).max() < 0.03 * peaks.max()


@pytest.mark.parametrize("convert", [excerpt, segment])
def test_sound_keeps_time_with_the_picture(tmp_path, convert):
    path = made(tmp_path / "a.mkv", "-c:a", "flac", rate=50, sound="aevalsrc=0.5*sin(2*PI*440*t)*gte(t\\,1.5)")
    with av.open(io.BytesIO(convert(path, 3, (1, 2), tick=lambda: None))) as container:
        frames = list(container.decode(video=0, audio=0))
    pictures = [frame for frame in frames if isinstance(frame, av.VideoFrame)]
    loud = next(frame for frame in frames if isinstance(frame, av.AudioFrame) and frame.to_ndarray().max() > 0.1)
    onset_s = loud.time + (loud.to_ndarray()[0] > 0.1).argmax() / 48_000
    assert (len(pictures), onset_s - pictures[0].time) == (25, pytest.approx(0.5, abs=0.003))


@pytest.mark.parametrize(
    ("options", "sound", "plays"),
    [
        ("-c:a aac", TONE, True),
        ("", None, True),
        ("-c:a pcm_s16le", TONE, False),
        ("-c:a aac -pix_fmt yuv422p10le", TONE, False),
        ("-c:a aac -c:v prores", TONE, False),
    ],
)
def test_an_original_is_for_browsers_only_if_its_picture_and_its_sound_are(tmp_path, options, sound, plays):
    found = playback(made(tmp_path / "a.mov", *options.split(), sound=sound, seconds=0.2))
    assert (found.is_for_browsers, found.has_sound) == (plays, bool(sound))
