"""How the operands of a linear layer are rounded and laid out.

Each chunk of a token's inputs has a scale of its own, so an outlier coarsens only its chunk. Activations are
(tiles, chunks, rows, cell_bytes): a chunk's codes, then its scale. Weights are (panels, lines, line_bytes): their
scales, the biases, and then for each chunk its starting sums, which cancel the activations' zero, and its codes.

Without a dot product, x86 multiplies bytes into 16-bit sums, and widening each at once takes a second multiplication.
So a chunk is split into two blocks of 32 products, which are added up first. By Cauchy and Schwarz their sum is at
most the product of the two blocks' lengths, and the scales keep that within 16 bits. One instruction takes four
inputs, the first two for one block and the others for the second. A block's scale is a whole multiple of its row's
unit, which the widening applies at no cost.
"""

import numpy as np

from reelmill.models.runtime.kernel.targets import Target

HEAD_LINES = 2
BLOCK = 32
LONGEST = 127  # a block of activations, which so also fit in a byte
ROUNDING = BLOCK**0.5 / 2  # the most that it adds to a block's length
MOST_MULTIPLE = 255
MOST_INPUTS = 2**31 // (2**15 * MOST_MULTIPLE) * BLOCK


def packed(target: Target, weight: np.ndarray, bias: np.ndarray, *, after_gelu: bool = False) -> np.ndarray:
    """(outputs, inputs) and (outputs,) -> (panels, lines, line_bytes) int8."""
    outputs = len(weight)
    shape = outputs, -1, target.chunk // 4, 2, 2  # by chunk, step, block, and place in a pair
    zero = target.zero(after_gelu=after_gelu) - 128 * target.is_arm
    if target.has_dot:
        scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / 127
    else:
        lengths = np.sqrt(np.square(weight.reshape(shape)).sum(axis=(2, 4))).max(axis=(1, 2))
        scales = np.maximum(pair_safe_scales(weight), lengths / ((2**15 - 1) / LONGEST - ROUNDING))
    scales = scales.astype(np.float32)
    codes = np.rint(weight / scales[:, None]).astype(np.int8).reshape(shape)
    starts = -zero * codes.sum(axis=(2, 4))  # 16-bit sums may wrap on the way, and still end right
    starts = starts.sum(axis=2, keepdims=True).astype(np.int32) if target.has_dot else starts.astype(np.int16)
    chunks = np.concatenate([starts.view(np.int8)[:, :, None], codes.reshape(*codes.shape[:3], 4)], axis=2)
    head = np.stack([scales, bias.astype(np.float32)], axis=1).view(np.int8)
    columns = np.concatenate([head, chunks.reshape(outputs, -1)], axis=1)
    panels = columns.reshape(outputs // target.columns, target.columns, -1, 4).swapaxes(1, 2)
    return panels.reshape(len(panels), -1, target.line_bytes)


def for_pixels(target: Target, weight: np.ndarray) -> list[np.ndarray]:
    """For patches.py: the codes as (panels, pairs, columns, 2) int16, and each output's unit."""
    weight = np.pad(weight, [(0, 0), (0, weight.shape[1] % 2)])
    most = min(2**15, 2**31 // (255 * weight.shape[1])) - 1
    units = (np.maximum(np.abs(weight).max(axis=1), 1e-12) / most).astype(np.float32)
    codes = np.rint(weight / units[:, None]).astype(np.int16)
    return [codes.reshape(len(codes) // target.columns, target.columns, -1, 2).swapaxes(1, 2).copy(), units]


def for_merging(guide: np.ndarray | None, most: int, max_cost: float, max_square: float) -> list[np.ndarray]:
    """For merging.py. A token's logits are its products with the centred guide, over its standard deviation."""
    rows = np.empty(0)
    if guide is not None:
        centred = guide - guide.mean(axis=1, keepdims=True)
        rows = np.vstack([np.full(guide.shape[1], 1 / guide.shape[1]), centred * np.log2(np.e)])
    return [rows.astype(np.float32), np.array([max_cost, max_square], np.float32), np.array([most])]


def for_sparse(weight: np.ndarray, bias: np.ndarray) -> list[np.ndarray]:
    """For sparse.py: the codes by input, and their units followed by the biases."""
    units = np.maximum(np.abs(weight).max(axis=0), 1e-12) / 127
    return [np.ascontiguousarray(np.rint(weight / units).T, np.int8), np.hstack([units, bias], dtype=np.float32)]


def pair_safe_scales(weight: np.ndarray) -> np.ndarray:
    """Without VNNI, x86 adds neighbouring products in 16 bits and saturates silently. Bounding each neighbouring pair
    of weights by 128 rules that out, and costs half a bit rather than a whole one."""
    pair_sums = weight[:, ::2] + weight[:, 1::2]
    pair_peaks = np.abs(pair_sums).max(axis=1)
    single_peaks = np.abs(weight).max(axis=1)
    peaks = np.maximum(single_peaks, pair_peaks)
    return np.maximum(peaks, 1e-12) / 127
