"""Any picture model of transformers, such as DINOv2, or model of pictures and text, such as CLIP.

The decoder scales and crops as the model's image processor says, and the processor does the rest. A model that
takes any aspect ratio (NaFlex) is shown squares.
"""

import math
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from reelmill.models.encoders.base import Encoder
from reelmill.models.encoders.contract import EncoderId, ModelError, PictureModel, View
from reelmill.models.loading import loaded_once
from reelmill.models.runtime import hub, in_torch
from reelmill.models.vectors import unit

if TYPE_CHECKING:
    import torch

    from reelmill.models.runtime.torch_lanes import Tower

PROCESSORS = ("preprocessor_config.json", "processor_config.json")
BICUBIC = 3  # as Pillow numbers its filters
CONVNEXT_SQUASHES_FROM = 384
SENTENCES_AT_ONCE = 64


class TransformersModel(Encoder):
    extra = "torch"

    def __init__(self, identity: EncoderId) -> None:
        super().__init__(identity)
        hub.check_unchanged(identity)
        hub.first_file(identity, *PROCESSORS)
        self._folder = hub.model_file(identity, hub.CONFIG).parent
        self._config = self._pretrained("AutoConfig")
        self._processor = self._pretrained("AutoImageProcessor")
        self._answering = threading.Lock()  # a tokenizer serves one thread at a time
        self.view = _view_of(self._processor, identity.model)

    @classmethod
    def recognises(cls, identity: EncoderId) -> bool:
        return "model_type" in hub.config_if_any(identity) and hub.has_file(identity, *PROCESSORS)

    @classmethod
    def reads_text(cls, identity: EncoderId) -> bool:
        return {"text_config", "vision_config"} <= hub.read_config(identity).keys()

    def picture_model(self, *, threads: int, device: str, exact: bool) -> PictureModel:
        return in_torch.picture_model(self.tower, self.view, threads=threads, device=device, exact=exact)

    def tower(self, device: "torch.device", dtype: "torch.dtype") -> "Tower":
        network, lacks_pooler = self._network(device, dtype)
        forward = network.get_image_features if self.reads_text(self.identity) else network
        has_class_token = any("cls_token" in name for name, _ in network.named_parameters())

        def run(pixels: "torch.Tensor") -> "torch.Tensor":
            inputs = self._processor(
                pixels[:, 0].byte(),
                do_resize=False,
                do_center_crop=False,
                input_data_format="channels_first",
                return_tensors="pt",
            )
            output = forward(**inputs.to(device, dtype))
            if not lacks_pooler and getattr(output, "pooler_output", None) is not None:
                return output.pooler_output.flatten(1)
            states = output.last_hidden_state  # (batch, tokens, dim) or (batch, dim, height, width)
            if states.ndim == 4:
                return states.mean(dim=(2, 3))
            return states[:, 0] if has_class_token else states.mean(dim=1)

        return run

    def encode_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        import torch

        network, _ = self._network(torch.device("cpu"), torch.float32)
        vectors = []
        for start in range(0, len(sentences), SENTENCES_AT_ONCE):
            with self._answering, torch.inference_mode():
                tokens = self._tokens(sentences[start : start + SENTENCES_AT_ONCE])
                vectors.append(network.get_text_features(**tokens).pooler_output.numpy())
        return unit(np.concatenate(vectors))

    def _tokens(self, sentences: Sequence[str]) -> Any:
        tokenizer = self._tokenizer()
        length = min(tokenizer.model_max_length, self._config.text_config.max_position_embeddings)
        options = {"max_length": length, "truncation": True, "return_tensors": "pt"}
        if self._config.model_type.startswith("siglip"):  # it learned from lower case, and reads its padding
            lowered = [sentence.lower() for sentence in sentences]
            return tokenizer(lowered, padding="max_length", return_attention_mask=False, **options)
        return tokenizer(list(sentences), padding=True, **options)

    @loaded_once()
    def _tokenizer(self) -> Any:
        hub.fetch_tokenizer(self.identity)
        return self._pretrained("AutoTokenizer")

    @loaded_once()
    def _network(self, device: "torch.device", dtype: "torch.dtype") -> tuple[Any, bool]:
        """With whether its pooler is untrained, as in a classifier's checkpoint."""
        hub.weight_files(self.identity, or_pickled=True)
        network, report = self._pretrained("AutoModel", dtype=dtype, weights_only=True, output_loading_info=True)
        missing = sorted(report["missing_keys"])
        if needed := [name for name in missing if not name.startswith("pooler.")]:
            raise ModelError(f"{self.identity.model}: its weights lack {needed[0]}; name a whole model")
        if self.reads_text(self.identity) and not hasattr(network, "get_text_features"):
            raise ModelError(f"{self.identity.model}: it gives no vectors for sentences; name a model like CLIP")
        return network.to(device).eval().requires_grad_(False), bool(missing)

    def _pretrained(self, loader: str, **options: Any) -> Any:
        load = getattr(hub.quiet_transformers(), loader).from_pretrained
        try:
            return load(self._folder, trust_remote_code=False, **options)
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise ModelError(
                f"{self.identity.model}: transformers cannot load it ({cause}); "
                "name a model that transformers has built in, since reelmill runs no code that comes with a model"
            ) from error


def _view_of(processor: Any, model: str) -> View:
    settings = processor.to_dict()
    bicubic = settings.get("resample") == BICUBIC
    if patches := settings.get("max_num_patches"):
        return View(math.isqrt(patches) * settings["patch_size"], bicubic=bicubic)
    size = settings.get("size") or {}
    shortest = size.get("shortest_edge")
    if shortest and (share := settings.get("crop_pct")) and not settings.get("do_center_crop"):  # as ConvNeXt's does
        if shortest >= CONVNEXT_SQUASHES_FROM:
            return View(shortest, bicubic=bicubic)
        return View(shortest, int(shortest / share), squash=False, bicubic=bicubic)
    scaled_to = shortest or _side_of(size)
    side = _side_of(settings.get("crop_size") or {}) if settings.get("do_center_crop") else _side_of(size)
    if not (side and scaled_to and scaled_to >= side):
        raise ModelError(f"{model}: its image processor does not give squares of one size; name a model whose does")
    return View(side, int(scaled_to / (settings.get("crop_pct") or 1)), squash=not shortest, bicubic=bicubic)


def _side_of(size: dict[str, int]) -> int | None:
    return size.get("height") if size.get("height") == size.get("width") else None
