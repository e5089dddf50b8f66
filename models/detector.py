"""Objects and their boxes, by DETR (Carion et al., 2020)."""

from typing import Any

import torch
from PIL import Image, ImageOps

from reelmill.models.encoders import hub

FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
LONGEST_SIDE = 512  # a keyframe has 320; DETR finds more in a larger picture, and its cost grows with the area


class Detector:
    def __init__(self, model: str, revision: str | None, device: str) -> None:
        folder, transformers = hub.model_folder(model, revision, FILES), hub.quiet_transformers()
        self._processor = transformers.AutoImageProcessor.from_pretrained(folder)
        self._network = transformers.AutoModelForObjectDetection.from_pretrained(folder).to(device).eval()

    def detect(self, picture: Image.Image, min_score: float) -> list[dict[str, Any]]:
        """Each object's label, score, and edges as shares of the picture."""
        scaled = ImageOps.contain(picture, (LONGEST_SIDE, LONGEST_SIDE))
        pixels = self._processor(scaled, do_resize=False, return_tensors="pt").to(self._network.device)
        with torch.inference_mode():
            (found,) = self._processor.post_process_object_detection(self._network(**pixels), min_score)
        names, boxes = self._network.config.id2label, found["boxes"].clamp(0, 1).tolist()
        return [
            {
                "label": names[label].lower(),
                "score": score,
                **dict(zip(("left", "top", "right", "bottom"), box, strict=True)),
            }
            for label, score, box in zip(found["labels"].tolist(), found["scores"].tolist(), boxes, strict=True)
        ]
