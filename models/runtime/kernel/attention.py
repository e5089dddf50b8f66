"""Attention in 16 bits, a few queries at a time, so that their weights never leave the cache."""

import functools
import itertools
import math

from llvmlite import ir

from reelmill.models.runtime.kernel import shorts
from reelmill.models.runtime.kernel.builder import I16, I64, TINY, Builder, Value

WHOLE = 32_000  # the sum of a query's weights, and the largest of the values


def room_rows(rows: int, lanes: int, width: int) -> int:
    return 2 * (width + lanes + rows)


def attend(b: Builder, heads: int, width: int) -> None:
    """`qkv` is (tokens, 3, heads, width), with queries scaled for a softmax in base 2.

    `bias` is added to each key's logit, and is padded to whole vectors with a very low one. `room` holds `room_rows`
    rows of that length.
    """
    qkv, bias, room, out, tokens = b.function.args
    t = b.target
    dim = heads * width
    vectors = math.ceil(width / t.lanes / 2)  # of a query's or key's pairs
    key_vectors = b.groups_of(t.lanes, tokens)
    row_bytes = b.times(key_vectors, b.vector_bytes)
    heights = [vectors * t.lanes] * 3 + [width // 2, t.rows]
    queries, keys, columns, values, logits, weights = (
        b.at(room, row, row_bytes) for row in itertools.accumulate(heights, initial=0)
    )
    with b.loop(heads) as head:
        query, key, value = (b.at(b.at(qkv, head, 4 * width), 4 * dim * part) for part in range(3))
        most = math.isqrt(2**31 // width) - 1
        scale = b.fmul(
            _round_rows(b, query, queries, tokens, dim, width, most),
            _round_rows(b, key, keys, tokens, dim, width, most),
        )
        shorts.transpose(b, keys, columns, tokens, vectors)
        unit = b.fmul(_round_values(b, value, values, tokens, dim, width), b.floats(1 / WHOLE))
        with b.loop(b.groups_of(t.rows, tokens)) as tile:
            numbers = b.tile_rows(tile, tokens)
            logit_rows = [b.at(logits, row, row_bytes) for row in range(t.rows)]
            weight_rows = [b.at(weights, row, row_bytes) for row in range(t.rows)]

            def write_logits(row: int, offset: Value, sums: Value) -> None:
                b.put(
                    b.math("fmuladd", sums, scale, b.get(b.floats, b.at(bias, offset))), b.at(logit_rows[row], offset)
                )

            def write_mixed(row: int, offset: Value, sums: Value) -> None:
                b.put(b.fmul(sums, unit), b.at(b.at(b.at(out, numbers[row], 4 * dim), head, 4 * width), offset))

            own = [b.at(queries, number, vectors * b.vector_bytes) for number in numbers]
            shorts.multiply(b, own, columns, (vectors * t.lanes, key_vectors), write_logits)
            gains = _exponentiate(b, logit_rows, key_vectors)
            with b.loop(key_vectors) as vector:
                for row, gain in enumerate(gains):
                    weight = b.get(b.floats, b.at(logit_rows[row], vector, b.vector_bytes))
                    codes = b.fptoui(b.math("fmuladd", weight, gain, b.floats(0.5)), ir.VectorType(I16, t.lanes))
                    b.put(codes, b.at(weight_rows[row], vector, 2 * t.lanes))
            shorts.multiply(b, weight_rows, values, (b.groups_of(2, tokens), width // t.lanes), write_mixed)
    b.ret_void()


def _token(b: Builder, first: Value, token: Value, dim: int, width: int) -> list[Value]:
    return [b.get(b.floats, b.at(first, token, 12 * dim), offset) for offset in range(0, 4 * width, b.vector_bytes)]


def _unit(b: Builder, first: Value, tokens: Value, dim: int, width: int, most: int) -> Value:
    peak = [b.floats(TINY)]
    with b.loop(tokens, peak) as token:
        own = functools.reduce(b.larger, [b.math("fabs", each) for each in _token(b, first, token, dim, width)])
        peak[0] = b.larger(own, peak[0])
    return b.fmul(b.across(b.larger, peak[0]), b.floats(1 / most))


def _round_rows(b: Builder, first: Value, rows: Value, tokens: Value, dim: int, width: int, most: int) -> Value:
    """One head's queries or keys, in pairs of channels. It gives their unit."""
    unit = _unit(b, first, tokens, dim, width, most)
    gain = b.fdiv(b.floats(1.0), unit)
    with b.loop(tokens) as token:
        own = _token(b, first, token, dim, width)
        pairs = list(itertools.zip_longest(own[::2], own[1::2], fillvalue=b.floats(0.0)))
        row = b.at(rows, token, len(pairs) * b.vector_bytes)
        for number, pair in enumerate(pairs):
            b.put(shorts.paired(b, *pair, gain), row, number * b.vector_bytes)
    return unit


def _round_values(b: Builder, first: Value, rows: Value, tokens: Value, dim: int, width: int) -> Value:
    """One head's values, in pairs of tokens. It gives their unit."""
    unit = _unit(b, first, tokens, dim, width, WHOLE)
    gain = b.fdiv(b.floats(1.0), unit)
    with b.loop(b.groups_of(2, tokens)) as row:
        even = b.times(row, 2)
        both = (_token(b, first, token, dim, width) for token in (even, b.below(tokens, b.add(even, I64(1)))))
        for number, (low, high) in enumerate(zip(*both, strict=True)):
            b.put(shorts.paired(b, low, high, gain), b.at(rows, row, 4 * width), number * b.vector_bytes)
    return unit


def _exponentiate(b: Builder, rows: list[Value], vectors: Value) -> list[Value]:
    """In place. It gives the factors that bring each row's sum to WHOLE."""
    peaks = [b.get(b.floats, row) for row in rows]
    with b.loop(vectors, peaks) as vector:
        logits = [b.get(b.floats, b.at(row, vector, b.vector_bytes)) for row in rows]
        peaks[:] = map(b.larger, peaks[:], logits)
    gains = []
    for row, peak in zip(rows, [b.across(b.larger, peak) for peak in peaks], strict=True):
        total = [b.floats(0.0)]
        with b.loop(vectors, total) as vector:
            place = b.at(row, vector, b.vector_bytes)
            b.put(weight := b.exp2(b.fsub(b.get(b.floats, place), peak)), place)
            total[0] = b.fadd(total[0], weight)
        gains.append(b.fdiv(b.floats(float(WHOLE)), b.across(b.fadd, total[0])))
    return gains
