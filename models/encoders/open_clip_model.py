"""An OpenCLIP checkpoint, such as Perception Encoder, with its own preprocessing and tokenizer."""

from collections.abc import Sequence
from dataclasses import replace
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from reelmill.models.encoders.base import Encoder
from reelmill.models.encoders.contract import EncoderId, ModelError, PictureModel, View
from reelmill.models.loading import loaded_once
from reelmill.models.runtime import hub, in_torch

if TYPE_CHECKING:
    import torch

    from reelmill.models.runtime.torch_lanes import Tower

CONFIG = "open_clip_config.json"
WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
DEFAULT_SIDE = 224
SENTENCES_AT_ONCE = 64


class OpenClipModel(Encoder):
    extra = "torch"

    def __init__(self, identity: EncoderId) -> None:
        super().__init__(identity)
        hub.check_unchanged(identity)
        config = hub.read_config(identity, CONFIG)
        self._source = f"local-dir:{hub.model_file(identity, CONFIG).parent}"
        self._text_config = config.get("model_cfg", {}).get("text_cfg", {})
        if other := self._text_config.get("hf_model_name"):
            raise ModelError(
                f"{identity.model}: its text tower is defined by {other}, which its revision does not pin; "
                "name a checkpoint with a text tower of OpenCLIP's own"
            )
        self._answering = Lock()  # a tokenizer serves one thread at a time
        self.view = _view_of(config, identity.model)

    @classmethod
    def recognises(cls, identity: EncoderId) -> bool:
        return hub.has_file(identity, CONFIG)

    @classmethod
    def pin(cls, identity: EncoderId) -> EncoderId:
        return replace(identity, revision=hub.current_revision(identity.model, identity.revision, config=CONFIG))

    def picture_model(self, *, threads: int, device: str, exact: bool) -> PictureModel:
        return in_torch.picture_model(self.tower, self.view, threads=threads, device=device, exact=exact)

    def tower(self, device: "torch.device", dtype: "torch.dtype") -> "Tower":
        import open_clip
        import torch

        network = self._network(device, dtype)
        settings = open_clip.get_model_preprocess_cfg(network)
        mean, std = (255 * torch.tensor(settings[key]).view(3, 1, 1).to(device, dtype) for key in ("mean", "std"))
        return lambda pixels: network.encode_image((pixels[:, 0] - mean) / std)

    def encode_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        import torch

        network = self._network(torch.device("cpu"), torch.float32)
        vectors = []
        for start in range(0, len(sentences), SENTENCES_AT_ONCE):
            with self._answering, torch.inference_mode():
                tokens = self._tokenizer()(list(sentences[start : start + SENTENCES_AT_ONCE]))
                vectors.append(network.encode_text(tokens, normalize=True).numpy())
        return np.concatenate(vectors)

    @loaded_once()
    def _tokenizer(self) -> Any:
        import open_clip

        if self._text_config.get("hf_tokenizer_name"):
            hub.fetch_tokenizer(self.identity)
            # OpenCLIP cannot tell transformers to refuse a model's code, and transformers would then ask the user.
            for file in hub.model_file(self.identity, CONFIG).parent.glob("*config.json"):
                if "auto_map" in hub.read_config(self.identity, file.name):
                    raise ModelError(f"{file}: it names code of its own, which reelmill never runs; name another model")
        return open_clip.get_tokenizer(self._source)

    @loaded_once()
    def _network(self, device: "torch.device", dtype: "torch.dtype") -> Any:
        import open_clip

        hub.first_file(self.identity, *WEIGHTS)
        network = open_clip.create_model(self._source, require_pretrained=True, weights_only=True)
        return network.to(device, dtype).eval().requires_grad_(False)


def _view_of(config: dict[str, Any], model: str) -> View:
    preprocessing = config.get("preprocess_cfg", {})
    resizing = preprocessing.get("resize_mode", "shortest")
    sides = set(np.ravel(config.get("model_cfg", {}).get("vision_cfg", {}).get("image_size", DEFAULT_SIDE)).tolist())
    if len(sides) != 1 or resizing not in ("shortest", "squash"):
        raise ModelError(
            f"{model}: it takes oblong or padded pictures; name a model that crops or squashes to a square"
        )
    return View(sides.pop(), squash=resizing == "squash", bicubic=preprocessing.get("interpolation") != "bilinear")
