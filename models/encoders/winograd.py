"""A 3x3x3 convolution as 2-D ones, by Winograd's F(m, 3) along time (Lavin and Gray, 2016).

m frames then cost m + 2 convolutions in place of 3m, and the result is the same up to rounding.
"""

import numpy as np
import torch
from torch.nn import functional

POINTS = (0, 1, -1, 2, -2, 0.5, -0.5, 1.5, -1.5)
TILE = 8
FEW_CHANNELS = 8  # below this, mixing the frames costs more than it saves


def convolve_frames(x: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """(frames, in, height, width) and (out, in, 3, 3, 3) -> (frames, out, height, width), padded with zeros."""
    frames, channels, height, width = map(int, x.shape)
    taps = kernel.numpy()  # so that an exported graph holds the transformed kernels, not their transformation
    if channels < FEW_CHANNELS:
        padded = functional.pad(x, (0, 0, 0, 0, 0, 0, 1, 1))
        stacked = torch.cat([padded[tap : tap + frames] for tap in range(3)], dim=1)
        return functional.conv2d(stacked, torch.tensor(np.concatenate(np.moveaxis(taps, 2, 0), 1)), bias, padding=1)
    tile = min(frames, TILE)
    tiles, (to_output, to_kernel, to_input) = frames // tile, _transforms(tile)
    mix_in, mix_out = np.zeros((tile + 2, tiles, frames + 2)), np.zeros((frames, tile + 2, tiles))
    for number, first in enumerate(range(0, frames, tile)):
        mix_in[:, number, first : first + tile + 2] = to_input
        mix_out[first : first + tile, :, number] = to_output
    mixed = torch.tensor(mix_in[:, :, 1:-1].reshape(-1, frames)).float() @ x.reshape(frames, -1)
    kernels = np.einsum("pt,oithw->poihw", to_kernel, taps, optimize=True).astype(np.float32)
    # The point 1 enters every output with weight 1, so it can carry the bias.
    products = [
        functional.conv2d(part, torch.tensor(kernels[point]), bias if point == 1 else None, padding=1)
        for point, part in enumerate(mixed.reshape(-1, channels, height, width).split(tiles))
    ]
    unmixed = torch.tensor(mix_out.reshape(frames, -1)).float() @ torch.cat(products).reshape((tile + 2) * tiles, -1)
    return unmixed.reshape(frames, -1, height, width)


def _transforms(tile: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    def evaluation(terms: int) -> np.ndarray:  # of a polynomial, at the points and at infinity
        return np.vstack([np.vander(POINTS[: tile + 1], terms, increasing=True), np.eye(terms)[-1]])

    return evaluation(tile).T, evaluation(3), np.linalg.inv(evaluation(tile + 2)).T
