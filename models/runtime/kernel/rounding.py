"""Rounding a layer's input to bytes, after normalising it if need be. layout.py explains what is written."""

import functools

from llvmlite import ir

from reelmill.models.runtime.kernel.builder import FLOAT, I16, I32, I64, TINY, Builder, Value
from reelmill.models.runtime.kernel.layout import LONGEST, MOST_MULTIPLE, ROUNDING


def quantise(b: Builder) -> None:
    """`norm` is null, or LayerNorm's gains, shifts and epsilon."""
    x, norm, cells, units, tokens, chunks, zero = b.function.args
    t = b.target
    vectors = b.times(chunks, t.chunk // t.lanes)
    normal = b.room(vectors)
    lengths = b.room(chunks)
    with b.loop(b.times(b.groups_of(t.rows, tokens), t.rows)) as row:
        given = b.at(x, b.below(tokens, row), vectors, b.vector_bytes)
        has_norm = b.icmp_unsigned("!=", b.ptrtoint(norm, I64), I64(0))
        with b.if_then(has_norm):
            _normalise(b, given, norm, normal, chunks)
        values = b.select(has_norm, normal, given)
        tile = b.at(cells, b.udiv(row, I64(t.rows)), chunks, t.rows * t.cell_bytes)
        first_cell = b.at(tile, b.urem(row, I64(t.rows)), t.cell_bytes)
        unit = b.floats(1.0) if t.has_dot else _unit(b, values, lengths, chunks)
        b.put(b.extract_element(unit, I32(0)), b.at(units, row, 4))
        with b.loop(chunks) as chunk:
            cell = b.at(first_cell, chunk, t.rows * t.cell_bytes)
            inputs = _chunk(b, values, chunk)
            middle = b.repeat(b.sitofp(zero, FLOAT))
            if t.has_dot:
                scale = _scale_by_extremes(b, inputs, middle)
                b.put(b.extract_element(scale, I32(0)), cell, t.chunk)
            else:
                needed = b.fdiv(b.get(b.floats, b.at(lengths, chunk, b.vector_bytes)), unit)
                multiple = b.larger(b.math("ceil", needed), b.floats(1.0))
                scale = b.fmul(unit, multiple)
                b.put(b.fptosi(b.pick(multiple, [0, 2]), ir.VectorType(I16, 2)), cell, t.chunk)
            gain = b.fdiv(b.floats(1.0), scale)
            offset = b.fadd(middle, b.floats(0.5))
            scaled = [b.math("fmuladd", value, gain, offset) for value in inputs]
            for first in range(0, len(scaled), 4):
                codes = _bytes(b, scaled[first : first + 4])
                b.put(b.xor(codes, b.bytes(-128)) if t.is_arm else codes, cell, t.lanes * first)
    b.ret_void()


def _bytes(b: Builder, vectors: list[Value]) -> Value:
    """They are in range. Clamping them lets LLVM use the instructions that pack two vectors into one."""
    whole = b.joined([b.fptosi(vector, b.ints) for vector in vectors])
    for name, bound in ("smax", 0), ("smin", 255):
        whole = b.intrinsic(f"{name}.v{whole.type.count}i32", whole.type, whole, whole.type(bound))
    return b.trunc(whole, b.bytes)


def _chunk(b: Builder, values: Value, chunk: Value) -> list[Value]:
    first = b.at(values, chunk, 4 * b.target.chunk)
    return [b.get(b.floats, first, offset) for offset in range(0, 4 * b.target.chunk, b.vector_bytes)]


def _scale_by_extremes(b: Builder, inputs: list[Value], zero: Value) -> Value:
    highest = functools.reduce(b.larger, inputs)
    lowest = functools.reduce(b.smaller, inputs)
    above = b.fmul(highest, b.fdiv(b.floats(1.0), b.fsub(b.floats(255.0), zero)))
    under = b.fmul(lowest, b.fdiv(b.floats(-1.0), zero))
    return b.larger(b.across(b.larger, b.larger(above, under)), b.floats(TINY))


def _unit(b: Builder, values: Value, lengths: Value, chunks: Value) -> Value:
    """It leaves in `lengths` the least scale that each block can have."""
    longest = [b.floats(TINY)]
    with b.loop(chunks, longest) as chunk:
        squares = _squares(b, _chunk(b, values, chunk))
        length = b.math("sqrt", b.across(b.fadd, squares, (1, 4)))  # bit 2 of a place says which block it is of
        b.put(least := b.fmul(length, b.floats(1 / (LONGEST - ROUNDING))), b.at(lengths, chunk, b.vector_bytes))
        longest[0] = b.larger(least, longest[0])
    return b.fmul(b.across(b.larger, longest[0], (2,)), b.floats(1 / (MOST_MULTIPLE - 0.5)))


def _squares(b: Builder, values: list[Value]) -> Value:
    return functools.reduce(lambda total, v: b.math("fmuladd", v, v, total), values[1:], b.fmul(values[0], values[0]))


def _normalise(b: Builder, given: Value, norm: Value, normal: Value, chunks: Value) -> None:
    vectors = b.times(chunks, b.target.chunk // b.target.lanes)
    sums = [b.floats(0.0), b.floats(0.0)]
    with b.loop(chunks, sums) as chunk:
        values = _chunk(b, given, chunk)
        sums[:] = b.fadd(sums[0], functools.reduce(b.fadd, values)), b.fadd(sums[1], _squares(b, values))
    count = b.sitofp(b.times(vectors, b.target.lanes), FLOAT)
    counts = b.repeat(count)
    mean, square = (b.fdiv(b.across(b.fadd, total), counts) for total in sums)
    variance = b.larger(b.fsub(square, b.fmul(mean, mean)), b.floats(0.0))
    epsilon = b.spread(b.floats, b.at(norm, vectors, 2 * b.vector_bytes))
    inverse = b.fdiv(b.floats(1.0), b.math("sqrt", b.fadd(variance, epsilon)))
    shifts = b.at(norm, vectors, b.vector_bytes)
    with b.loop(vectors) as vector:
        value, gain, shift = (b.get(b.floats, b.at(each, vector, b.vector_bytes)) for each in (given, norm, shifts))
        standard = b.fmul(b.fsub(value, mean), inverse)
        b.put(b.math("fmuladd", standard, gain, shift), b.at(normal, vector, b.vector_bytes))
