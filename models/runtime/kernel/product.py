"""A linear layer's int8 products. Its last pass applies the scales, the bias, and GELU or the residual."""

import itertools

from reelmill.models.runtime.kernel.builder import I64, Builder, Value
from reelmill.models.runtime.kernel.layout import HEAD_LINES

BYTES_A_TURN = 1024  # of weights, in one turn of the innermost loop
GELU_REACH = 4.5  # from here on it is ReLU
# Fitted: the fourth root of the normal distribution's tail, in the tanh form.
TAIL_ROOT_TERMS = (-0.0004467, 0.00250714, 0.00871988, -0.0538329, -0.16645418, 0.8407736)


def multiply(b: Builder) -> None:
    """`residual` is null, or what the result is added to."""
    cells, units, weights, residual, out, tokens, chunks, panels, with_gelu = b.function.args
    t = b.target
    tiles = b.groups_of(t.rows, tokens)
    panel_bytes = b.times(b.add(b.times(chunks, t.chunk_lines), I64(HEAD_LINES)), t.line_bytes)
    turns = t.chunk // 4 * t.line_bytes // BYTES_A_TURN
    # Between them the tiles fetch the next panel, so that it is in the cache when its turn comes.
    fetch_step = b.add(b.udiv(panel_bytes, b.times(tiles, chunks, 2 * turns)), I64(1))
    totals = b.room(t.rows * t.vectors)
    places = list(itertools.product(range(t.rows), range(t.vectors)))
    with b.loop(panels) as panel, b.loop(tiles) as tile:
        head = b.at(weights, panel, panel_bytes)
        for place in range(len(places)):
            b.put(b.ints(None), totals, place * b.vector_bytes)
        with b.loop(chunks) as chunk:
            number = b.add(b.mul(tile, chunks), chunk)
            cell = b.at(cells, number, t.rows * t.cell_bytes)
            line = b.at(b.at(head, HEAD_LINES, t.line_bytes), chunk, t.chunk_lines * t.line_bytes)
            kind = b.ints if t.has_dot else b.shorts
            sums = [b.get(kind, line, vector * b.vector_bytes) for vector in range(t.vectors)] * t.rows
            with b.loop(turns, sums) as turn:
                coming = b.at(b.at(head, panel_bytes), b.add(b.times(number, turns), turn), fetch_step, 2)
                for address in (coming, b.at(coming, fetch_step)):
                    b.prefetch(address)
                _add_products(b, sums, b.at(cell, turn, t.chunk // turns), b.at(line, turn, BYTES_A_TURN))
            scale_kind = b.floats if t.has_dot else b.shorts
            for place, (row, vector) in enumerate(places):
                if not vector:
                    scale = b.spread(scale_kind, cell, row * t.cell_bytes + t.chunk)
                total = b.at(totals, place, b.vector_bytes)
                b.put(_scaled_in(b, total, sums[place], scale), total)
        with b.loop(t.rows) as row:
            token = b.add(b.times(tile, t.rows), row)
            results = _results(b, b.at(totals, row, t.line_bytes), b.spread(b.floats, b.at(units, token, 4)), head)

            def line_of(matrix: Value, token: Value) -> Value:
                return b.at(b.at(matrix, token, panels, t.line_bytes), panel, t.line_bytes)

            def write(values: list[Value]) -> None:
                for vector, value in enumerate(values):
                    b.put(value, line_of(out, token), vector * b.vector_bytes)

            with b.if_else(b.icmp_unsigned("!=", b.ptrtoint(residual, I64), I64(0))) as (added, alone):
                with added:
                    before = line_of(residual, b.below(tokens, token))
                    write([b.fadd(r, b.get(b.floats, before, n * b.vector_bytes)) for n, r in enumerate(results)])
                with alone, b.if_else(b.icmp_unsigned("!=", with_gelu, I64(0))) as (activated, linear):
                    with activated:
                        write([_gelu(b, result) for result in results])
                    with linear:
                        write(results)
    b.ret_void()


def _add_products(b: Builder, sums: list[Value], cell: Value, line: Value) -> None:
    t = b.target
    for step in range(BYTES_A_TURN // t.line_bytes):
        weights = [b.get(b.bytes, line, (1 + step) * t.line_bytes + n * b.vector_bytes) for n in range(t.vectors)]
        for row in range(t.rows):
            codes = b.spread(b.bytes, cell, row * t.cell_bytes + 4 * step)
            own = slice(row * t.vectors, (row + 1) * t.vectors)
            sums[own] = b.dots(sums[own], codes, weights)


def _scaled_in(b: Builder, total: Value, sums: Value, scale: Value) -> Value:
    """The total so far, with one more chunk."""
    if b.target.has_dot:
        return b.math("fmuladd", b.sitofp(sums, b.floats), scale, b.get(b.floats, total))
    return b.dots([b.get(b.ints, total)], sums, [scale])[0]


def _results(b: Builder, totals: Value, unit: Value, head: Value) -> list[Value]:
    results = []
    for offset in range(0, b.target.line_bytes, b.vector_bytes):
        total = (
            b.get(b.floats, totals, offset) if b.target.has_dot else b.sitofp(b.get(b.ints, totals, offset), b.floats)
        )
        scale = b.fmul(unit, b.get(b.floats, head, offset))
        results.append(b.math("fmuladd", total, scale, b.get(b.floats, head, b.target.line_bytes + offset)))
    return results


def _gelu(b: Builder, x: Value) -> Value:
    """Within 0.00004 of the tanh form, and 0.0006 of the exact one."""
    size = b.smaller(b.math("fabs", x), b.floats(GELU_REACH))
    root = b.polynomial(TAIL_ROOT_TERMS, size)
    square = b.fmul(root, root)
    return b.math("fmuladd", b.fneg(b.fmul(size, square)), square, b.larger(x, b.floats(0.0)))
