import queue
from pathlib import Path

import numpy as np
import pytest
from support.media import broadcast, ffmpeg, needs_ffmpeg
from support.spreading import assert_same_as_one_decoder, comparable, spread_eagerly

from reelmill.models.encoders.contract import View
from reelmill.tasks.decode import process, stretches
from reelmill.tasks.decode.clips import read_clips
from reelmill.tasks.decode.contract import Clip, Request

pytestmark = needs_ffmpeg


@pytest.fixture
def lanes(monkeypatch):
    return spread_eagerly(monkeypatch)


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    path = tmp_path_factory.mktemp("stretches") / "long.mp4"
    moving = "testsrc2=size=96x54:rate=10:duration=60"
    ffmpeg("-f", "lavfi", "-i", moving, "-g", 33, "-x264-params", "open-gop=1", "-movflags", "+faststart", path)
    return path


@pytest.mark.parametrize("first_clip", [0, 7])
@pytest.mark.parametrize("view", [View(32), View(32, frames=4)])
def test_open_groups_runs_of_frames_and_resuming_come_out_the_same(long_video, lanes, view, first_clip):
    assert_same_as_one_decoder(long_video, view, first_clip=first_clip)
    assert 1 < len(lanes) <= 3


def test_cores_may_come_and_go(long_video, lanes):
    answers = iter([1, 1, 1, 4, 4, 4, 1, 1, 1])
    assert_same_as_one_decoder(long_video, cores=lambda: next(answers, 2))
    assert len(lanes) > 1


@pytest.mark.parametrize("suffix", [".ts", ".mp4", ".mkv"])
def test_a_change_of_size_and_aspect_reaches_every_lane(tmp_path, lanes, suffix):
    parts = [(6, "96x72", 1), (10, "128x96", 4 / 3)]
    assert_same_as_one_decoder(broadcast(tmp_path / f"x{suffix}", "-c:v libx264 -preset ultrafast", parts))
    assert len(lanes) > 1


def test_damage_anywhere_is_treated_as_by_one_decoder(tmp_path, long_video, lanes):
    whole = long_video.read_bytes()
    for start in np.linspace(len(whole) // 5, len(whole) - 4000, 8, dtype=int):
        for damaged in (whole[:start] + bytes(4000) + whole[start + 4000 :], whole[:start].ljust(len(whole), b"\0")):
            (path := tmp_path / "damaged.mp4").write_bytes(damaged)
            assert_same_as_one_decoder(path)
    assert lanes


def test_one_decoder_stays_with_no_idle_core_a_slow_model_or_huge_stretches(long_video, lanes, monkeypatch):
    assert_same_as_one_decoder(long_video, cores=lambda: 1)
    for name in ("HELD_UP_SHARE", "MOST_STRETCH_BYTES", "MOST_STRETCH_CLIPS"):
        with monkeypatch.context() as patch:
            patch.setattr(stretches, name, 0)
            assert_same_as_one_decoder(long_video)
    assert not lanes


def test_lanes_run_only_a_little_ahead_of_the_model(long_video, lanes, monkeypatch):
    given = []
    monkeypatch.setattr(stretches._Lane, "submit", lambda *a, real=stretches._Lane.submit: given.append(a) or real(*a))
    for clip in read_clips(Request(str(long_video), ()), cores=lambda: 2):
        if isinstance(clip, Clip):
            assert sum(stretch.wanted.min() > 20 * (clip.index + 4) for _, stretch in given) <= 4
    assert len(given) > 8


def test_a_decoder_process_asks_its_worker_for_cores(long_video, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setattr(process, "CHILD", "support.spreading")
    monkeypatch.setattr(process, "_idle", queue.SimpleQueue())
    asked = []
    request = Request(str(long_video), (View(32),))
    replies = process.decode(request, timeout_s=60, memory_gib=1, cores=lambda: asked.append(1) or 3)
    assert comparable(replies) == comparable(read_clips(request))
    assert asked
