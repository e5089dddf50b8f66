"""Running a torch network as it is, for models that may be too large or too varied to convert."""

from typing import TYPE_CHECKING

from reelmill.models.encoders.contract import PictureModel, View
from reelmill.models.runtime.devices import CPU

if TYPE_CHECKING:
    from reelmill.models.runtime.torch_lanes import Load


def picture_model(load: "Load", view: View, *, threads: int, device: str, exact: bool) -> PictureModel:
    import torch

    from reelmill.models.runtime import torch_lanes

    if device != CPU:
        return torch_lanes.on_gpu(load, view, device, exact=exact)
    torch.set_num_threads(1)  # each lane has a core
    return PictureModel([torch_lanes.on_cpu(load, view)] * threads, 1, "cpu", "fp32")
