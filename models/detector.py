"""Objects and their boxes, by DETR (Carion et al., 2020). On a CPU it runs in ONNX Runtime, with an int8 backbone."""

import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from reelmill.models.encoders import convnet, cpu, hub
from reelmill.models.encoders.contract import EncoderId

FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
LONGEST_SIDE = 512  # a keyframe has 320; DETR finds more in a larger picture, and its cost grows with the area
EDGES = ("left", "top", "right", "bottom")
BACKBONE = ["Conv", "Add", "Relu", "MaxPool"]

Find = Callable[[np.ndarray], Sequence[Any]]  # (height, width, 3) uint8 -> every guess's label, score and box


class Detector:
    def __init__(self, identity: EncoderId, *, gpu: bool, exact: bool) -> None:
        hub.check_unchanged(identity)
        folder = hub.model_folder(identity.model, identity.revision, FILES)
        config = json.loads(Path(folder, "config.json").read_text())
        self._names = config.get("id2label", {})
        if gpu or config["model_type"] != "detr":  # another kind may not survive being traced at one size
            self._find = _in_torch(folder, "cuda" if gpu else "cpu")
            return
        name = f"{identity.name}.{'fp32' if exact else 'int8'}"
        session = cpu.converted_session(name, lambda: _exported(folder) if exact else _quantised(_exported(folder)))
        self._find = lambda pixels: session.run(None, {"input": pixels})

    def detect(self, picture: Image.Image, min_score: float) -> list[dict[str, Any]]:
        """Each object's label, score, and edges as shares of the picture."""
        guesses = self._find(np.array(ImageOps.contain(picture, (LONGEST_SIDE, LONGEST_SIDE))))
        return [
            {
                "label": self._names.get(str(label), f"label_{label}").lower(),
                "score": score,
                **dict(zip(EDGES, box, strict=True)),
            }
            for label, score, box in zip(*(part.tolist() for part in guesses), strict=True)
            if score > min_score
        ]


def _network(folder: str, device: str) -> Callable[[Any], tuple[Any, ...]]:
    import torch

    torch.set_num_threads(1)  # a worker runs a batch on each core
    transformers = hub.quiet_transformers()
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    model = transformers.AutoModelForObjectDetection.from_pretrained(folder).to(device).eval().requires_grad_(False)
    scaling = (processor.image_mean, processor.image_std) if processor.do_normalize else ([0.0] * 3, [1.0] * 3)
    mean, std = (255 * torch.tensor(values, device=device) for values in scaling)

    def find(pixels: Any) -> tuple[Any, ...]:
        guesses = model(pixel_values=((pixels.to(device) - mean) / std).permute(2, 0, 1)[None])
        (found,) = processor.post_process_object_detection(guesses, -1)
        return found["labels"], found["scores"], found["boxes"].clamp(0, 1)

    return find


def _in_torch(folder: str, device: str) -> Find:
    import torch

    network = _network(folder, device)
    return lambda pixels: network(torch.from_numpy(pixels))


def _exported(folder: str) -> bytes:
    shape = LONGEST_SIDE // 2, LONGEST_SIDE, 3
    return convnet.exported(_network(folder, "cpu"), shape, dynamic_axes={"input": {0: "height", 1: "width"}})


def _quantised(graph: bytes) -> bytes:
    """Up to the last convolution. Ranges come from made-up pictures, and 7-bit weights cannot saturate any CPU."""
    import onnx
    from onnxruntime import quantization

    feed = iter({"input": picture} for picture in cpu.made_up_pictures(LONGEST_SIDE))
    with tempfile.TemporaryDirectory() as folder:
        traced, plain, small = (Path(folder, f"{name}.onnx") for name in ("traced", "plain", "small"))
        traced.write_bytes(graph)
        quantization.quant_pre_process(traced, plain, skip_symbolic_shape=True)
        nodes = onnx.load(plain).graph.node
        convolutions, backbone = [node for node in nodes if node.op_type == "Conv"], []
        reached = {convolutions[0].input[0]}
        for node in nodes:
            if node.op_type in BACKBONE and reached.intersection(node.input) and node != convolutions[-1]:
                backbone.append(node.name)
                reached.update(node.output)
        quantization.quantize_static(
            plain,
            small,
            SimpleNamespace(get_next=lambda: next(feed, None)),
            op_types_to_quantize=BACKBONE,
            nodes_to_quantize=backbone,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return small.read_bytes()
