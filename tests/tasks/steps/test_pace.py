from types import SimpleNamespace

import numpy as np
import pytest

from reelmill.tasks.steps import pace


@pytest.mark.parametrize(
    ("rows", "shares"),
    [
        ([{"clip": 10}, {"clip": 10}, {"clip": 25}], [0.2, 0.5, 1]),
        ([{"start_s": 0, "end_s": 30.0}, {"end_s": 120}], [0.3, 0.99, 1]),
        ([{"clip": "an outside step's own meaning"}], [1]),
        ([{"end_s": np.float64(30)}, {"clip": np.int32(25)}], [0.3, 0.5, 1]),
        (None, [1]),
    ],
)
def test_a_steps_rows_tell_how_far_into_a_long_video_it_is(rows, shares, monkeypatch):
    monkeypatch.setattr(pace, "REPORT_EVERY_S", 0)
    step = SimpleNamespace(name="s", process=lambda _: rows)
    heard = []
    with pace.pace_listener.set(lambda _step, _video, share, _took_s: heard.append(share)):
        assert list(pace.paced_rows(step, SimpleNamespace(id="v", duration_s=100))) == (rows or [])
    assert heard == shares
    assert {type(share) for share in heard} <= {int, float}
