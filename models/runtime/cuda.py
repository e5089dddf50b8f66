"""Running a torch picture tower on a GPU: half precision, with pinned transfers that overlap compute."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch

from reelmill.models.encoders.contract import ModelError, PictureModel

BATCH_SIZE = 128
LANES_PER_GPU = 2  # they share one model; while one computes, the other copies on its own stream

Tower = Callable[[torch.Tensor], torch.Tensor]  # (batch, pictures, 3, side, side) from 0 to 255 -> (batch, dim)


def usable_device(index: int = 0, *, gpu: bool = True) -> torch.device:
    if gpu and not torch.cuda.is_available():
        raise ModelError(
            f"torch {torch.__version__} cannot use this machine's GPU; install a CUDA build of torch "
            "that suits the driver, or set `device: cpu` in the recipe"
        )
    return torch.device("cuda", index) if gpu else torch.device("cpu")


def on_every_gpu(load: Callable[[torch.device, torch.dtype], Tower], *, exact: bool, pictures: int = 1) -> PictureModel:
    dtype = torch.float32 if exact else torch.float16
    lanes = []
    for gpu in map(usable_device, range(max(1, torch.cuda.device_count()))):
        tower = load(gpu, dtype)
        torch.cuda.synchronize(gpu)
        lanes += [lane(tower, gpu, dtype) for _ in range(LANES_PER_GPU)]
    return PictureModel(lanes, max(1, BATCH_SIZE // pictures), "cuda", "fp32" if exact else "fp16")


def lane(tower: Tower, device: torch.device, dtype: torch.dtype) -> Callable[[np.ndarray], np.ndarray]:
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def run(pictures: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), torch.cuda.stream(stream) if stream else nullcontext():
            batch = torch.from_numpy(pictures)
            batch = (batch.pin_memory() if stream else batch).to(device, non_blocking=True)
            vectors = tower(batch.permute(0, 1, 4, 2, 3).to(dtype))
            return torch.nn.functional.normalize(vectors.float(), dim=1).cpu().numpy()

    return run
