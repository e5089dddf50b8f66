"""SigLIP and SigLIP 2 at a fixed resolution: pictures and sentences in one joint space."""

import functools
import string
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
import sentencepiece

from reelmill.models.encoders.base import Encoder
from reelmill.models.encoders.contract import EncoderId, ModelError, PictureModel, View
from reelmill.models.encoders.rehearsal import rehearse
from reelmill.models.loading import loaded_once
from reelmill.models.runtime import cpu, hub, in_torch
from reelmill.models.runtime.checkpoint import Checkpoint
from reelmill.models.runtime.devices import CPU
from reelmill.models.runtime.kernel import targets
from reelmill.models.runtime.machine import usable_cores

if TYPE_CHECKING:
    import torch

    from reelmill.models.runtime.onnx_graph import Graph
    from reelmill.models.runtime.torch_lanes import Tower

# transformers leaves these out of config.json.
DEFAULTS = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "image_size": 224,
    "max_position_embeddings": 64,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
}
TOKENIZER = "tokenizer.model"
SIGLIP_1_TOKENIZER = "spiece.model"
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
MOST_PARAMETERS = 2**31 // 4  # of one tower in fp32: an ONNX graph is built as one message of at most 2 GiB
MANY_SENTENCES = 32


class Siglip(Encoder):
    shares_stills = True
    rounds_in_bulk = True

    def __init__(self, identity: EncoderId) -> None:
        hub.check_unchanged(identity)
        super().__init__(identity)
        config = hub.read_config(identity)
        if config.get("model_type") != "siglip":
            raise ModelError(
                f"{identity.model}: this is a {config.get('model_type')} model; "
                "name a fixed-resolution SigLIP, such as google/siglip2-base-patch16-224, or leave `family` out"
            )
        self._config = _towers(config)
        self._weight_files = hub.weight_files(identity)
        self._tokenizer_file = hub.first_file(identity, TOKENIZER, SIGLIP_1_TOKENIZER)
        self._is_siglip_1 = self._tokenizer_file.name == SIGLIP_1_TOKENIZER
        self._answering = threading.Lock()  # one query already has the cores
        self.view = View(self._config["vision"]["image_size"], bicubic=self._is_siglip_1)

    @classmethod
    def recognises(cls, identity: EncoderId) -> bool:
        config = hub.config_if_any(identity)
        return (
            config.get("model_type") == "siglip"
            and not any(map(_why_not_converted, _towers(config).values()))
            and hub.has_file(identity, TOKENIZER, SIGLIP_1_TOKENIZER)
        )

    def picture_model(self, *, threads: int, device: str, exact: bool) -> PictureModel:
        if device != CPU:
            return in_torch.picture_model(self.tower, self.view, threads=threads, device=device, exact=exact)
        path = "fp32" if exact else self.fastest_path()
        return PictureModel([self.cpu_tower(path)] * threads, 1, "cpu", "fp32" if path == "fp32" else "int8")

    def fastest_path(self) -> str:
        def load(path: str) -> cpu.Run:
            if path in targets.TARGETS:
                rehearse(self.identity, path)
            return self.cpu_tower(path)

        return cpu.fastest_faithful(self.identity.name, self.int8_paths(), load, self.view.side)

    def int8_paths(self) -> list[str]:
        """ONNX Runtime's, and the kernel's for each kind of instructions that this CPU has."""
        vision = self._config["vision"]
        shape = vision.get("hidden_size", 768), vision["num_attention_heads"]
        return ["int8", *(name for name in targets.supported() if targets.suits(targets.TARGETS[name], *shape))]

    def cpu_tower(self, path: str) -> cpu.Run:
        """`path` is fp32, or one of `int8_paths`."""
        name = f"{self.identity.name}.pictures.{path}"
        build = functools.partial(self._graph, "vision")
        if path in targets.TARGETS:
            from reelmill.models.runtime.kernel import stages

            return stages.converted(name, build, targets.TARGETS[path])
        return cpu.converted(name, lambda: build(_plain_graph(path)))

    def tower(self, device: "torch.device", dtype: "torch.dtype") -> "Tower":
        transformers = hub.quiet_transformers()
        model = transformers.SiglipVisionModel.from_pretrained(self._weight_files[0].parent, dtype=dtype).to(device)
        return lambda pixels: model(pixel_values=pixels[:, 0] / 127.5 - 1).pooler_output

    def encode_sentences(self, sentences: Sequence[str], *, in_bulk: bool = False) -> np.ndarray:
        """`in_bulk` is for training: int8, with a cosine of about 0.996 to the true vector."""
        checkpoint = Checkpoint(hub.weight_files(self.identity))  # checked again, as the token table is read anew
        positions = checkpoint.read("text_model.embeddings.position_embedding.weight")
        # A few sentences share the cores, for a quick answer. Of many, each core takes its own.
        many = len(sentences) >= MANY_SENTENCES
        threads = 1 if many else min(usable_cores(physical=True), 4)
        tower = self._text_tower("int8" if in_bulk else "fp32", threads)

        @functools.lru_cache(4096)
        def embedding(token: int) -> np.ndarray:
            return checkpoint.read("text_model.embeddings.token_embedding.weight", slice(token, token + 1))

        def encode(sentence: str) -> np.ndarray:
            return tower((np.concatenate(list(map(embedding, self.tokens(sentence)))) + positions)[None])

        if not many:
            with self._answering:
                return np.concatenate(list(map(encode, sentences)))
        with ThreadPoolExecutor(usable_cores()) as pool:
            return np.concatenate(list(pool.map(encode, sentences)))

    def tokens(self, sentence: str) -> list[int]:
        """Lower case, ended and padded to full length, as in training."""
        length = self._config["text"]["max_position_embeddings"]
        end = self._tokenizer.eos_id()
        padding = end if self._is_siglip_1 else self._tokenizer.pad_id()
        text = sentence.translate(NO_PUNCTUATION) if self._is_siglip_1 else sentence
        ids = [*self._tokenizer.encode(" ".join(text.lower().split()))[: length - 1], end]
        return ids + [padding] * (length - len(ids))

    @functools.cached_property
    def _tokenizer(self) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_file=str(self._tokenizer_file))

    @loaded_once()
    def _text_tower(self, precision: str, threads: int) -> cpu.Run:
        name = f"{self.identity.name}.text.{precision}"
        return cpu.converted(name, lambda: self._graph("text", _plain_graph(precision)), threads=threads)

    def _graph(self, tower: str, graph: "Graph") -> bytes:
        from reelmill.models.encoders.siglip_graph import picture_graph, text_graph

        if reason := _why_not_converted(self._config[tower]):
            raise ModelError(f"{self.identity.model}: its {tower} tower {reason}; give it `family: transformers`")
        hub.check_downloads(self.identity, [file.name for file in self._weight_files])
        checkpoint = Checkpoint(self._weight_files)
        build = {"vision": picture_graph, "text": text_graph}[tower]
        return build(graph, lambda name: checkpoint.read(f"{tower}_model.{name}"), self._config[tower])


def _towers(config: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {tower: DEFAULTS | config.get(f"{tower}_config", {}) for tower in ("vision", "text")}


def _why_not_converted(tower: dict[str, Any]) -> str | None:
    from reelmill.models.encoders.siglip_graph import ACTIVATIONS

    width = tower["hidden_size"]
    if tower["num_hidden_layers"] * width * (4 * width + 2 * tower["intermediate_size"]) >= MOST_PARAMETERS:
        return "is too large to convert"
    return None if tower["hidden_act"] in ACTIVATIONS else f"has the activation {tower['hidden_act']}"


def _plain_graph(precision: str) -> "Graph":
    from reelmill.models.runtime.onnx_graph import Graph

    return Graph(int8=precision == "int8")
