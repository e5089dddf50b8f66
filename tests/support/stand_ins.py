"""Small files in the real formats of the models and features that cannot be had here."""

import json

import h5py
import numpy as np
import safetensors.torch
import torch
from torch import nn

TOPICS = "dog cat car sea sky tree horse piano".split()


class SmallC3d(nn.Module):
    """C3D's layers as its paper lists them, with few channels."""

    def __init__(self):
        super().__init__()
        widths = [3, 4, 8, 8, 8, 8, 8, 8, 8]
        layers = []
        pools = {
            0: nn.MaxPool3d((1, 2, 2)),
            **dict.fromkeys((1, 3, 5), nn.MaxPool3d(2)),
            7: nn.MaxPool3d(2, padding=(0, 1, 1)),
        }
        for n in range(8):
            layers += [
                nn.Conv3d(widths[n], widths[n + 1], 3, padding=1),
                nn.ReLU(),
                *([pools[n]] if n in pools else []),
            ]
            nn.init.kaiming_normal_(layers[-2 - (n in pools)].weight)
        self.features = nn.Sequential(*layers)
        self.classifier = nn.Sequential(nn.Linear(128, 24), nn.ReLU())

    def forward(self, x):
        return self.classifier(self.features(x).flatten(1))

    def save_as(self, path, layers):
        names = [f"{layer}.{part}" for layer in layers for part in ("weight", "bias")]
        torch.save(dict(zip(names, self.state_dict().values(), strict=True)), path)
        return path


def write_c3d(path):
    torch.manual_seed(0)
    torch.save(SmallC3d().state_dict(), path)
    return path


def write_timm(folder, seed):
    import timm

    torch.manual_seed(seed)
    model = timm.create_model("test_resnet")
    model.pretrained_cfg.update(input_size=(3, 64, 64), crop_pct=0.8)
    timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
    return folder


def write_roberta(folder):
    import tokenizers
    import transformers

    torch.manual_seed(0)
    vocabulary = {word: n for n, word in enumerate(["<s>", "<pad>", "<unk>", "a", "and", *TOPICS])}
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.RobertaModel(transformers.RobertaConfig(vocab_size=len(vocabulary), **shape)).save_pretrained(folder)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def write_glove(path, words=("a", "and", "man", "the", *TOPICS), dim=16):
    vectors = np.random.default_rng(0).normal(size=(len(words), dim))
    path.write_text(
        "".join(f"{word} {' '.join(f'{x:.4f}' for x in row)}\n" for word, row in zip(words, vectors, strict=True))
    )
    return path


def write_bigfile(folder, ids, vectors):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "shape.txt").write_text("{} {}".format(*np.shape(vectors)))
    (folder / "id.txt").write_text(" ".join(ids))
    np.asarray(vectors, "<f4").tofile(folder / "feature.bin")
    return folder


def write_activitynet(path, features):
    with h5py.File(path, "w") as file:
        for video, steps in features.items():
            file[f"{video}/c3d_features"] = steps
    return path


def write_transformers(folder, kind):
    """A tiny model with its processor, and its tokenizer if it reads text."""
    import tokenizers
    import transformers

    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = shape | {"image_size": 32, "patch_size": 8}
    words = ["<pad>", "<unk>", "a", *TOPICS, "</s>"]
    text = shape | {"vocab_size": len(words), "max_position_embeddings": 8, "eos_token_id": len(words) - 1}
    square = {"height": 32, "width": 32}
    if kind == "clip":
        model = transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=vision))
        processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=square)
    elif kind == "naflex":
        vision = shape | {"num_patches": 16, "patch_size": 8}
        model = transformers.Siglip2Model(transformers.Siglip2Config(text_config=text, vision_config=vision))
        processor = transformers.Siglip2ImageProcessor(patch_size=8, max_num_patches=16)
    elif kind == "siglip":  # with an activation that reelmill's own graph lacks
        vision["hidden_act"] = "relu"
        model = transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=vision))
        processor = transformers.SiglipImageProcessor(size=square)
    elif kind == "dinov2":
        model = transformers.Dinov2Model(transformers.Dinov2Config(**vision))
        processor = transformers.BitImageProcessor(size={"shortest_edge": 40}, crop_size=square)
    elif kind == "vit classifier":
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**vision))
        processor = transformers.ViTImageProcessor(size=square)
    else:
        model = transformers.ResNetModel(transformers.ResNetConfig(hidden_sizes=[8, 16], depths=[1, 1]))
        processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.8)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    if hasattr(model, "get_text_features"):
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: n for n, w in enumerate(words)}, "<unk>"))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        end = [("</s>", len(words) - 1)]
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=end)
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)
    return folder


def write_open_clip(folder, **preprocessing):
    import open_clip

    torch.manual_seed(0)
    config = {
        "embed_dim": 16,
        "vision_cfg": {"image_size": 32, "patch_size": 8, "width": 16, "head_width": 8, "layers": 1},
        "text_cfg": {"context_length": 8, "width": 16, "heads": 2, "layers": 1},
    }
    folder.mkdir()
    safetensors.torch.save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": preprocessing}))
    return folder
