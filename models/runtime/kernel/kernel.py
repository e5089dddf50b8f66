"""The two loops of a linear layer, as LLVM builds them. layout.py explains what they read and write."""

import functools
import itertools

from llvmlite import ir

from reelmill.models.runtime.kernel.builder import (
    BYTES,
    FLOATS,
    I8,
    I16,
    I32,
    I64,
    INTS,
    SHORTS,
    VECTOR_BYTES,
    Builder,
    Value,
)
from reelmill.models.runtime.kernel.layout import (
    CELL_BYTES,
    CHUNK,
    CHUNK_LINES,
    HEAD_LINES,
    LINE_BYTES,
    LONGEST,
    MOST_MULTIPLE,
    ROUNDING,
    ROWS,
    STEPS,
    ZERO,
)

HALVES = range(0, LINE_BYTES, VECTOR_BYTES)
PLACES = list(itertools.product(range(ROWS), HALVES))  # of a tile's sums


def module() -> str:
    built = ir.Module()
    _quantise(Builder(built, "quantise", pointers=3, counts=2))
    _multiply(Builder(built, "multiply", pointers=4, counts=3))
    return str(built)


def _quantise(b: Builder) -> None:
    x, cells, units, rows, chunks = b.function.args
    lengths, longest, reach = b.room(chunks), b.room(1), FLOATS(LONGEST - ROUNDING)
    larger = functools.partial(b.intrinsic, "x86.avx.max.ps.256", FLOATS)

    def values(row: Value, chunk: Value) -> list[Value]:
        first = b.at(b.at(x, row, chunks, 4 * CHUNK), chunk, 4 * CHUNK)
        return [b.get(FLOATS, first, offset) for offset in range(0, 4 * CHUNK, VECTOR_BYTES)]

    def swapped(vector: Value, bit: int) -> Value:
        return b.pick(vector, [place ^ bit for place in range(8)])

    with b.loop(rows) as row:
        b.put(FLOATS(1e-12), longest)
        with b.loop(chunks) as chunk:
            squares = functools.reduce(b.fadd, [b.fmul(value, value) for value in values(row, chunk)])
            for bit in (1, 4):  # bit 2 of a place says which block it is of
                squares = b.fadd(squares, swapped(squares, bit))
            b.put(length := b.intrinsic("sqrt.v8f32", FLOATS, squares), b.at(lengths, chunk, VECTOR_BYTES))
            b.put(larger(length, b.get(FLOATS, longest)), longest)
        least = b.fdiv(larger(both := b.get(FLOATS, longest), swapped(both, 2)), FLOATS(MOST_MULTIPLE - 0.5))
        b.put(b.extract_element(unit := b.fdiv(least, reach), I32(0)), b.at(units, row, 4))
        first = b.at(b.at(cells, b.udiv(row, I64(ROWS)), chunks, ROWS * CELL_BYTES), b.urem(row, I64(ROWS)), CELL_BYTES)
        with b.loop(chunks) as chunk:
            needed = b.fdiv(b.get(FLOATS, b.at(lengths, chunk, VECTOR_BYTES)), least)
            multiple = larger(b.intrinsic("ceil.v8f32", FLOATS, needed), FLOATS(1.0))
            gain, cell = b.fdiv(FLOATS(1.0), b.fmul(unit, multiple)), b.at(first, chunk, ROWS * CELL_BYTES)
            for number, value in enumerate(values(row, chunk)):
                b.put(b.fptoui(b.fadd(b.fmul(value, gain), FLOATS(ZERO + 0.5)), ir.VectorType(I8, 8)), cell, 8 * number)
            b.put(b.fptosi(b.pick(multiple, [0, 2]), ir.VectorType(I16, 2)), cell, CHUNK)
    b.ret_void()


def _multiply(b: Builder) -> None:
    cells, units, weights, out, tiles, chunks, panels = b.function.args
    lines, room = b.add(b.mul(chunks, I64(CHUNK_LINES)), I64(HEAD_LINES)), b.room(len(PLACES))
    totals = {place: b.at(room, number, VECTOR_BYTES) for number, place in enumerate(PLACES)}
    with b.loop(panels) as panel, b.loop(tiles) as tile:
        head = b.at(weights, panel, lines, LINE_BYTES)
        for total in totals.values():
            b.put(INTS(None), total)
        with b.loop(chunks) as chunk:
            # Between them the tiles fetch the next panel, so that it is in the cache when its turn comes.
            coming = b.at(b.at(b.at(head, lines, LINE_BYTES), tile, chunks, LINE_BYTES), chunk, LINE_BYTES)
            b.intrinsic("prefetch.p0", ir.VoidType(), coming, I32(0), I32(2), I32(1))
            cell = b.at(b.at(cells, tile, chunks, ROWS * CELL_BYTES), chunk, ROWS * CELL_BYTES)
            line = b.at(b.at(head, HEAD_LINES, LINE_BYTES), chunk, CHUNK_LINES * LINE_BYTES)
            sums = _block_sums(b, cell, line)
            for row in range(ROWS):
                multiples = b.spread(SHORTS, cell, row * CELL_BYTES + CHUNK)
                for half in HALVES:
                    widened = b.intrinsic("x86.avx2.pmadd.wd", INTS, sums[row, half], multiples)
                    b.put(b.add(b.get(INTS, totals[row, half]), widened), totals[row, half])
        for (row, half), total in totals.items():
            number = b.add(b.mul(tile, I64(ROWS)), I64(row))
            scale = b.fmul(b.spread(FLOATS, b.at(units, number, 4)), b.get(FLOATS, head, half))
            result = b.fadd(b.fmul(b.sitofp(b.get(INTS, total), FLOATS), scale), b.get(FLOATS, head, LINE_BYTES + half))
            b.put(result, b.at(b.at(out, number, panels, LINE_BYTES), panel, LINE_BYTES), half)
    b.ret_void()


def _block_sums(b: Builder, cell: Value, line: Value) -> dict[tuple[int, int], Value]:
    starts = {half: b.get(SHORTS, line, half) for half in HALVES}
    sums = {(row, half): starts[half] for row, half in PLACES}
    for step in range(STEPS):
        weights = {half: b.get(BYTES, line, (1 + step) * LINE_BYTES + half) for half in HALVES}
        for row in range(ROWS):
            codes = b.spread(BYTES, cell, row * CELL_BYTES + 4 * step)
            products = {h: b.settled(b.intrinsic("x86.avx2.pmadd.ub.sw", SHORTS, codes, weights[h])) for h in HALVES}
            for half in HALVES:
                sums[row, half] = b.settled(b.add(sums[row, half], products[half]))
    return sums
