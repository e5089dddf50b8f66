"""SigLIP 2's picture tower as transformers runs it: what the peers use, and the reference for fidelity."""

import numpy as np
import torch
from transformers import SiglipVisionModel

MODEL = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"  # the one that reelmill downloads
SIDE = 224
BATCH = 16


class Tower:
    def __init__(self, precision: str, threads: int) -> None:
        torch.set_num_threads(threads)
        self.dtype = {"fp32": torch.float32, "bf16": torch.bfloat16}[precision]
        self.model = SiglipVisionModel.from_pretrained(
            MODEL, revision=REVISION, dtype=self.dtype, local_files_only=True
        )

    def __call__(self, pictures: np.ndarray) -> np.ndarray:
        """(batch, side, side, 3) uint8 -> unit vectors, (batch, dim)."""
        with torch.inference_mode():
            pixels = (torch.from_numpy(pictures).permute(0, 3, 1, 2) / 127.5 - 1).to(self.dtype)
            return torch.nn.functional.normalize(self.model(pixel_values=pixels).pooler_output.float()).numpy()
