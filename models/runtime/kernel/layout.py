"""How the operands are rounded and laid out, so that no sum can overflow.

AVX2 multiplies bytes into 16-bit sums. ONNX Runtime widens each sum at once, which takes a second multiplication.
We first add up a block of 32 products. By Cauchy and Schwarz their sum is at most the product of the two blocks'
lengths, and the scales keep that within 16 bits. The widening then applies a scale for each block of activations at no
cost, so an outlier coarsens only its own block and not its whole token.

A chunk is 64 inputs. One instruction takes four of them, the first two for one block and the others for a second.
"""

import numpy as np

STEPS = 16
CHUNK = 4 * STEPS
ROWS, COLUMNS = 5, 16  # their sums fill the registers
ZERO = 128  # activations are unsigned
LONGEST = 127  # a block of activations, which so also fit in a byte
ROUNDING = (CHUNK / 2) ** 0.5 / 2  # the most that it adds to a block's length
MOST_MULTIPLE = 255  # of its row's unit, as a block's scale
MOST_INPUTS = 2**31 // (2**15 * MOST_MULTIPLE) * (CHUNK // 2)

# Activations are (tiles, chunks, ROWS, CELL_BYTES): a chunk's codes, then its two blocks' multiples.
CELL_BYTES = CHUNK + 4
# Weights are (panels, lines, LINE_BYTES): scales, biases, then for each chunk its starting sums and its steps.
LINE_BYTES = 4 * COLUMNS
HEAD_LINES, CHUNK_LINES = 2, 1 + STEPS


def fits(weight: np.ndarray) -> bool:
    outputs, inputs = weight.shape
    return not (outputs % COLUMNS or inputs % CHUNK) and inputs <= MOST_INPUTS


def packed(weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """(outputs, inputs) and (outputs,) -> (panels, lines, LINE_BYTES) int8."""
    blocks = weight.reshape(len(weight), -1, STEPS, 2, 2)  # by chunk, step, block, and place in a pair
    lengths = np.sqrt(np.square(blocks).sum(axis=(2, 4))).max(axis=(1, 2))
    scales = np.maximum(pair_safe_scales(weight), lengths / ((2**15 - 1) / LONGEST - ROUNDING)).astype(np.float32)
    codes = np.rint(weight / scales[:, None]).astype(np.int8).reshape(blocks.shape)
    starts = (-ZERO * codes.sum(axis=(2, 4))).astype(np.int16)  # sums may wrap on the way, and still end right
    chunks = np.concatenate([starts.view(np.int8)[:, :, None], codes.reshape(*codes.shape[:3], 4)], axis=2)
    head = np.stack([scales, bias.astype(np.float32)], axis=1).view(np.int8)
    columns = np.concatenate([head, chunks.reshape(len(weight), -1)], axis=1)
    return (
        columns.reshape(len(weight) // COLUMNS, COLUMNS, -1, 4)
        .swapaxes(1, 2)
        .reshape(-1, columns.shape[1] // 4, LINE_BYTES)
    )


def pair_safe_scales(weight: np.ndarray) -> np.ndarray:
    """Without VNNI, x86 adds neighbouring products in 16 bits and saturates silently. Bounding each neighbouring pair
    of weights by 128 rules that out, and costs half a bit rather than a whole one."""
    pairs = np.abs(weight[:, ::2] + weight[:, 1::2]).max(axis=1)
    return np.asarray(np.maximum(np.maximum(np.abs(weight).max(axis=1), pairs), 1e-12) / 127)
