"""Convolutions by Winograd's F(m, 3) (Lavin and Gray, 2016): along time for C3D, and both ways for pictures.

Along each axis, m outputs then cost m + 2 products in place of 3m, and the result is the same up to rounding.
"""

import functools

import numpy as np
import torch
from torch.nn import functional

POINTS = (0, 1, -1, 2, -2, 0.5, -0.5, 1.5, -1.5)
TILE = 8
PICTURE_TILE = 5
WINOGRAD_SIDES = range(12, 33)  # in a smaller map the kernels cost more, in a larger the mixing
WINOGRAD_FROM_CHANNELS = 128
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
    tiles = frames // tile
    mix_in, to_kernel, mix_out = _mixers(frames, tile)
    mixed = torch.tensor(mix_in.reshape(-1, frames)).float() @ x.reshape(frames, -1)
    kernels = np.einsum("pt,oithw->poihw", to_kernel, taps, optimize=True).astype(np.float32)
    # The point 1 enters every output with weight 1, so it can carry the bias.
    products = [
        functional.conv2d(part, torch.tensor(kernels[point]), bias if point == 1 else None, padding=1)
        for point, part in enumerate(mixed.reshape(-1, channels, height, width).split(tiles))
    ]
    unmixed = torch.tensor(mix_out.reshape(frames, -1)).float() @ torch.cat(products).reshape((tile + 2) * tiles, -1)
    return unmixed.reshape(frames, -1, height, width)


def use_winograd(network: torch.nn.Module) -> None:
    """For export, with one picture at a time: its plain 3 x 3 convolutions use Winograd's method where that pays."""

    def forward(layer: torch.nn.Conv2d, x: torch.Tensor) -> torch.Tensor:
        pictures, _, height, width = map(int, x.shape)
        if pictures > 1 or height != width or height not in WINOGRAD_SIDES:
            return torch.nn.Conv2d.forward(layer, x)
        return convolve_picture(x, *arrays[layer])

    arrays = {}
    for layer in (m for m in network.modules() if type(m) is torch.nn.Conv2d):
        form = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups, layer.padding_mode
        is_wide = min(layer.weight.shape[:2]) >= WINOGRAD_FROM_CHANNELS
        if form == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros") and is_wide:
            bias = torch.zeros(layer.out_channels) if layer.bias is None else layer.bias
            arrays[layer] = layer.weight.numpy(), bias.numpy()
            layer.forward = functools.partial(forward, layer)


def convolve_picture(x: torch.Tensor, kernel: np.ndarray, bias: np.ndarray) -> torch.Tensor:
    """(1, in, side, side) and (out, in, 3, 3) -> (1, out, side, side), padded with zeros."""
    side = int(x.shape[-1])
    points = PICTURE_TILE + 2
    mix_in, to_kernel, mix_out = _mixers(side, PICTURE_TILE)
    tiles = mix_in.shape[1]
    mix_in = mix_in.reshape(-1, side)
    mix_out = mix_out.reshape(side, -1)

    def both_ways(mix: np.ndarray, y: torch.Tensor) -> torch.Tensor:  # (rows, columns, channels)
        matrix = torch.tensor(mix).float()
        return matrix @ (matrix @ y.reshape(mix.shape[1], -1)).reshape(*mix.shape, -1)

    mixed = both_ways(mix_in, x.permute(0, 2, 3, 1)).reshape(points, tiles, points, tiles, -1).transpose(1, 2)
    kernels = np.einsum("ph,qw,oihw->pqio", to_kernel, to_kernel, kernel, optimize=True).astype(np.float32)
    parts = zip(mixed.reshape(-1, kernel.shape[1]).split(tiles**2), np.concatenate(kernels), strict=True)
    products = torch.cat([part @ torch.tensor(weights) for part, weights in parts])
    unmixed = both_ways(mix_out, products.reshape(points, points, tiles, tiles, -1).transpose(1, 2))
    return (unmixed + torch.tensor(bias))[None].permute(0, 3, 1, 2)


def _mixers(length: int, tile: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along one axis: (points, tiles, length) for the input, (points, 3) for the kernel, (length, points, tiles)."""
    tiles = -(-length // tile)
    to_output, to_kernel, to_input = _transforms(tile)
    mix_in = np.zeros((tile + 2, tiles, tiles * tile + 2))
    mix_out = np.zeros((tiles * tile, tile + 2, tiles))
    for number, first in enumerate(range(0, length, tile)):
        mix_in[:, number, first : first + tile + 2] = to_input
        mix_out[first : first + tile, :, number] = to_output
    return mix_in[:, :, 1 : length + 1], to_kernel, mix_out[:length]


def _transforms(tile: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    def evaluation(terms: int) -> np.ndarray:  # of a polynomial, at the points and at infinity
        return np.vstack([np.vander(POINTS[: tile + 1], terms, increasing=True), np.eye(terms)[-1]])

    return evaluation(tile).T, evaluation(3), np.linalg.inv(evaluation(tile + 2)).T
