"""An MLP's last layer, where GELU leaves nearly all of its inputs at zero."""

from llvmlite import ir

from reelmill.models.runtime.kernel.builder import FLOAT, I8, I32, I64, Builder

VECTORS = 8  # of outputs at a time
NEGLIGIBLE = 5e-5  # an input times its weights' unit: it moves no output by more than 127 times this


def multiply_sparse(b: Builder) -> None:
    """`weights` is (inputs, dim) int8, and `head` has the unit of each of its rows and then the biases."""
    x, weights, head, residual, out, tokens, inputs, dim = b.function.args
    lanes = b.target.lanes
    vectors = b.udiv(inputs, I64(lanes))
    places = b.room(b.add(vectors, I64(1)))  # of the rows of weights that count
    factors = b.room(b.add(vectors, I64(1)))
    with b.loop(tokens) as token:
        given = b.at(x, token, inputs, 4)
        # The first entry adds nothing. It is there because a loop runs at least once.
        b.put(I32(0), places)
        b.put(FLOAT(0.0), factors)
        found = [I64(1)]
        with b.loop(vectors, found) as vector:
            scaled = b.fmul(*(b.get(b.floats, b.at(row, vector, b.vector_bytes)) for row in (given, head)))
            mask = b.mask(b.fcmp_unordered(">", b.math("fabs", scaled), b.floats(NEGLIGIBLE)))
            number = b.ctpop(mask)
            with b.if_then(b.icmp_unsigned("!=", mask, I64(0))):
                left = [mask]
                with b.loop(number, left) as entry:
                    lane = b.first_set(left[0])
                    offset = b.times(b.add(b.times(vector, lanes), lane), dim)
                    b.put(b.trunc(offset, I32), b.at(places, b.add(found[0], entry), 4))
                    b.put(b.extract_element(scaled, lane), b.at(factors, b.add(found[0], entry), 4))
                    b.prefetch(b.at(weights, offset))
                    left[0] = b.and_(left[0], b.sub(left[0], I64(1)))
            found[0] = b.add(found[0], number)
        with b.loop(b.udiv(dim, I64(VECTORS * lanes))) as group:
            column = b.times(group, VECTORS * lanes)
            before, after = (b.at(b.at(matrix, token, dim, 4), column, 4) for matrix in (residual, out))
            biases = b.at(head, b.add(inputs, column), 4)
            offsets = range(0, VECTORS * b.vector_bytes, b.vector_bytes)
            sums = [b.fadd(b.get(b.floats, before, offset), b.get(b.floats, biases, offset)) for offset in offsets]
            with b.loop(found[0], sums) as entry:
                row = b.at(weights, b.add(b.zext(b.get(I32, b.at(places, entry, 4)), I64), column))
                b.prefetch(b.at(row, VECTORS * lanes))
                factor = b.spread(b.floats, b.at(factors, entry, 4))
                for vector, total in enumerate(sums):
                    codes = b.get(ir.VectorType(I8, lanes), row, vector * lanes)
                    sums[vector] = b.math("fmuladd", b.sitofp(codes, b.floats), factor, total)
            for offset, total in zip(offsets, sums, strict=True):
                b.put(total, after, offset)
    b.ret_void()
