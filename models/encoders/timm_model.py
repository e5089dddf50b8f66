"""Any timm model's pooled features, with its own preprocessing, averaged over the crops."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from reelmill.models.encoders.base import Encoder
from reelmill.models.encoders.contract import EncoderId, ModelError, PictureModel, View
from reelmill.models.runtime import convnet, hub

if TYPE_CHECKING:
    import torch

    from reelmill.models.runtime.torch_lanes import Tower

ARCHITECTURE = r"timm/[a-z0-9_]+"  # with no weights named
OVERSAMPLING_SHARE = 0.875  # several crops need room to differ, which a model's own margin may not leave


class TimmModel(Encoder):
    extra = "torch"
    settings = ("crops",)

    def __init__(self, identity: EncoderId) -> None:
        hub.check_unchanged(identity)
        super().__init__(identity)
        config = hub.read_config(identity)
        self._settings = settings = config.get("pretrained_cfg", config)
        if "architecture" not in config or len(set(settings["input_size"][1:])) != 1:
            raise ModelError(
                f"{identity.model}: this is no timm model of square input; name one like timm/resnet50.a1_in1k"
            )
        side = settings["input_size"][1]
        share = settings.get("crop_pct", OVERSAMPLING_SHARE)
        self.view = View(
            side,
            scaled_to=int(side / (min(share, OVERSAMPLING_SHARE) if identity.crops > 1 else share)),
            squash=settings.get("crop_mode") == "squash",
            bicubic=settings.get("interpolation") == "bicubic",
            crops=identity.crops,
        )

    @classmethod
    def recognises(cls, identity: EncoderId) -> bool:
        return bool(re.fullmatch(ARCHITECTURE, identity.model)) or "architecture" in hub.config_if_any(identity)

    @classmethod
    def pin(cls, identity: EncoderId) -> EncoderId:
        if re.fullmatch(f"[^/]+|{ARCHITECTURE}", identity.model):
            identity = replace(identity, model=_hub_name(identity.model))
        return super().pin(identity)

    def picture_model(self, *, threads: int, device: str, exact: bool) -> PictureModel:
        return convnet.picture_model(
            self.identity.name, self.tower, self.view, threads=threads, device=device, exact=exact
        )

    def tower(self, device: "torch.device", dtype: "torch.dtype") -> "Tower":
        import timm
        import torch

        from reelmill.models.runtime.winograd import use_winograd

        hub.check_downloads(self.identity, ["model.safetensors"])
        folder = hub.model_file(self.identity, "model.safetensors").parent
        network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0, exportable=True)
        network.to(device, dtype).eval().requires_grad_(False)
        if device.type == "cpu":
            use_winograd(network)
        else:
            network.to(memory_format=torch.channels_last)  # as the pixels come, and as tensor cores want them
        mean, std = (255 * torch.tensor(self._settings[key]).view(3, 1, 1).to(device, dtype) for key in ("mean", "std"))
        return lambda pixels: network((pixels.flatten(0, 1) - mean) / std).view(*pixels.shape[:2], -1).mean(dim=1)


def _hub_name(model: str) -> str:
    """`resnet50` stands for timm's default weights of that architecture."""
    import timm

    name = model.removeprefix("timm/")
    settings = timm.get_pretrained_cfg(name) if timm.is_model(name) and "." not in name else None
    return str(settings.hf_hub_id) if settings and settings.hf_hub_id else f"timm/{name}"
