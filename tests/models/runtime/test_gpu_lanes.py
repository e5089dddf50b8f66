"""Batching, and what happens to a batch on a GPU. The same code runs on the CPU here."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import skimage.data
import torch
from av import VideoFrame
from support import pretend_gpus

from reelmill.models.encoders.batcher import PictureBatcher
from reelmill.models.encoders.contract import PictureModel, View
from reelmill.models.runtime import cuda, devices, torch_lanes
from reelmill.models.runtime.batching import Batcher
from reelmill.models.runtime.devices import Placement
from reelmill.tasks.decode.picture import Painter

CPU = torch.device("cpu")
DOT = View(1)


def dots(levels):
    return [np.full((1, 1, 1, 3), level, np.uint8) for level in levels]


def test_batches_fill_from_whatever_is_waiting_and_answers_find_their_askers():
    sizes = []
    go = threading.Event()

    def lane(numbers):
        go.wait()
        sizes.append(len(numbers))
        return [-number for number in numbers]

    batcher = Batcher([lane], 8)
    futures = [batcher.submit(number) for number in range(16)]
    go.set()
    assert [future.result() for future in futures] == [-number for number in range(16)]
    assert max(sizes) == 8


def test_running_out_of_memory_halves_the_batch_until_it_fits():
    sizes = []

    def tower(pixels):
        sizes.append(len(pixels))
        if len(pixels) > 8:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return torch.stack([pixels[:, 0, 0, 0, 0], torch.ones(len(pixels))], dim=1)

    batcher = Batcher([torch_lanes.lane(tower, DOT, CPU, torch.float32)], 128, linger_s=0.5)
    vectors = np.stack(batcher.map(dots(range(128))))
    np.testing.assert_allclose(vectors[:, 0] / vectors[:, 1], range(128), rtol=1e-5)
    assert sizes == [128, 64, 32, 16] + [8] * 16


def test_a_picture_that_never_fits_fails_and_does_not_loop():
    def lane(_):
        raise MemoryError

    with pytest.raises(MemoryError):
        Batcher([lane], 4).map(range(4))


def test_an_overflow_is_tried_again_in_fp32_and_costs_no_other_clip():
    seen = []

    def load(device, dtype):
        def tower(pixels):
            level = pixels[:, 0, 0, 0, :1]
            seen.append((dtype, len(pixels)))
            return torch.cat([level * level * 2, level / level], dim=1)  # too large for fp16 from 181 up, and 0 / 0

        return tower

    model = replace(torch_lanes.on_gpu(load, DOT, "cpu", exact=False), batch_size=4)
    batcher = PictureBatcher(Placement({"cuda:0": model}, []), DOT)
    small, large, hopeless, other = map(batcher.submit, dots([1, 255, 0, 1]))
    np.testing.assert_allclose([small.result(), other.result()], [np.array([2, 1]) / 5**0.5] * 2, atol=1e-3)
    np.testing.assert_allclose(large.result(), [1, 0], atol=1e-3)
    assert isinstance(hopeless.exception(), ArithmeticError)
    assert sum(size for dtype, size in seen if dtype == torch.float32) == 2


def test_batches_come_in_few_shapes():
    assert {len(torch_lanes.as_batch(dots(range(n)), DOT, CPU)) for n in range(1, 129)} == {2**n for n in range(8)}


@pytest.mark.parametrize("crops", [5, 10])
def test_crops_that_are_cut_after_the_transfer_are_the_decoders(crops):
    view = View(32, scaled_to=40, squash=False, crops=crops)
    frames = [VideoFrame.from_ndarray(p) for p in (skimage.data.chelsea(), skimage.data.astronaut()) for _ in "ab"]
    uncut = [Painter(frame, 1).show(frame, replace(view, uncut=True)) for frame in frames]
    cut = np.stack([Painter(frame, 1).show(frame, view) for frame in frames])
    np.testing.assert_array_equal(torch_lanes.as_batch(uncut, view, CPU), cut)
    assert sum(clip.size for clip in uncut) < cut.size / 2


def test_a_model_that_takes_no_uncut_frames_is_given_crops():
    model = PictureModel([lambda clips: np.ones((len(clips), 2))], 1, "cuda", "fp16")
    assert not PictureBatcher(Placement({"cuda:0": model}, []), View(8, crops=10)).view.uncut


def test_fp32_means_no_tf32():
    torch.backends.cudnn.allow_tf32 = True
    torch.backends.cuda.matmul.allow_tf32 = True
    cuda.opened("cuda:0")
    backends = torch.backends.cudnn.conv, torch.backends.cudnn.rnn, torch.backends.cuda.matmul
    assert "tf32" not in {backend.fp32_precision for backend in backends}


def test_work_goes_to_the_least_busy_gpu_whichever_model_it_needs(monkeypatch):
    pretend_gpus.install(monkeypatch, "sound", "old gpu", "sound")
    one, another = (devices.place(name, str, "auto") for name in "ab")
    with one.least_busy() as first, another.least_busy() as second:
        assert (first, second) == ("cuda:0", "cuda:2")
    with another.least_busy() as third:
        assert third == "cuda:0"
