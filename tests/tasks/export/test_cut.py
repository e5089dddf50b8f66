import json
from fractions import Fraction

import av
import numpy as np
import pytest
from support.made_catalog import add_videos
from support.media import DATA, needs_data
from support.numbered import SAMPLE_RATE, as_catalogued, numbers_in, sound_of, time_in_noise, write_numbered
from typer.testing import CliRunner

import reelmill
from reelmill.cli import app
from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.store import open_store
from reelmill.tasks.decode.frames import PyAvVideo
from reelmill.tasks.export.cut import FORMATS, cut, write_cut

NTSC = Fraction(30000, 1001)
OPEN_GOP = {"x264-params": "open-gop=1:keyint=24:bframes=3:b-adapt=0:scenecut=0"}
HEALING = {"x264-params": "intra-refresh=1:keyint=25:bframes=0:scenecut=0"}


def cut_of(source, span, out):
    timeline = PyAvVideo(str(source)).timeline
    return write_cut(str(source), timeline.end_s, timeline.timecode, span, FORMATS[out.suffix], str(out))


def assert_holds(out, numbers, rate, *, within_s=0.001):
    times_s, found = zip(*numbers_in(out), strict=True)
    assert list(found) == list(numbers)
    assert np.subtract(times_s, times_s[0]) == pytest.approx((np.array(numbers) - numbers[0]) / float(rate), abs=1e-3)
    sound = sound_of(out)
    assert time_in_noise(sound) == pytest.approx(float(numbers[0] / rate), abs=within_s)
    assert -1e-3 < len(sound) / SAMPLE_RATE - (numbers[-1] + 1 - numbers[0]) / rate < 0.025  # AAC pads its last packet


@pytest.mark.parametrize(
    ("source", "rate", "settings", "frames", "suffix", "copied"),
    [
        ("a.mp4", NTSC, {}, range(87, 113), ".mp4", False),
        ("a.mp4", NTSC, {}, range(75, 125), ".mp4", True),
        ("a.mp4", 25, {}, range(100, 150), ".mkv", True),
        ("a.mp4", 25, {}, range(1), ".mov", True),
        ("a.mp4", 25, {}, range(75, 100), ".webm", False),
        ("a.mkv", Fraction(24000, 1001), {"sound": "flac"}, range(75, 100), ".mov", True),
        ("a.mkv", NTSC, {"sound": "libopus"}, range(3, 31), ".mkv", False),
        ("a.mp4", 25, {"options": OPEN_GOP}, range(72, 96), ".mp4", False),
        ("a.mp4", 25, {"options": HEALING}, range(75, 100), ".mp4", False),
        ("a.mov", 25, {"options": {"g": "1"}, "sound": "pcm_s16le"}, range(83, 91), ".mov", True),
        ("a.ts", 25, {"sound": "mp2"}, range(75, 100), ".mp4", True),
        ("a.avi", 25, {"codec": "mpeg4", "options": {"g": "12"}, "sound": "pcm_s16le"}, range(83, 99), ".mov", False),
        ("a.mpg", 25, {"codec": "mpeg2video", "options": {"bf": "2"}, "sound": "mp2"}, range(83, 99), ".mov", False),
    ],
)
def test_a_cut_holds_exactly_its_frames_and_their_sound(tmp_path, source, rate, settings, frames, suffix, copied):
    source = write_numbered(tmp_path / source, range(150), rate, **settings)
    span = round(float(frames[0] / rate), 3), round(float(frames.stop / rate), 3)
    made = cut_of(source, span, out := tmp_path / f"cut{suffix}")
    assert (made["frames"], made["copied"]) == (len(frames), copied)
    assert_holds(out, frames, Fraction(rate), within_s=0.0015)
    with av.open(str(out)) as container:
        assert float(container.streams.video[0].average_rate) == pytest.approx(float(rate), rel=1e-5)


def test_the_sound_follows_the_picture_past_a_join_of_recordings(tmp_path):
    parts = [write_numbered(tmp_path / f"{n}.ts", range(n, n + 75), 25, sound="mp2", first=n) for n in (0, 75)]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    cut_of(joined, (4, 5), tmp_path / "cut.mov")
    assert_holds(tmp_path / "cut.mov", range(100, 125), Fraction(25))


def test_a_frame_that_is_held_on_screen_starts_and_ends_with_the_span(tmp_path):
    source = write_numbered(tmp_path / "slides.mp4", [*range(25), 75, 76, *range(125, 150)], 25)
    made = cut_of(source, (2, 4), out := tmp_path / "cut.mov")
    assert [(round(time_s, 2), number) for time_s, number in numbers_in(out)] == [(0, 24), (1, 75), (1.04, 76)]
    assert (made["start_s"], made["end_s"], time_in_noise(sound_of(out))) == (2, 4, 2)
    with av.open(str(out)) as container:
        assert container.streams.video[0].duration * container.streams.video[0].time_base == 2


@pytest.mark.parametrize(
    ("layout", "suffix", "tracks"), [("5.1(side)", ".mp4", [6, 6]), ("16 channels", ".mov", [1] * 32)]
)
def test_every_track_and_channel_is_kept(tmp_path, layout, suffix, tracks):
    with av.open(str(source := tmp_path / "many.mov"), "w") as container:
        video = container.add_stream("libx264", 25, width=32, height=32)
        channels = av.AudioLayout(layout).nb_channels
        for stream in [container.add_stream("pcm_s16le", 8000, layout=layout) for _ in "ab"]:
            frame = av.AudioFrame.from_ndarray(
                np.tile(np.arange(channels, dtype="i2") * 1000, (1, 8000)), "s16", layout
            )
            frame.sample_rate, frame.pts, frame.time_base = 8000, 0, Fraction(1, 8000)
            container.mux([*stream.encode(frame), *stream.encode(None)])
        container.mux(
            [packet for _ in range(25) for packet in video.encode(av.VideoFrame(32, 32))] + video.encode(None)
        )
    cut_of(source, (0.2, 0.8), out := tmp_path / f"cut{suffix}")
    with av.open(str(out)) as container:
        assert [track.codec_context.channels for track in container.streams.audio] == tracks
        if suffix == ".mov":
            assert next(container.decode(audio=13)).to_ndarray()[0, 0] >> 16 == 13_000


@needs_data
@pytest.mark.parametrize(
    "name", ["anamorphic.mp4", "hevc_10bit_dolbyvision.mov", "interlaced_avchd.mts", "rotated_iphone.mov"]
)
def test_a_cut_that_is_encoded_keeps_size_shape_rotation_depth_colours_and_fields(tmp_path, name):
    def look(path, number):
        with av.open(str(path)) as container:
            frame = next(f for place, f in enumerate(container.decode(video=0)) if place == number)
            aspect = container.streams.video[0].sample_aspect_ratio or 1
            facts = (
                frame.width,
                frame.height,
                frame.format.name,
                frame.rotation,
                frame.color_trc,
                frame.interlaced_frame,
            )
            return (*facts, float(aspect)), frame.to_ndarray(format="rgb24", width=64, height=36).astype(int)

    source = DATA / "formats" / name
    assert not cut_of(source, (0.03, 0.09), tmp_path / "cut.mp4")["copied"]
    (facts, picture), (expected, original) = look(tmp_path / "cut.mp4", 0), look(source, 1)
    assert facts == expected
    assert np.abs(picture - original).mean() < 1.5


@pytest.fixture
def taped(tmp_path, folder, tiny):
    source = write_numbered(tmp_path / "tape.mov", range(150), NTSC, tags={"timecode": "00:00:58;00"})
    add_videos(folder, tiny, {"tape": np.ones((3, 32))}, real={"tape": as_catalogued(source)})
    return source


def test_the_command_takes_timecodes_and_the_cut_carries_its_own(taped, folder, tmp_path):
    out = tmp_path / "cut.mov"
    arguments = ["cut", "tape.mov", "--start", "00:01:00;02", "--end", "0:03", "--out", str(out), "--json"]
    made = json.loads(CliRunner().invoke(app, [*arguments, "--catalog", str(folder)], catch_exceptions=False).stdout)
    assert_holds(out, range(60, 90), NTSC)
    assert made["timecode"] == PyAvVideo(str(out)).timeline.timecode == "00:01:00;02"
    assert cut(open_store(folder), "tape", (2, 3), out, apart=Limits()) == made
    assert reelmill.Catalog(folder).cut("tape", start=4, end=99, out=out)["end_s"] == 5.005


@pytest.mark.parametrize(
    ("start", "end", "name", "problem"),
    [
        (2, 1, "cut.mp4", "no span"),
        (-1, 1, "cut.mp4", "no span"),
        ("nan", 1, "cut.mp4", "no span"),
        (6, 7, "cut.mp4", "it ends at 5.005 s"),
        ("soon", 1, "cut.mp4", "not a time"),
        ("00:01:00;00", 4, "cut.mp4", "no frame has the timecode"),
        ("00:00:01;00", 4, "cut.mp4", "from 00:00:58;00 to 00:01:03;02"),
        (0, 1, "cut.gif", "end the name with .mp4"),
        (0, 1, "absent/cut.mp4", "folder does not exist"),
        (0, 1, "tape.mov", "would be overwritten"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_file(taped, folder, tmp_path, start, end, name, problem):
    before = {file: file.stat().st_size for file in tmp_path.iterdir()}
    with pytest.raises(reelmill.InputError, match=problem):
        reelmill.Catalog(folder).cut(taped, start=start, end=end, out=tmp_path / name)
    assert {file: file.stat().st_size for file in tmp_path.iterdir()} == before
