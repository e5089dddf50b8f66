"""RoBERTa's token vectors. A trained model keeps its own copy, with the tokenizer, so it needs no download."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch

from reelmill.models import words
from reelmill.models.layers import load_arrays
from reelmill.models.runtime import hub

FILES = ("config.json", "tokenizer.json", "model.safetensors")
MAX_TOKENS = 128
CPU_SENTENCES_AT_ONCE = 32  # of like length: padding is half the work in a batch of captions


class Roberta(torch.nn.Module):
    def __init__(self, network: Any, tokenizer_json: str) -> None:
        super().__init__()
        self.network = network
        self.dim = int(network.config.hidden_size)
        self._tokenizer = tokenizers.Tokenizer.from_str(tokenizer_json)
        self._tokenizer.enable_padding(pad_id=network.config.pad_token_id)
        self._tokenizer.enable_truncation(min(MAX_TOKENS, network.config.max_position_embeddings - 2))
        for name, text in (("config", network.config.to_json_string()), ("tokenizer", tokenizer_json)):
            self.register_buffer(f"{name}_json", torch.tensor(words.pack(text)))

    @classmethod
    def pretrained(cls, model: str) -> "Roberta":
        folder = hub.model_folder(model, None, FILES)
        network = hub.quiet_transformers().AutoModel.from_pretrained(folder, add_pooling_layer=False)
        return cls(network.float(), Path(folder, "tokenizer.json").read_text(encoding="utf-8"))

    @classmethod
    def stored(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> "Roberta":
        transformers = hub.quiet_transformers()
        config = transformers.AutoConfig.for_model(**json.loads(words.unpack(arrays[f"{prefix}config_json"])))
        network = transformers.AutoModel.from_config(config, add_pooling_layer=False)
        load_arrays(network, arrays, f"{prefix}network.")
        return cls(network, words.unpack(arrays[f"{prefix}tokenizer_json"])).eval()

    def forward(self, sentences: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor]:
        """(batch, tokens, dim), and the (batch, tokens) mask of what is no padding."""
        encoded = self._tokenizer.encode_batch(list(sentences))
        device = self.network.device
        ids = torch.tensor([sentence.ids for sentence in encoded], device=device)
        mask = torch.tensor([sentence.attention_mask for sentence in encoded], device=device)
        lengths, order = mask.sum(dim=1).sort(stable=True)
        at_once = CPU_SENTENCES_AT_ONCE if device.type == "cpu" else len(order)
        read = []
        for rows, longest in zip(order.split(at_once), (int(part[-1]) for part in lengths.split(at_once)), strict=True):
            tokens = self.network(ids[rows, :longest], mask[rows, :longest]).last_hidden_state
            read.append(torch.nn.functional.pad(tokens, (0, 0, 0, ids.shape[1] - longest)))
        return torch.cat(read)[order.argsort()], mask.bool()
