"""Exact shots, on photographs under a drifting camera that FFmpeg joins at known frames."""

import numpy as np
import pytest
import skimage.data
from PIL import Image
from support.media import ffmpeg, needs_ffmpeg
from support.tables import read

from reelmill.data_catalog.store import open_store
from reelmill.tasks.shots import whole_video
from reelmill.tasks.shots.boundaries import exact_spans
from reelmill.tasks.shots.nearby import find_shots_around
from reelmill.tasks.shots.pieces import Shot, pieces_of
from reelmill.tasks.steps.contract import Frames
from reelmill.tasks.steps.frames import read_frames, skim_and_write, write_frames

pytestmark = needs_ffmpeg
A, B, C, D = (Image.fromarray(getattr(skimage.data, name)()) for name in ("astronaut", "coffee", "chelsea", "rocket"))
NO_KEYFRAMES = ["-x264-params", "scenecut=0:b-adapt=0"]


def filmed(photo, frames, speed=0.4):
    lefts = np.minimum(np.arange(frames) * speed, 200)
    return np.stack([photo.resize((160, 90), box=(left, 60, left + 240, 195)) for left in lefts]).astype(np.float32)


def encoded(path, shots, *options):
    np.concatenate(shots).clip(0, 255).astype(np.uint8).tofile(raw := path.with_suffix(".rgb"))
    ffmpeg("-f", "rawvideo", "-s", "160x90", "-pix_fmt", "rgb24", "-i", raw, "-pix_fmt", "yuv420p", *options, path)
    raw.unlink()
    return str(path), sum(map(len, shots)) / 25


def found_in(video):
    return [(row["start_frame"], row["end_frame"], row["transition"]) for row in whole_video.find_shots(*video)]


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", []), ("a.mp4", NO_KEYFRAMES), ("a.ts", ["-bf", 2, "-q", 3]), ("a.avi", ["-bf", 2, "-q", 3])],
)
def test_each_cut_is_found_to_the_frame_and_five_frames_are_a_shot(tmp_path, name, options):
    first = filmed(A, 70)
    video = encoded(tmp_path / name, [first[:30], filmed(B, 5), first[35:], filmed(C, 23), filmed(D, 40)], *options)
    assert found_in(video) == [(0, 30, None), (30, 35, "cut"), (35, 70, "cut"), (70, 93, "cut"), (93, 133, "cut")]


@pytest.mark.parametrize(
    ("name", "options", "every_s"),
    [
        ("a.mp4", NO_KEYFRAMES, 0.2),
        ("a.mp4", NO_KEYFRAMES, 0),
        ("a.ts", ["-c:v", "libx264", *NO_KEYFRAMES], 0.2),
        ("a.mkv", ["-c:v", "libx265", "-preset", "ultrafast"], 0.2),
        ("a.ts", ["-bf", 2, "-q", 3], 0.2),
        ("a.avi", ["-bf", 2, "-q", 3], 0.2),
    ],
)
def test_one_decoding_gives_the_shots_and_the_frames_that_two_do(tmp_path, monkeypatch, name, options, every_s):
    mix = np.linspace(0, 1, 20)[:, None, None, None]
    dissolve = (1 - mix) * filmed(B, 50)[30:] + mix * filmed(C, 20, 0)
    video = encoded(tmp_path / name, [filmed(A, 30), filmed(B, 30), dissolve, filmed(C, 30)], *options)
    seen = []
    real = whole_video.glances_of
    monkeypatch.setattr(whole_video, "glances_of", lambda samples: seen.append(np.stack(samples)) or real(samples))
    wanted = Frames(96, every_s, every_s / 2)
    alone = whole_video.find_shots(*video)
    write_frames(*video, {wanted: tmp_path / "alone"}, tick=lambda: None)
    seen_alone = np.concatenate(seen)
    seen.clear()
    shared = skim_and_write(*video, {wanted: tmp_path / "shared"}, whole_video.find_shots, video[1], tick=lambda: None)
    assert [row["transition"] for row in alone] == [None, "cut", "dissolve"]
    assert shared == (alone, True)
    assert np.array_equal(np.concatenate(seen), seen_alone)
    (times, pictures), (own_times, own_pictures) = (
        zip(*read_frames(tmp_path / file), strict=True) for file in ("shared", "alone")
    )
    assert times == pytest.approx(own_times)
    assert np.array_equal(np.stack(pictures), np.stack(own_pictures))


def test_a_cut_that_the_packets_do_not_betray_is_placed_by_a_second_look(tmp_path, monkeypatch):
    monkeypatch.setattr(whole_video, "SURGE", np.inf)
    video = encoded(tmp_path / "a.mp4", [filmed(A, 30), filmed(B, 30), filmed(C, 30)], *NO_KEYFRAMES)
    assert [start for start, *_ in found_in(video)] == [0, 30, 60]


def test_a_long_video_is_read_in_stretches_without_losing_or_repeating_a_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(whole_video, "GLANCES_AT_ONCE", 40)
    monkeypatch.setattr(whole_video, "OVERLAP_S", 1)
    video = encoded(tmp_path / "a.mp4", [filmed(photo, 13) for photo in (A, B, C, D)] * 6)
    assert [start for start, *_ in found_in(video)] == list(range(0, 312, 13))


def test_two_fields_in_packets_of_their_own_count_as_one_frame():
    starts = np.array([0, 20, 40, 60, 80, 120, 160, 180]) / 1000  # the third and fourth frames are coded whole
    assert whole_video.without_second_fields(starts, 25).tolist() == [0, 0.04, 0.08, 0.12, 0.16]


def test_flashes_and_a_fast_pan_are_no_cuts(tmp_path):
    shot = np.concatenate([filmed(B, 80, 0), filmed(B, 40, 20)])
    for at, levels in [(15, [90]), (30, [255, 255, 255]), (50, [160, 90, 50, 25, 10])]:
        shot[at : at + len(levels)] += np.array(levels)[:, None, None, None]
    assert found_in(encoded(tmp_path / "a.mp4", [shot], "-bf", 0)) == [(0, 120, None)]


@pytest.fixture
def halves(tmp_path):
    return [encoded(tmp_path / f"{n}.mp4", [filmed(photo, 75)])[0] for n, photo in enumerate((A, B))]


@pytest.mark.parametrize(
    ("effect", "kind"), [("fade", "dissolve"), ("fadeblack", "fade"), ("fadewhite", "fade"), ("wipeleft", "wipe")]
)
def test_a_gradual_transition_lies_between_two_shots(tmp_path, halves, effect, kind):
    blend = f"xfade={effect}:duration=0.8:offset=2,format=yuv420p"
    ffmpeg("-i", halves[0], "-i", halves[1], "-filter_complex", blend, path := str(tmp_path / "a.mp4"))
    (_, end, _), (start, _, found) = found_in((path, 5))
    assert (end, start, found) == (pytest.approx(50, abs=4), pytest.approx(70, abs=4), kind)
    # A span that holds only the last third of it.
    ((*_, shot),) = find_shots_around(path, 5, [(2.52, 4.5)])
    assert shot.start_s == pytest.approx(2.8, abs=0.17)


def test_a_span_keeps_the_shots_that_were_seen():
    shots = [Shot(0, 2.1), Shot(2.1, 4.4), Shot(4.4, 4.8), Shot(5.2, 7.96), Shot(7.96, 20)]
    assert pieces_of((2, 8), [2.1, 5.1, 6], shots) == [(2.1, 4.4), (5.2, 7.96)]


@pytest.mark.parametrize("setting", ["", "shots: true"])
def test_exact_spans_come_from_the_table_or_else_from_the_file(catalog, folder, tmp_path, tiny, setting):
    encoded(path := tmp_path / "a.mp4", [filmed(A, 57), filmed(B, 80), filmed(C, 63)])
    (recipe := tmp_path / "r.yaml").write_text(tiny.read_text() + setting)
    catalog.run(path, recipe=recipe)
    (video_id,) = read(folder, "videos").video_id
    if setting:
        shots = read(folder, "shots")[["shot", "start_frame", "end_frame", "start_s", "end_s"]]
        assert shots.to_numpy() == pytest.approx(
            np.array([[0, 0, 57, 0, 2.28], [1, 57, 137, 2.28, 5.48], [2, 137, 200, 5.48, 8]])
        )
        path.unlink()
    assert exact_spans(open_store(folder), video_id, [(2, 4), (0, 2)]) == [[pytest.approx((2.28, 4))], [(0, 2)]]
