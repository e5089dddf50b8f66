"""Running a torch network as it is, for models that may be too large or too varied to convert."""

from typing import TYPE_CHECKING

from reelmill.models.encoders.contract import PictureModel

if TYPE_CHECKING:
    from reelmill.models.runtime.convnet import Load


def picture_model(load: "Load", *, threads: int, gpu: bool, exact: bool) -> PictureModel:
    import torch

    from reelmill.models.runtime import cuda

    if gpu:
        return cuda.on_every_gpu(load, exact=exact)
    torch.set_num_threads(1)  # each lane has a core
    cpu = torch.device("cpu")
    return PictureModel([cuda.lane(load(cpu, torch.float32), cpu, torch.float32)] * threads, 1, "cpu", "fp32")
