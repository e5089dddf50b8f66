from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from opentimelineio import opentime

from reelmill.data_catalog.timecode import Timecode, timecodes_at


@pytest.mark.parametrize(
    ("tag", "fps"),
    [
        ("00:00:00;00", 30000 / 1001),
        ("00:00:00;00", 60000 / 1001),
        (None, 30000 / 1001),
        (None, 24000 / 1001),
        (None, 25),
    ],
)
def test_labels_are_those_of_opentimelineio_and_lead_back_to_their_frames(tag, fps):
    timecode = Timecode.of(tag, fps)
    minutes = np.array([1, 2, 9, 10, 11, 60, 601, 1430]) * 60 * fps
    for frame in (minutes.astype(int)[:, None] + np.arange(-6, 7)).ravel().tolist():
        label = opentime.to_timecode(opentime.RationalTime(frame, fps), fps, bool(tag))
        assert (timecode.label(frame), timecode.frame_labelled(label)) == (label, frame)


def test_each_hit_is_labelled_from_its_own_videos_start():
    cases = [
        ("00:00:58;00", 29.97, 2, "00:01:00;02"),  # ;00 and ;01 are dropped
        ("00:09:58;00", 29.97, 2, "00:10:00;00"),  # but not in a tenth minute
        ("00:00:58.00", 29.97, 2, "00:01:00;02"),
        ("00:00:58:00", 29.97, 2, "00:01:00:00"),
        ("01:00:00;00", 30000 / 1001, 3600, "02:00:00;01"),
        ("01:00:00:00", 24000 / 1001, 1001, "01:16:40:00"),
        ("10:00:00;05", 25, 4, "10:00:04:05"),  # only 29.97 and its multiples drop frames
        ("23:59:59:00", 25, 2, "00:00:01:00"),
        ("01:00:00:119", 120, 2, "01:00:02:119"),
        ("rubbish", 29.87, 2, "00:00:02:00"),
        (None, 12.5, 3600, "01:00:00:00"),
        (None, None, 0, None),
    ]
    tags, rates, times_s, expected = zip(*cases, strict=True)
    assert timecodes_at(pa.table({"timecode": tags, "fps": rates}), np.array(times_s)) == list(expected)


@pytest.mark.parametrize(
    ("fps", "rate"), [(29.97, Fraction(30000, 1001)), (23.98, Fraction(24000, 1001)), (30.02, 30), (15, 15), (0.1, 1)]
)
def test_a_stored_rate_is_counted_as_the_one_that_it_stands_for(fps, rate):
    assert Timecode.of(None, fps).rate == rate
