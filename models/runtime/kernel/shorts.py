"""Products of 16-bit numbers, for operands that are both made at run time. A 32-bit lane holds a pair of them."""

import itertools
from collections.abc import Callable

from reelmill.models.runtime.kernel.builder import I64, ROUNDER, Builder, Value

Sums = dict[tuple[int, int], Value]  # by row and vector


def paired(b: Builder, low: Value, high: Value, gain: Value) -> Value:
    """Two vectors of floats, scaled and rounded."""
    first, second = (b.bitcast(b.math("fmuladd", each, gain, b.floats(ROUNDER)), b.ints) for each in (low, high))
    return b.or_(b.and_(first, b.ints(0xFFFF)), b.shl(second, b.ints(16)))


def transpose(b: Builder, rows: Value, columns: Value, count: Value, vectors: Value) -> None:
    """`count` rows of `vectors` become columns, the last of which is repeated to fill a vector."""
    lanes = b.target.lanes
    groups = b.groups_of(lanes, count)
    with b.loop(groups) as group, b.loop(vectors) as part:
        numbers = [b.below(count, b.add(b.times(group, lanes), I64(lane))) for lane in range(lanes)]
        first = b.at(rows, part, b.vector_bytes)
        square = [b.get(b.ints, b.at(first, number, vectors, b.vector_bytes)) for number in numbers]
        for _ in range(lanes.bit_length() - 1):  # so many perfect shuffles transpose it
            halves = zip(square[: lanes // 2], square[lanes // 2 :], strict=True)
            square = [b.interleaved(*pair, half) for pair in halves for half in (0, lanes // 2)]
        first = b.at(b.at(columns, part, groups, lanes * b.vector_bytes), group, b.vector_bytes)
        for lane, vector in enumerate(square):
            b.put(vector, b.at(first, groups, lane * b.vector_bytes))


def multiply(
    b: Builder,
    rows: list[Value],
    columns: Value,
    shape: tuple[Value, Value],
    write: Callable[[int, Value, Value], None],
    wanted: Value | None = None,
) -> None:
    """These rows times a matrix, whose shape is in pairs and vectors, or only times its first `wanted` vectors.

    `write` is given each row's number, an offset along it, and the sums there as floats.
    """
    length, vectors = shape
    wanted = b.times(vectors if wanted is None else wanted)
    most = b.target.vectors
    whole = b.udiv(wanted, I64(most))
    for width, first, count in (most, I64(0), whole), (1, b.times(whole, most), b.urem(wanted, I64(most))):
        with b.if_then(b.icmp_signed(">", count, I64(0))), b.loop(count) as group:
            offset = b.times(b.add(first, b.times(group, width)), b.vector_bytes)
            sums = _tile(b, rows, b.at(columns, offset), b.times(vectors, b.vector_bytes), length, width)
            for (row, vector), total in sums.items():
                write(row, b.add(offset, I64(vector * b.vector_bytes)), b.sitofp(total, b.floats))


def _tile(b: Builder, rows: list[Value], columns: Value, stride: Value, length: Value, width: int) -> Sums:
    sums = [b.ints(None)] * width * len(rows)
    with b.loop(length, sums) as inner:
        line = [b.get(b.shorts, b.at(columns, inner, stride), vector * b.vector_bytes) for vector in range(width)]
        for row, first in enumerate(rows):
            own = slice(row * width, (row + 1) * width)
            sums[own] = b.dots(sums[own], b.spread(b.shorts, b.at(first, inner, 4)), line)
    return dict(zip(itertools.product(range(len(rows)), range(width)), sums, strict=True))
