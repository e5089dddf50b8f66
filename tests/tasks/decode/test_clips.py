import csv
import io
import json
import math
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support.media import DATA, SHARED, aged, colour, ffmpeg, main_colour, needs_data, needs_ffmpeg, pixels, write_video
from support.spreading import assert_same_as_one_decoder, spread_eagerly
from support.tables import read

from reelmill.models.encoders.contract import View
from reelmill.tasks.decode import container, timeline
from reelmill.tasks.decode.clips import read_clips
from reelmill.tasks.decode.contract import Request, UnusableError
from reelmill.tasks.decode.frames import PyAvVideo

MOVING = ["-f", "lavfi", "-i", "testsrc2=size=320x180:rate=25:duration=9"]


def decoded(path, **options):
    *clips, facts = read_clips(Request(str(path), (View(32),), **options))
    return clips, facts


def as_jpeg(frame):
    Image.fromarray(frame).save(data := io.BytesIO(), "JPEG", quality=75)
    return data.getvalue()


def assert_agrees_with_ffmpeg(path, clips, tolerance=6):
    """Each keyframe is close to the frame that ffmpeg shows at its time, and no other frame is much closer."""
    height, width, _ = pixels(clips[0].look.jpeg).shape
    scale = f"setpts=PTS-STARTPTS,scale={width}:{height}:flags=bilinear+accurate_rnd+full_chroma_int,showinfo"
    command = [
        "ffmpeg",
        "-i",
        path,
        "-vf",
        scale,
        "-fps_mode",
        "passthrough",
        "-pix_fmt",
        "rgb24",
        "-an",
        "-f",
        "rawvideo",
        "-",
    ]
    done = subprocess.run(command, capture_output=True, check=True)
    frames = np.frombuffer(done.stdout, np.uint8).reshape(-1, height, width, 3)
    times = np.array([float(part.split()[0]) for part in done.stderr.decode(errors="replace").split("pts_time:")[1:]])
    frames = [pixels(as_jpeg(frame)) for frame in frames]
    for clip in clips:
        ours = pixels(clip.look.jpeg)
        errors = np.array([np.abs(frame - ours).mean() for frame in frames])
        at_its_time = errors[np.abs(times - clip.time_s).argmin()]
        assert at_its_time < min(tolerance, errors.min() + 0.5), f"clip {clip.index}"


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    made = tmp_path_factory.mktemp("awkward")
    subprocess.run([sys.executable, SHARED / "tools" / "make_awkward_videos.py", made], check=True)
    for path in made.iterdir():
        aged(path)
    return made


@needs_data
@needs_ffmpeg
def test_awkward_files_come_out_the_same_on_several_cores(awkward, monkeypatch):
    lanes = spread_eagerly(monkeypatch)
    spread = 0
    for path in awkward.iterdir():
        lanes.clear()
        assert_same_as_one_decoder(path)
        spread += len(lanes) > 1
    assert spread >= 20


@needs_data
@needs_ffmpeg
def test_every_awkward_file_is_catalogued_as_expected(awkward, catalog, folder, tiny):
    catalog.run(awkward, recipe=tiny)

    videos = read(folder, "files").merge(read(folder, "videos").drop(columns="path"), on="video_id").set_index("path")
    keyframes = read(folder, "keyframes")
    rejects = read(folder, "rejects").set_index("path")
    expected = json.loads((awkward / "expected.json").read_text())
    assert len(videos) + len(rejects) == len(expected)
    for name, truth in expected.items():
        path = str(awkward / name)
        if "rejected" in truth:
            assert rejects.reason[path] == truth["rejected"], name
            continue
        video = videos.loc[path]
        pictures = [pixels(jpeg) for jpeg in keyframes[keyframes.video_id == video.video_id].jpeg]
        assert video.truncated == ("min_clips" in truth), name
        assert len(pictures) == video.clips, name
        assert video.clips >= truth["min_clips"] if video.truncated else video.clips == truth["clips"], name
        assert video.width / video.height == pytest.approx(truth["aspect"], abs=0.02), name
        for picture, wanted in zip(pictures, truth["colours"], strict=False):
            assert np.abs(main_colour(picture) - wanted).max() <= truth.get("tolerance", 10), name
            assert picture[4, 4].min() > 230, f"{name} is not upright"
            assert picture.shape[1] / picture.shape[0] == pytest.approx(truth["aspect"], abs=0.03), name


@needs_data
@needs_ffmpeg
def test_real_files_agree_with_ffmpeg():
    with open(DATA / "formats" / "probe.csv") as probes:
        for probe in csv.DictReader(probes):
            path = DATA / "formats" / probe["file"]
            if not probe["codec"]:
                with pytest.raises(UnusableError):
                    decoded(path)
                continue
            clips, facts = decoded(path)
            assert (facts.codec, facts.truncated) == (probe["codec"], False)
            assert len(clips) == math.ceil(facts.duration_s / 2)
            assert_agrees_with_ffmpeg(
                path, clips, tolerance=40 if "dolby" in probe["file"] else 7
            )  # ffmpeg maps no tones


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("long_gop.mp4", "-c:v libx264"),
        ("open_gop.mkv", "-c:v libx264 -x264-params open-gop=1:keyint=60:bframes=3:b-adapt=0"),
        ("hevc.mp4", "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=70"),
        ("mpeg2.ts", "-c:v mpeg2video -q:v 3 -bf 2 -g 60"),
        ("mjpeg.avi", "-c:v mjpeg -q:v 3"),
        ("raw.h264", "-c:v libx264 -bf 0"),
    ],
)
def test_moving_pictures_come_from_the_time_they_claim(tmp_path, name, options):
    ffmpeg(*MOVING, *options.split(), tmp_path / name)
    clips, facts = decoded(tmp_path / name)
    assert facts.duration_s == pytest.approx(9)
    assert [int(clip.time_s // 2) for clip in clips] == [0, 1, 2, 3, 4]
    assert_agrees_with_ffmpeg(tmp_path / name, clips)


@needs_ffmpeg
@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("-s 1920x1080 -c:v mpeg2video -pix_fmt yuv422p -b:v 50M -g 12 -bf 2 -flags +ildct+ilme -f mxf", (1920, 1080)),
        (
            "-threads 2 -s 720x608 -aspect 4:3 -c:v mpeg2video -pix_fmt yuv422p -g 0 -flags +ildct+low_delay "
            "-intra_vlc 1 -dc 10 -b:v 30M -minrate 30M -maxrate 30M -bufsize 1200000 -rc_init_occupancy 1200000 "
            "-f mxf_d10",
            None,
        ),
        ("-vf scale=1280:720:out_color_matrix=bt709 -c:v dnxhd -pix_fmt yuv422p -b:v 60M -f mxf", (1280, 720)),
    ],
    ids=["XDCAM", "IMX", "DNxHD"],
)
def test_broadcast_mxf_is_read_with_its_timecode(tmp_path, options, size):
    source = write_video(tmp_path / "source.mp4", [1, 2])
    path = tmp_path / "tape.mxf"
    ffmpeg("-i", source, "-t", 2.4, "-r", 25, "-timecode", "10:00:00:00", *options.split(), path)
    clips, facts = decoded(path)
    assert (facts.timecode, facts.truncated, facts.clips) == ("10:00:00:00", False, 2)
    assert (facts.width, facts.height) == size if size else facts.width / facts.height == pytest.approx(4 / 3, abs=0.01)
    for clip, number in zip(clips, [1, 2], strict=True):
        assert np.abs(main_colour(pixels(clip.look.jpeg)) - colour(number)).max() <= 10


def test_a_frame_can_be_dropped_by_an_exception_and_nothing_is_printed(tmp_path):
    program = (
        "import contextlib, sys\n"
        "from reelmill.tasks.decode.frames import PyAvVideo\n"
        "with contextlib.suppress(ZeroDivisionError):\n"
        "    [PyAvVideo(sys.argv[1]).first_frame, 1 / 0]"
    )
    done = subprocess.run([sys.executable, "-c", program, write_video(tmp_path / "a.mp4", [1])], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@needs_ffmpeg
def test_a_tag_that_is_not_utf8_does_not_cost_the_file(tmp_path):
    source = write_video(tmp_path / "source.mp4", [1])
    path = tmp_path / "tagged.mkv"
    ffmpeg("-i", source, "-c", "copy", "-metadata", "timecode=10:\udcff", path)
    _, facts = decoded(path)
    assert (facts.timecode, facts.clips) == ("10:\N{REPLACEMENT CHARACTER}", 1)


@needs_ffmpeg
@pytest.mark.parametrize(
    "options",
    ["-movflags +faststart x.mp4", "x.mkv", "x.ts", "x.avi", "x.flv", "x.mxf", "-movflags frag_keyframe -g 25 x.mp4"],
)
def test_a_truncated_file_keeps_its_good_clips_and_is_marked(tmp_path, options):
    *options, name = options.split()
    path = tmp_path / name
    ffmpeg(*MOVING, "-f", "lavfi", "-i", "sine=d=9:r=48000", "-q:v", 3, *options, path)
    assert not decoded(path)[1].truncated
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10 | 1])
    clips, facts = decoded(path)
    assert facts.truncated
    assert len(clips) == facts.clips == 3


@needs_ffmpeg
def test_a_download_that_ends_in_zeros_is_truncated(tmp_path):
    ffmpeg(*MOVING, "-movflags", "+faststart", path := tmp_path / "x.mp4")
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    facts = decoded(path)[1]
    assert (facts.truncated, facts.clips) == (True, 3)


@needs_ffmpeg
def test_planning_decodes_only_keyframes_where_each_clip_has_one(tmp_path, monkeypatch):
    ffmpeg(*MOVING, "-g", 50, "-sc_threshold", 0, path := tmp_path / "x.mp4")
    video = PyAvVideo(str(path))
    fed = []
    decode = video._decode
    monkeypatch.setattr(video, "_decode", lambda feed, *rest: fed.append(feed.sum()) or decode(feed, *rest))
    assert [time_s for time_s, _ in video.one_a_clip()] == pytest.approx([0, 2, 4, 6, 8])
    assert fed == [5]


@needs_ffmpeg
def test_resuming_gives_the_same_clips_even_within_a_pause(tmp_path):
    ffmpeg(*MOVING, "-vf", "select='lt(t,1)+gt(t,7)'", "-fps_mode", "vfr", path := tmp_path / "x.mkv")
    whole, facts = decoded(path)
    assert [bool(clip.inputs) for clip in whole] == [True, False, False, True, True]
    for first in range(1, 6):
        rest, same = decoded(path, first_clip=first)
        assert [(c.index, c.look) for c in rest] == [(c.index, c.look) for c in whole[first:]]
        assert same == facts
        assert not rest or rest[0].inputs


def test_a_playlist_in_disguise_reads_no_other_file(tmp_path):
    write_video(tmp_path / "private.mp4", [1])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(UnusableError):
        decoded(tmp_path / "list.mp4")


@pytest.mark.parametrize(
    ("module", "limit", "value", "reason"),
    [
        (container, "MAX_PIXELS", 96 * 53, "too_large"),
        (timeline, "MAX_HOURS", 3 / 3600, "too_long"),
        (timeline, "MAX_FRAMES", 9, "too_long"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, module, limit, value, reason):
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(UnusableError) as refusal:
        decoded(write_video(tmp_path / "x.mp4", [1, 2]))
    assert refusal.value.reason == reason


def test_decord_reads_the_same_colours(tmp_path, catalog, folder, tiny):
    pytest.importorskip("decord")
    (recipe := tmp_path / "decord.yaml").write_text(tiny.read_text() + "decoder: decord\n")
    catalog.run(write_video(tmp_path / "x.mp4", [1, 2, 3]), recipe=recipe)
    assert list(read(folder, "videos").decoder) == ["decord"]
    found = [main_colour(pixels(jpeg)) for jpeg in read(folder, "keyframes").jpeg]
    assert np.abs(np.array(found) - [colour(n) for n in (1, 2, 3)]).max() <= 10
