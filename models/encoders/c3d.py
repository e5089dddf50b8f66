"""C3D's fc6 (Tran et al., 2015) on 16 frames of a clip, from a public Sports-1M checkpoint.

The network is built from the checkpoint's own tensors, so there are no weights to leave at random.
"""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reelmill.models.encoders.base import Encoder
from reelmill.models.encoders.contract import EncoderId, ModelError, PictureModel, View
from reelmill.models.runtime import convnet, hub

if TYPE_CHECKING:
    import torch

    from reelmill.models.runtime.torch_lanes import Tower

WHERE = (
    "download c3d.pickle (linked from github.com/DavideA/c3d-pytorch) or MMAction2's c3d_sports1m_pretrain, "
    "and give its path as the encoder's `model`"
)
CONVOLUTIONS = ("1", "2", "3a", "3b", "4a", "4b", "5a", "5b")
POOLS = {0: (1, 0), 1: (2, 0), 3: (2, 0), 5: (2, 0), 7: (2, 1)}  # by layer: frames pooled, and padding
PCA_DIM = 500


@dataclass(frozen=True)
class Layout:
    """A publisher's names for the eight convolutions and fc6, and what its own code does to the pixels."""

    layers: tuple[str, ...]
    mean: tuple[int, int, int] = (0, 0, 0)
    channels: tuple[int, int, int] = (0, 1, 2)


LAYOUTS = {
    "DavideA": Layout((*(f"conv{n}" for n in CONVOLUTIONS), "fc6")),
    "MMAction2": Layout((*(f"conv{n[0]}{n[1:] or 'a'}.conv" for n in CONVOLUTIONS), "fc6"), (104, 117, 128)),
    "jfzhang95": Layout(
        (*(f"features.{n}" for n in (0, 3, 6, 8, 11, 13, 16, 18)), "classifier.0"), (90, 98, 102), (2, 1, 0)
    ),
}


class C3d(Encoder):
    extra = "torch"
    settings = ("pca",)
    view = View(112, scaled_to=128, squash=False, frames=16)

    def __init__(self, identity: EncoderId) -> None:
        _check_present(identity.model)
        hub.check_unchanged(identity)
        super().__init__(identity)

    @classmethod
    def pin(cls, identity: EncoderId) -> EncoderId:
        _check_present(identity.model)
        return super().pin(identity)

    def picture_model(self, *, threads: int, device: str, exact: bool) -> PictureModel:
        return convnet.picture_model(
            self.identity.name, self.tower, self.view, threads=threads, device=device, exact=exact
        )

    def tower(self, device: "torch.device", dtype: "torch.dtype") -> "Tower":
        import torch
        from torch.nn import functional

        layout, weights = _read_checkpoint(self.identity.model)
        *convolutions, fc6 = (
            [weights[f"{n}.{p}"].to(device, dtype) for p in ("weight", "bias")] for n in layout.layers
        )
        mean = torch.tensor(layout.mean).view(3, 1, 1, 1).to(device, dtype)
        pca = _read_pca(self.identity.pca, len(fc6[1]), device) if self.identity.pca else None

        def run(pixels: torch.Tensor) -> torch.Tensor:
            x = pixels.transpose(1, 2)[:, list(layout.channels)] - mean
            x = (_convolved_in_2d if torch.onnx.is_in_onnx_export() else _convolved)(x, convolutions)
            x = functional.linear(x.flatten(1), *fc6).relu().float()
            return (x - pca[0]) @ pca[1] if pca else x

        return run


def _convolved(x: "torch.Tensor", convolutions: list[list["torch.Tensor"]]) -> "torch.Tensor":
    """(batch, 3, frames, side, side) -> (batch, channels, 1, 4, 4)."""
    from torch.nn import functional

    for layer, (kernel, bias) in enumerate(convolutions):
        x = functional.conv3d(x, kernel, bias, padding=1).relu()
        if layer in POOLS:
            frames, padding = POOLS[layer]
            x = functional.max_pool3d(x, (frames, 2, 2), padding=(0, padding, padding))
    return x


def _convolved_in_2d(x: "torch.Tensor", convolutions: list[list["torch.Tensor"]]) -> "torch.Tensor":
    """The same for one clip, with under half the multiplications."""
    import torch
    from torch.nn import functional

    from reelmill.models.runtime.winograd import convolve_frames

    x = x[0].transpose(0, 1)
    for layer, (kernel, bias) in enumerate(convolutions):
        x = convolve_frames(x, kernel, bias)
        if layer in POOLS:
            frames, padding = POOLS[layer]
            x = functional.max_pool2d(x, 2, padding=padding)
            x = torch.maximum(x[::2], x[1::2]) if frames == 2 else x
        x = x.relu()
    return x


def _check_present(path: str) -> None:
    if not (os.path.isabs(path) and os.path.isfile(path)):
        raise ModelError(f"{path}: no C3D weights here, and no model hub has them; {WHERE}")


def _read_checkpoint(path: str) -> tuple[Layout, dict[str, "torch.Tensor"]]:
    import torch

    try:
        stored = torch.load(path, "cpu", weights_only=True)
        weights = {
            name.removeprefix("module.").removeprefix("backbone."): tensor
            for name, tensor in stored.get("state_dict", stored).items()
        }
    except Exception as error:  # unpickling fails in many ways
        raise ModelError(f"{path}: this is not a PyTorch file of plain weights; {WHERE}") from error
    for layout in LAYOUTS.values():
        if all(f"{layer}.{part}" in weights for layer in layout.layers for part in ("weight", "bias")):
            return layout, weights
    raise ModelError(f"{path}: it lacks some of C3D's layers, as {', '.join(LAYOUTS)} name them; {WHERE}")


def _read_pca(path: str, dim: int, device: "torch.device") -> tuple["torch.Tensor", "torch.Tensor"]:
    import h5py
    import torch

    try:
        with h5py.File(path) as file:
            mean = file["data/x_mean"][:].reshape(dim)
            axes = file["data/U"][:, :PCA_DIM]
    except (OSError, KeyError, ValueError) as error:
        raise ModelError(f"{path}: this is no PCA of fc6; give ActivityNet's PCA_activitynet_v1-3.hdf5") from error
    return torch.tensor(mean).float().to(device), torch.tensor(axes).float().to(device)
