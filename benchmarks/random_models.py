"""Networks of the real shapes with random weights, saved as their publishers save them."""

import itertools
import json
from pathlib import Path

import safetensors.torch
import timm
import torch
import transformers

from reelmill.models.encoders import c3d
from reelmill.models.runtime.cpu import synthetic_pictures

TINY_TOWER = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}


def siglip(folder: Path, *, small: bool) -> Path:
    """SigLIP 2 B/16's picture tower. No sentence is encoded, so the text tower is a token one."""
    vision = {**TINY_TOWER, "image_size": 64} if small else {}
    config = transformers.SiglipConfig(text_config={**TINY_TOWER, "vocab_size": 64}, vision_config=vision)
    transformers.SiglipModel(config).save_pretrained(folder)
    (folder / "tokenizer.model").touch()
    return folder


def convnet(folder: Path, architecture: str) -> Path:
    """Its batch norms are fitted to some pictures, or a deep network's activations would pass fp16's range."""
    network = timm.create_model(architecture)
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            torch.nn.init.constant_(layer.weight, 0.2 if name.endswith("bn3") else 1)
    with torch.no_grad():
        network(torch.tensor(synthetic_pictures(128)).permute(0, 3, 1, 2) / 64 - 2)
    folder.mkdir()
    safetensors.torch.save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": architecture, "num_classes": 1000, "pretrained_cfg": network.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def c3d_checkpoint(file: Path, *, small: bool) -> Path:
    widths = [3, *(width // (32 if small else 1) for width in (64, 128, 256, 256, 512, 512, 512, 512))]
    shapes = [(out, given, 3, 3, 3) for given, out in itertools.pairwise(widths)]
    shapes.append((8 * widths[-1], 16 * widths[-1]))
    weights = {}
    for layer, shape in zip(c3d.LAYOUTS["DavideA"].layers, shapes, strict=True):
        weights[f"{layer}.weight"] = torch.nn.init.kaiming_normal_(torch.empty(shape))
        weights[f"{layer}.bias"] = torch.zeros(shape[0])
    torch.save(weights, file)
    return file
