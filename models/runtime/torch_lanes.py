"""A torch picture tower as a picture model. On a GPU: half precision, with pinned transfers that overlap compute."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np
import torch

from reelmill.models.encoders.contract import Lane, PictureModel, View
from reelmill.models.loading import loaded_once
from reelmill.models.runtime import cuda

PICTURES_IN_A_BATCH = 128
LANES_PER_GPU = 2  # they share one model; while one computes, the other copies on its own stream

Tower = Callable[[torch.Tensor], torch.Tensor]  # (batch, pictures, 3, side, side) from 0 to 255 -> (batch, dim)
Load = Callable[[torch.device, torch.dtype], Tower]


def on_cpu(load: Load, view: View) -> Lane:
    cpu = torch.device("cpu")
    return lane(load(cpu, torch.float32), view, cpu, torch.float32)


def on_gpu(load: Load, view: View, gpu: str, *, exact: bool) -> PictureModel:
    device = cuda.opened(gpu)

    @loaded_once()
    def tower(dtype: torch.dtype) -> Tower:
        loaded = load(device, dtype)
        if device.type == "cuda":
            torch.cuda.synchronize(device)  # the lanes' streams would not wait for the weights
        return loaded

    def in_dtype(dtype: torch.dtype) -> Lane:
        return lane(tower(dtype), view, device, dtype)

    def one_lane() -> Lane:
        if exact:
            return in_dtype(torch.float32)
        return _mending_overflow(in_dtype(torch.float16), functools.cache(lambda: in_dtype(torch.float32)))

    return PictureModel(
        [one_lane() for _ in range(LANES_PER_GPU)],
        _power_of_two(PICTURES_IN_A_BATCH / (view.crops * view.frames)),
        "cuda",
        "fp32" if exact else "fp16",
        cuts_crops=True,
        reference=lambda pictures: on_cpu(load, view)(pictures),
    )


def lane(tower: Tower, view: View, device: torch.device, dtype: torch.dtype) -> Lane:
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def run(clips: Sequence[np.ndarray]) -> np.ndarray:
        with torch.inference_mode(), torch.cuda.stream(stream) if stream else nullcontext():
            vectors = tower(as_batch(clips, view, device).permute(0, 1, 4, 2, 3).to(dtype))[: len(clips)]
            vectors = torch.nn.functional.normalize(vectors.float(), dim=1)
            if stream:  # copying back would keep a core spinning, and the decoders need it
                stream.record_event(torch.cuda.Event(blocking=True)).synchronize()
            return vectors.cpu().numpy()

    return run


def as_batch(clips: Sequence[np.ndarray], view: View, device: torch.device) -> torch.Tensor:
    """(batch, pictures, side, side, 3) uint8, in one transfer. It is padded, so that few shapes need kernels."""
    sizes = [clip.size for clip in clips]
    staged = torch.empty(sum(sizes), dtype=torch.uint8, pin_memory=device.type == "cuda")
    np.concatenate([clip.ravel() for clip in clips], out=staged.numpy())  # torch's copy would wake a pool of threads
    pixels = staged.to(device, non_blocking=True)
    runs = [(shape, len(list(same))) for shape, same in itertools.groupby(clip.shape for clip in clips)]
    parts = pixels.split([count * math.prod(shape) for shape, count in runs])
    batch = [_cropped(part.view(count, *shape), view) for part, (shape, count) in zip(parts, runs, strict=True)]
    padding = batch[0][:1].expand(_power_of_two(len(clips)) - len(clips), -1, -1, -1, -1)
    return torch.cat([*batch, padding])


def _cropped(clips: torch.Tensor, view: View) -> torch.Tensor:
    if clips.shape[1] == view.crops * view.frames:
        return clips
    side = view.side
    crops = torch.cat([clips[:, :, y : y + side, x : x + side] for y, x in view.corners(*clips.shape[2:4])], dim=1)
    return torch.cat([crops, crops.flip(3)], dim=1)[:, : view.crops]


def _mending_overflow(in_half: Lane, in_full: Callable[[], Lane]) -> Lane:
    def run(clips: Sequence[np.ndarray]) -> np.ndarray:
        vectors = in_half(clips)
        if rows := np.flatnonzero(~np.isfinite(vectors).all(axis=1)).tolist():
            vectors[rows] = in_full()([clips[row] for row in rows])
        return vectors

    return run


def _power_of_two(at_least: float) -> int:
    return int(2 ** max(0, math.ceil(math.log2(at_least))))
