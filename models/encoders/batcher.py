"""An encoder's picture model on this process's devices, behind one queue."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from reelmill.models.encoders import load_encoder
from reelmill.models.encoders.base import Encoder
from reelmill.models.encoders.contract import EncoderId, Lane, PictureModel, View
from reelmill.models.loading import loaded_once
from reelmill.models.runtime import devices
from reelmill.models.runtime.batching import GPU_LINGER_S, Batcher
from reelmill.models.runtime.devices import CPU, Placement


class PictureBatcher(Batcher[np.ndarray, np.ndarray]):
    """What `view` shows of a clip goes in, and (dim,) float16 comes out."""

    def __init__(self, placement: Placement[PictureModel], view: View, *, shares_stills: bool = False) -> None:
        models = list(placement.models.values())
        self.gpus = [device for device in placement.models if device != CPU]
        self.notes = placement.notes
        self.made_with = models[0].device, models[0].precision
        self.view = replace(view, uncut=models[0].cuts_crops and view.crops > 1)
        self.shares_stills = shares_stills
        lanes = [functools.partial(_vectors, model, lane) for model in models for lane in model.lanes]
        super().__init__(lanes, models[0].batch_size, GPU_LINGER_S if self.gpus else 0)


def shared_batcher(identity: EncoderId, *, threads: int, device: str, exact: bool) -> PictureBatcher:
    """`device` is a recipe's."""
    return _batcher(identity, threads, device, exact, devices.lost_gpus())


def checked_loader(encoder: Encoder, *, threads: int, exact: bool) -> Callable[[str], PictureModel]:
    """For `devices.place`."""
    truth: np.ndarray | None = None

    def load(device: str) -> PictureModel:
        nonlocal truth
        model = encoder.picture_model(threads=threads, device=device, exact=exact)
        if device != CPU:
            from reelmill.models.runtime import cuda

            clips = _trial_clips(encoder.view)
            if truth is None:
                truth = (model.reference or encoder.picture_model(threads=1, device=CPU, exact=True).lanes[0])(clips)
            cuda.check_agreement(model.lanes[0](clips), truth)
        return model

    return load


@loaded_once()
def _batcher(identity: EncoderId, threads: int, device: str, exact: bool, lost: frozenset[str]) -> PictureBatcher:
    encoder = load_encoder(identity)
    placement = devices.place(identity.model, checked_loader(encoder, threads=threads, exact=exact), device)
    return PictureBatcher(placement, encoder.view, shares_stills=encoder.shares_stills and not exact)


def _vectors(model: PictureModel, lane: Lane, clips: list[np.ndarray]) -> Iterator[np.ndarray | Exception]:
    for vector in lane(clips if model.cuts_crops else np.stack(clips)):
        yield vector.astype(np.float16) if np.isfinite(vector).all() else ArithmeticError("the model overflowed")


def _trial_clips(view: View) -> np.ndarray:
    from reelmill.models.runtime.cpu import synthetic_pictures

    return synthetic_pictures(view.side)[:, None].repeat(view.crops * view.frames, axis=1)
