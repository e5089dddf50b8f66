"""Time left, against a clock that the test moves."""

from types import SimpleNamespace

import pytest

from reelmill.data_catalog import tally as module
from reelmill.data_catalog.tally import Tally, time_left_s


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_loading_the_model_does_not_count_towards_the_pace(clock):
    tally = Tally("videos", dict.fromkeys(range(10), 1))
    assert time_left_s([tally], 50) is None
    for video in range(3):
        clock.now = 100 + 2 * video
        tally.advance(video)
    assert (str(tally), time_left_s([tally], clock.now)) == ("3/10 videos", 14)


def test_a_large_file_that_is_rejected_at_once_does_not_make_the_rest_look_quick(clock):
    tally = Tally("videos", {"broken": 1000, "a": 1, "b": 1, "c": 1})
    tally.close("broken")
    clock.now = 5
    tally.advance("a")
    assert (str(tally), time_left_s([tally], 5)) == ("2/4 videos", 10)


def test_news_that_comes_twice_or_late_counts_once(clock):
    tally = Tally("videos", {"a": 4, "b": 4})
    for share in (0.5, 0.25, 1, 1, 0.75):
        tally.advance("a", share)
    tally.close("a")
    assert (tally.done, tally.work_left) == (1, 4)


def test_steps_side_by_side_each_go_at_their_own_pace(clock):
    quick = Tally("quick", dict.fromkeys(range(100), 1))
    slow = Tally("slow", dict.fromkeys(range(4), 1))
    broken = Tally("broken", dict.fromkeys(range(4), 1))
    broken.close(0)
    for video in range(50):
        clock.now += 1
        quick.advance(video, effort=1)
    assert time_left_s([quick, slow, broken], clock.now) is None
    clock.now += 30
    slow.advance(0, effort=30)
    assert time_left_s([quick, slow, broken], clock.now) == pytest.approx(50 * 1 + 3 * 30)
