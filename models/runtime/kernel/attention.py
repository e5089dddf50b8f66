"""Attention in fp32, a few queries at a time, so that their weights never leave the cache."""

import itertools

from reelmill.models.runtime.kernel.builder import I64, Builder, Value

ROWS = 6


def attend(b: Builder, heads: int, width: int) -> None:
    """`qkv` is (tokens, 3, heads, width), with queries scaled for a softmax in base 2. `bias` is added to each key's
    logit, and is padded to whole vectors with a very low one. `room` holds 2 * width + ROWS padded rows of tokens."""
    qkv, bias, room, out, tokens = b.function.args
    t = b.target
    dim = heads * width
    key_vectors = b.groups_of(t.lanes, tokens)
    row_bytes = b.times(key_vectors, b.vector_bytes)
    keys = room  # (width, tokens)
    values = b.at(keys, width, row_bytes)  # (tokens, width)
    logits = b.at(values, width, row_bytes)  # (ROWS, tokens)
    inverses = b.room(ROWS)
    with b.loop(heads) as head:
        own = b.at(qkv, head, 4 * width)
        _gather(b, own, keys, values, tokens, dim, width)
        with b.loop(b.groups_of(ROWS, tokens)) as tile:
            numbers = [b.below(tokens, b.add(b.times(tile, ROWS), I64(row))) for row in range(ROWS)]
            queries = [b.at(own, number, 12 * dim) for number in numbers]
            rows = [b.at(logits, row, row_bytes) for row in range(ROWS)]
            wide = b.udiv(key_vectors, I64(t.vectors))
            parts = [(t.vectors, I64(0), wide), (1, b.times(wide, t.vectors), b.urem(key_vectors, I64(t.vectors)))]
            for vectors, first, count in parts:
                with b.if_then(b.icmp_signed(">", count, I64(0))), b.loop(count) as group:
                    offset = b.times(b.add(first, b.times(group, vectors)), b.vector_bytes)
                    starts = [b.get(b.floats, b.at(bias, offset), n * b.vector_bytes) for n in range(vectors)]
                    for (row, n), total in _tile(b, queries, b.at(keys, offset), row_bytes, width, starts).items():
                        b.put(total, b.at(rows[row], offset), n * b.vector_bytes)
            _softmax(b, rows, key_vectors, inverses)
            vectors = max(n for n in range(1, t.vectors + 1) if width // t.lanes % n == 0)
            with b.loop(width // t.lanes // vectors) as group:
                offset = b.times(group, vectors * b.vector_bytes)
                mixed = _tile(b, rows, b.at(values, offset), 4 * width, tokens, [b.floats(0.0)] * vectors)
                for (row, n), total in mixed.items():
                    place = b.at(b.at(b.at(out, numbers[row], 4 * dim), head, 4 * width), offset)
                    b.put(b.fmul(total, b.get(b.floats, inverses, row * b.vector_bytes)), place, n * b.vector_bytes)
    b.ret_void()


def _gather(b: Builder, own: Value, keys: Value, values: Value, tokens: Value, dim: int, width: int) -> None:
    """One head's values side by side, and its keys transposed, a square of lanes at a time."""
    lanes = b.target.lanes
    key_vectors = b.groups_of(lanes, tokens)
    with b.loop(key_vectors) as group, b.loop(width // lanes) as part:
        square = []
        for lane in range(lanes):
            token = b.add(b.times(group, lanes), I64(lane))
            source = b.at(b.at(own, b.below(tokens, token), 12 * dim), part, b.vector_bytes)
            b.put(b.get(b.floats, source, 8 * dim), b.at(b.at(values, token, 4 * width), part, b.vector_bytes))
            square.append(b.get(b.floats, source, 4 * dim))
        for _ in range(lanes.bit_length() - 1):  # so many perfect shuffles transpose it
            halves = zip(square[: lanes // 2], square[lanes // 2 :], strict=True)
            square = [b.interleaved(*pair, first) for pair in halves for first in (0, lanes // 2)]
        first_row = b.at(b.at(keys, part, key_vectors, lanes * b.vector_bytes), group, b.vector_bytes)
        for lane, vector in enumerate(square):
            b.put(vector, b.at(first_row, key_vectors, lane * b.vector_bytes))


def _tile(
    b: Builder, rows: list[Value], columns: Value, stride: Value, length: Value, starts: list[Value]
) -> dict[tuple[int, int], Value]:
    """By row and vector: the products of these rows with a few vectors' worth of a matrix's columns."""
    places = list(itertools.product(range(len(rows)), range(len(starts))))
    sums = starts * len(rows)
    with b.loop(length, sums) as inner:
        line = [b.get(b.floats, b.at(columns, inner, stride), n * b.vector_bytes) for n in range(len(starts))]
        for row, first in enumerate(rows):
            factor = b.spread(b.floats, b.at(first, inner, 4))
            own = slice(row * len(line), (row + 1) * len(line))
            sums[own] = [b.math("fmuladd", factor, each, total) for each, total in zip(line, sums[own], strict=True)]
    return dict(zip(places, sums, strict=True))


def _softmax(b: Builder, rows: list[Value], vectors: Value, inverses: Value) -> None:
    """In place, but for the division, whose factors go to `inverses`."""
    peaks = [b.get(b.floats, row) for row in rows]
    with b.loop(vectors, peaks) as vector:
        logits = [b.get(b.floats, b.at(row, vector, b.vector_bytes)) for row in rows]
        peaks[:] = map(b.larger, peaks[:], logits)
    peaks = [b.across(b.larger, peak) for peak in peaks]
    sums = [b.floats(0.0)] * len(rows)
    with b.loop(vectors, sums) as vector:
        for number, (row, peak) in enumerate(zip(rows, peaks, strict=True)):
            place = b.at(row, vector, b.vector_bytes)
            b.put(weight := b.exp2(b.fsub(b.get(b.floats, place), peak)), place)
            sums[number] = b.fadd(sums[number], weight)
    for number, total in enumerate(sums):
        b.put(b.fdiv(b.floats(1.0), b.across(b.fadd, total)), inverses, number * b.vector_bytes)
