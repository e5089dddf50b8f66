"""Handing frames to a GPU's decoder, which the CPU's stands in for."""

import time

import av
import numpy as np
import pytest
from support.media import write_video

from reelmill.models.encoders.contract import View
from reelmill.tasks.decode import nvdec, process
from reelmill.tasks.decode.clips import read_clips
from reelmill.tasks.decode.contract import Request

CLIPS = 20


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    write_video(path := tmp_path_factory.mktemp("nvdec") / "a.mp4", range(CLIPS))
    return str(path)


@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize("fault", [None, "absent", "wrong pixels", "fails midway", "drops a frame", "slow"])
def test_whatever_the_gpu_does_the_clips_are_the_cpus(video, monkeypatch, fault, frames):
    fetched = []
    fetch = nvdec.fetched

    def faulty(frame, like):
        fetched.append(frame.pts)
        if fault == "fails midway" and len(fetched) == 5:
            raise av.ExternalError(1, "CUDA_ERROR_LAUNCH_FAILED")
        time.sleep(0.4 * (fault == "slow"))
        copy = fetch(frame, like)
        if fault == "wrong pixels":
            copy.planes[0].update(bytes(copy.planes[0].buffer_size))
        if fault == "drops a frame" and len(fetched) == 5:
            copy.pts += 1
        return copy

    monkeypatch.setattr(nvdec, "WORTH_FROM_S", 0)
    monkeypatch.setattr(nvdec, "fetched", faulty)
    if fault != "absent":
        monkeypatch.setattr(nvdec, "open_codec", lambda name, gpu: av.CodecContext.create(name, "r"))
    view = View(32, frames=frames)
    # No machine has a hundredth GPU.
    (*expected, facts), (*clips, same_facts) = (read_clips(Request(video, (view,), gpu=gpu)) for gpu in (None, 99))
    assert same_facts == facts
    for clip, true in zip(clips, expected, strict=True):
        assert (clip.time_s, clip.look) == (true.time_s, true.look)
        np.testing.assert_array_equal(clip.inputs[view], true.inputs[view])
    if fault is None:
        assert len(fetched) == CLIPS * frames - nvdec.TRIAL_FRAMES + 1
    else:
        assert len(fetched) <= {"absent": 0, "wrong pixels": 1}.get(fault, 6)


def test_a_file_that_the_cpu_finishes_soon_never_opens_the_gpu(video, monkeypatch):
    monkeypatch.setattr(nvdec, "WORTH_FROM_S", 60)
    monkeypatch.setattr(nvdec, "open_codec", None)
    assert len(list(read_clips(Request(video, (View(32),), gpu=0)))) == CLIPS + 1


def test_no_more_decoders_sit_on_a_gpu_than_it_has_room_for(monkeypatch):
    monkeypatch.setattr(process, "_on_gpus", {})
    decoders = [process._Process() for _ in range(4)]
    try:
        assert [decoder.gpu_among({0: 1, 1: 2}) for decoder in decoders] == [1, 0, 1, None]
        decoders[1].stop()
        assert [decoder.gpu_among({0: 1, 1: 2}) for decoder in decoders[2:]] == [1, 0]
    finally:
        for decoder in decoders[:1] + decoders[2:]:
            decoder.stop()
