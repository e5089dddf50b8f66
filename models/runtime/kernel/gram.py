"""The products of all pairs of tokens, in 16 bits."""

from reelmill.models.runtime.kernel import shorts
from reelmill.models.runtime.kernel.builder import FLOAT, I32, I64, TINY, Builder, Value

LENGTH = 32_000  # of each row once it is rounded, so that no product of two overflows


def gram(b: Builder, x: Value, more: Value, room: Value, out: Value, tokens: Value, count: Value, dim: Value) -> None:
    """Of `count` rows: the tokens, and then those of `more`. That number is padded to whole vectors in the length of
    `out`'s rows, and in the number of rows of floats that `room` holds."""
    t = b.target
    vectors = b.udiv(dim, I64(2 * t.lanes))
    groups = b.groups_of(t.lanes, count)
    columns = b.at(room, count, dim, 2)
    units = b.room(groups)
    b.put(b.floats(0.0), b.at(units, b.sub(groups, I64(1)), b.vector_bytes))
    with b.loop(count) as row:
        is_token = b.icmp_signed("<", row, tokens)
        given = b.select(is_token, b.at(x, row, dim, 4), b.at(more, b.sub(row, tokens), dim, 4))
        squares = [b.floats(TINY)] * 2
        with b.loop(vectors, squares) as vector:
            squares[:] = [b.math("fmuladd", v, v, s) for v, s in zip(_two(b, given, vector), squares, strict=True)]
        unit = b.fmul(b.math("sqrt", b.across(b.fadd, b.fadd(*squares))), b.floats(1 / LENGTH))
        b.put(b.extract_element(unit, I32(0)), b.at(units, row, 4))
        gain = b.fdiv(b.floats(1.0), unit)
        with b.loop(vectors) as vector:
            codes = shorts.paired(b, *_two(b, given, vector), gain)
            b.put(codes, b.at(b.at(room, row, dim, 2), vector, b.vector_bytes))
    shorts.transpose(b, room, columns, count, vectors)

    def line(row: Value) -> Value:
        return b.at(out, row, groups, b.vector_bytes)

    with b.loop(b.groups_of(t.rows, count)) as tile:
        numbers = b.tile_rows(tile, count)

        def write(row: int, offset: Value, sums: Value) -> None:
            unit = b.fmul(b.spread(b.floats, b.at(units, numbers[row], 4)), b.get(b.floats, b.at(units, offset)))
            b.put(b.fmul(sums, unit), b.at(line(numbers[row]), offset))

        rows = [b.at(room, number, dim, 2) for number in numbers]
        to_diagonal = b.groups_of(t.lanes, b.add(numbers[-1], I64(1)))
        shorts.multiply(b, rows, columns, (b.times(vectors, t.lanes), groups), write, to_diagonal)
    with b.loop(count) as row, b.loop(b.add(row, I64(1))) as column:
        b.put(b.get(FLOAT, b.at(line(row), column, 4)), b.at(line(column), row, 4))


def _two(b: Builder, row: Value, pair: Value) -> tuple[Value, Value]:
    first = b.at(row, pair, 2 * b.vector_bytes)
    return b.get(b.floats, first), b.get(b.floats, first, b.vector_bytes)
