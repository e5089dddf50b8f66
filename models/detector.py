"""Objects and their boxes, by DETR (Carion et al., 2020). On a CPU it runs in ONNX Runtime, with an int8 backbone."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from reelmill.models.encoders.contract import EncoderId
from reelmill.models.runtime import convnet, cpu, hub

FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
LONGEST_SIDE = 512  # a keyframe has 320; DETR finds more in a larger picture, and its cost grows with the area
PROOF_SIDE = 96  # the least that leaves the last 3x3 convolutions a whole neighbourhood
EDGES = ("left", "top", "right", "bottom")

Detect = Callable[[np.ndarray], Sequence[Any]]  # (height, width, 3) uint8 -> every detection's label, score and box


class Detector:
    def __init__(self, identity: EncoderId, *, gpu: bool, exact: bool) -> None:
        hub.check_unchanged(identity)
        folder = hub.model_folder(identity.model, identity.revision, FILES)
        config = json.loads(Path(folder, "config.json").read_text())
        self._names = config.get("id2label", {})
        if gpu or config["model_type"] != "detr":  # another kind may not survive being traced at one size
            self._detect = _in_torch(folder, gpu=gpu)
            return
        name = f"{identity.name}.{'fp32' if exact else 'int8'}"
        session = cpu.converted_session(name, lambda: _exported(identity, exact=exact), proof_length=PROOF_SIDE)
        self._detect = lambda pixels: session.run(None, {"input": pixels})

    def detect(self, picture: Image.Image, min_score: float) -> list[dict[str, Any]]:
        """Each object's label, score, and edges as shares of the picture."""
        detections = self._detect(np.array(ImageOps.contain(picture, (LONGEST_SIDE, LONGEST_SIDE))))
        return [
            {
                "label": self._names.get(str(label), f"label_{label}").lower(),
                "score": score,
                **dict(zip(EDGES, box, strict=True)),
            }
            for label, score, box in zip(*(part.tolist() for part in detections), strict=True)
            if score > min_score
        ]


def _network(folder: str, *, gpu: bool) -> Callable[[Any], tuple[Any, ...]]:
    import torch

    from reelmill.models.runtime.cuda import usable_device

    torch.set_num_threads(1)  # a worker runs a batch on each core
    transformers = hub.quiet_transformers()
    device = usable_device(gpu=gpu)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    model = transformers.AutoModelForObjectDetection.from_pretrained(folder, dtype=torch.float32)
    model.to(device).eval().requires_grad_(False)
    scaling = (processor.image_mean, processor.image_std) if processor.do_normalize else ([0.0] * 3, [1.0] * 3)
    mean, std = (255 * torch.tensor(values, device=device) for values in scaling)

    def detect(pixels: Any) -> tuple[Any, ...]:
        detections = model(pixel_values=((pixels.to(device) - mean) / std).permute(2, 0, 1)[None])
        (found,) = processor.post_process_object_detection(detections, -1)
        return found["labels"], found["scores"], found["boxes"].clamp(0, 1)

    return detect


def _in_torch(folder: str, *, gpu: bool) -> Detect:
    import torch

    network = _network(folder, gpu=gpu)
    return lambda pixels: network(torch.from_numpy(pixels))


def _exported(identity: EncoderId, *, exact: bool) -> bytes:
    from reelmill.models.runtime.int8_backbone import quantised

    hub.check_downloads(identity, FILES)
    folder = hub.model_folder(identity.model, identity.revision, FILES)
    shape = LONGEST_SIDE // 2, LONGEST_SIDE, 3
    graph = convnet.exported(_network(folder, gpu=False), shape, dynamic_axes={"input": {0: "height", 1: "width"}})
    return graph if exact else quantised(graph, LONGEST_SIDE)
