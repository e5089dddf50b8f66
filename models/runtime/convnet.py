"""Running a torch network as a picture model: through ONNX Runtime on a CPU, and as it is on a GPU.

The CPU keeps fp32: in int8, ResNet-50's features have a cosine of only 0.94 to the true ones.
"""

import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from reelmill.models.encoders.contract import PictureModel, View
from reelmill.models.runtime import in_torch
from reelmill.models.runtime.devices import CPU

if TYPE_CHECKING:
    import torch

    from reelmill.models.runtime.torch_lanes import Load


def picture_model(name: str, load: "Load", view: View, *, threads: int, device: str, exact: bool) -> PictureModel:
    if device != CPU:
        return in_torch.picture_model(load, view, threads=threads, device=device, exact=exact)
    from reelmill.models.runtime import cpu

    return PictureModel([cpu.converted(name, lambda: _graph_of(load, view))] * threads, 1, "cpu", "fp32")


def _graph_of(load: "Load", view: View) -> bytes:
    import torch

    tower = load(torch.device("cpu"), torch.float32)

    def one_clip(pictures: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(tower(pictures.permute(0, 3, 1, 2)[None].float()), dim=1)

    return exported(one_clip, (view.crops * view.frames, view.side, view.side, 3))


def exported(function: Callable[["torch.Tensor"], Any], shape: tuple[int, ...], **options: Any) -> bytes:
    """The ONNX graph of a function of uint8 pixels."""
    import torch

    class Traced(torch.nn.Module):
        def forward(self, pixels: torch.Tensor) -> Any:
            return function(pixels)

    graph = io.BytesIO()
    example = torch.zeros(shape, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(Traced().eval(), (example,), graph, input_names=["input"], dynamo=False, **options)
    return graph.getvalue()
