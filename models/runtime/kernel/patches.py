"""The layer that takes pixels. It runs in 16 bits, because a flat picture's few levels are all there is to see."""

from reelmill.models.runtime.kernel import shorts
from reelmill.models.runtime.kernel.builder import Builder, Value


def embed(b: Builder) -> None:
    """`pixels` is (tokens, pairs, 2) int16. `offsets` has a bias for each of `out`, which is (tokens, panels, ...)."""
    pixels, weights, units, offsets, out, tokens, pairs, panels = b.function.args
    t = b.target
    with b.loop(panels) as panel, b.loop(b.groups_of(t.rows, tokens)) as tile:
        numbers = b.tile_rows(tile, tokens)

        def write(row: int, offset: Value, sums: Value) -> None:
            column = b.add(b.times(panel, t.line_bytes), offset)
            place = b.add(b.times(numbers[row], panels, t.line_bytes), column)
            unit, bias = b.get(b.floats, b.at(units, column)), b.get(b.floats, b.at(offsets, place))
            b.put(b.math("fmuladd", sums, unit, bias), b.at(out, place))

        rows = [b.at(pixels, number, pairs, 4) for number in numbers]
        shorts.multiply(b, rows, b.at(weights, panel, pairs, t.line_bytes), (pairs, t.vectors), write)
    b.ret_void()
