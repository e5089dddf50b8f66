"""Which pictures of a video need no encoding, because they show what the ones before did.

A picture that is the same to a codec's rounding is never encoded again. A camera's noise is more than that, and moves
a vector almost as far as int8 does. So the first few pictures of a still stretch are encoded, and the mean of their
vectors, in which both errors cancel, stands for the rest.
"""

from collections.abc import Sequence
from enum import Enum

import numpy as np

BLOCK = 4  # pixels a side: a word, a pointer or a distant person moves such a block's mean, and noise hardly does
SAME_LEVELS = 3
# Noise is everywhere, so no block stands far above the average one. A new line on a slide does, however faint it is.
NOISE_PEAK = 14
MOST_NOISE = 2
MOST_NOISE_PEAK = 16
ENCODED_IN_A_STRETCH = 4
LONGEST_STRETCH = 256  # clips; a checkpoint falls between two stretches


class Novelty(Enum):
    NEW = "starts a stretch"
    SAMPLE = "is encoded, and adds to its stretch's mean"
    SEEN = "takes that mean"


class Stillness:
    def __init__(self, *, allow_noise: bool) -> None:
        self._allow_noise = allow_noise
        self._span: object = None  # a stretch also ends where the pictures change shape
        self._stretch: list[np.ndarray] = []  # changes count from these, not from the last clip, so slow ones add up

    def judge(self, clip: int, views: Sequence[np.ndarray]) -> Novelty:
        """Each view of one clip is (pictures, height, width, 3) uint8."""
        if (span := (clip // LONGEST_STRETCH, [pictures.shape for pictures in views])) != self._span:
            self._span = span
            self._stretch = []
        blocks = np.concatenate([_block_means(pictures) for pictures in views])
        if self._stretch and np.abs(blocks - self._stretch[-1]).max() <= SAME_LEVELS:
            return Novelty.SEEN
        if not (self._stretch and self._allow_noise and _is_noise(blocks, self._stretch[0])):
            self._stretch = [blocks]
            return Novelty.NEW
        if len(self._stretch) == ENCODED_IN_A_STRETCH:
            return Novelty.SEEN
        self._stretch.append(blocks)
        return Novelty.SAMPLE


def _is_noise(blocks: np.ndarray, before: np.ndarray) -> bool:
    change = np.abs(blocks - before)
    noise = change.mean()
    # In a dark or flat picture, a few levels are all that there is to see.
    return bool(noise <= MOST_NOISE and change.max() <= min(NOISE_PEAK * noise, MOST_NOISE_PEAK, before.std()))


def _block_means(pictures: np.ndarray) -> np.ndarray:
    edges = [(0, 0), *((0, -side % BLOCK) for side in pictures.shape[1:3]), (0, 0)]
    whole = np.pad(pictures, edges, "edge").astype(np.int16)
    rows = np.asarray(sum(whole[:, offset::BLOCK] for offset in range(BLOCK)))
    sums = sum(rows[:, :, offset::BLOCK] for offset in range(BLOCK))
    return np.ravel(sums) / np.float32(BLOCK**2)
