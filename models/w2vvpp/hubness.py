"""Nearest neighbour normalisation (Chowdhury et al., 2024): a clip that matches just any caption is held back.

    score(query, clip) = cos(query, clip) - weight * (mean of the clip's k highest cosines to the training captions)

In a pretrained space, every caption leans towards the captions' mean. So moving a clip's vector away from that mean
subtracts its bias, and search needs nothing but vectors.
"""

from collections.abc import Mapping

import numpy as np

from reelmill.models.vectors import evenly, unit

BANK_SENTENCES = 8192
NEAREST_SHARE = 1 / 80  # many more than one video has, or its own captions would count against it
WEIGHT = 0.5
CLIPS_AT_ONCE = 1024


def fitted(sentences: np.ndarray, clips: np.ndarray) -> dict[str, np.ndarray]:
    """From unit vectors of the training data."""
    bank = evenly(sentences, BANK_SENTENCES).astype(np.float16)
    return {"hub_bank": bank, "hub_usual": _hubness(bank, clips).mean(keepdims=True)}


def held_back(arrays: Mapping[str, np.ndarray], clips: np.ndarray) -> np.ndarray:
    bank = arrays["hub_bank"]
    mean = bank.mean(axis=0, dtype=np.float32)
    bias = WEIGHT * (_hubness(bank, clips) - arrays["hub_usual"])
    return unit(clips - bias[:, None] * mean / (mean @ mean))


def _hubness(bank: np.ndarray, clips: np.ndarray) -> np.ndarray:
    nearest = int(np.ceil(NEAREST_SHARE * len(bank)))
    sentences = bank.astype(np.float32).T
    parts = np.array_split(clips, len(clips) // CLIPS_AT_ONCE + 1)
    return np.concatenate([np.partition(part @ sentences, -nearest)[:, -nearest:].mean(axis=1) for part in parts])
