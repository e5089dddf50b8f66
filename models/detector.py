"""Objects and their boxes, by DETR (Carion et al., 2020). On a CPU it runs in ONNX Runtime, with an int8 backbone."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from reelmill.models.encoders.contract import EncoderId
from reelmill.models.runtime import convnet, cpu, hub
from reelmill.models.runtime.batching import GPU_LINGER_S, Batcher
from reelmill.models.runtime.devices import CPU
from reelmill.models.runtime.machine import usable_cores

FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
LONGEST_SIDE = 512  # a keyframe has 320; DETR finds more in a larger picture, and its cost grows with the area
PROOF_SIDE = 96  # the least that leaves the last 3x3 convolutions a whole neighbourhood
EDGES = ("left", "top", "right", "bottom")

GPU_BATCH_SIZE = 32

# For each picture of (height, width, 3) uint8: every detection's label, score and box.
Detect = Callable[[list[np.ndarray]], Iterable[Sequence[Any]]]


class Detector:
    def __init__(self, identity: EncoderId, *, device: str, exact: bool) -> None:
        hub.check_unchanged(identity)
        folder = hub.model_folder(identity.model, identity.revision, FILES)
        config = json.loads(Path(folder, "config.json").read_text())
        self._names = config.get("id2label", {})
        self._detect: Detect
        if device != CPU:
            self._detect = Batcher([_in_torch(folder, device)], GPU_BATCH_SIZE, GPU_LINGER_S).map
        elif config["model_type"] != "detr":  # another kind may not survive being traced at one size
            self._detect = _in_torch(folder, CPU)
        else:
            name = f"{identity.name}.{'fp32' if exact else 'int8'}"
            session = cpu.converted_session(name, lambda: _exported(identity, exact=exact), proof_length=PROOF_SIDE)
            pool = ThreadPoolExecutor(usable_cores(), "reelmill-detector")  # so that one long video uses every core
            self._detect = partial(pool.map, lambda pixels: session.run(None, {"input": pixels}))

    def detect(self, pictures: Iterable[Image.Image], min_score: float) -> Iterator[list[dict[str, Any]]]:
        """For each picture, its objects' labels, scores, and edges as shares of it."""
        scaled = [np.array(ImageOps.contain(picture, (LONGEST_SIDE, LONGEST_SIDE))) for picture in pictures]
        for detections in self._detect(scaled):
            yield [
                {
                    "label": self._names.get(str(label), f"label_{label}").lower(),
                    "score": score,
                    **dict(zip(EDGES, box, strict=True)),
                }
                for label, score, box in zip(*(part.tolist() for part in detections), strict=True)
                if score > min_score
            ]


def _network(folder: str, device: str) -> Callable[[Any], list[tuple[Any, ...]]]:
    """It takes (batch, height, width, 3) uint8."""
    import torch

    from reelmill.models.runtime import cuda

    torch.set_num_threads(1)  # a worker runs a batch on each core
    transformers = hub.quiet_transformers()
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    model = transformers.AutoModelForObjectDetection.from_pretrained(folder, dtype=torch.float32)
    model.eval().requires_grad_(False)
    scaling = (processor.image_mean, processor.image_std) if processor.do_normalize else ([0.0] * 3, [1.0] * 3)

    def outputs(pixels: Any) -> Any:
        mean, std = (255 * torch.tensor(values, device=model.device) for values in scaling)
        return model(pixel_values=((pixels.to(model.device) - mean) / std).permute(0, 3, 1, 2))

    def detect(pixels: Any) -> list[tuple[Any, ...]]:
        found = outputs(pixels)
        found.logits = found.logits.cpu()
        found.pred_boxes = found.pred_boxes.cpu()
        each = processor.post_process_object_detection(found, -1)
        return [(its["labels"], its["scores"], its["boxes"].clamp(0, 1)) for its in each]

    def answer() -> Any:
        # The mean over the queries, since some kinds choose theirs by scores that rounding can reorder.
        return outputs(torch.from_numpy(cpu.synthetic_pictures(LONGEST_SIDE // 2))).logits.mean(dim=1)

    cuda.move_checked(model, device, answer)
    return detect


def _in_torch(folder: str, device: str) -> Detect:
    import torch

    network = _network(folder, device)

    def detect(pictures: list[np.ndarray]) -> Iterator[tuple[Any, ...]]:
        for _, alike in itertools.groupby(pictures, np.shape):  # padding would change what is found
            yield from network(torch.from_numpy(np.stack(list(alike))))

    return detect


def _exported(identity: EncoderId, *, exact: bool) -> bytes:
    from reelmill.models.runtime.int8_backbone import quantised

    hub.check_downloads(identity, FILES)
    folder = hub.model_folder(identity.model, identity.revision, FILES)
    shape = LONGEST_SIDE // 2, LONGEST_SIDE, 3
    network = _network(folder, CPU)
    axes = {"input": {0: "height", 1: "width"}}
    graph = convnet.exported(lambda pixels: network(pixels[None])[0], shape, dynamic_axes=axes)
    return graph if exact else quantised(graph, LONGEST_SIDE)
