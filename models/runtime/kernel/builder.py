"""Loops, addresses and vectors for llvmlite's builder. Every offset is in bytes."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from reelmill.models.runtime.kernel.targets import Target

Value = Any
I8, I16, I32, I64 = map(ir.IntType, (8, 16, 32, 64))
FLOAT = ir.FloatType()
TINY = 1e-12
ROUNDER = 1.5 * 2**23  # added to a float, it leaves the nearest whole number in the last bits
EXP2_TERMS = (0.0096758, 0.0559221, 0.2402211, 0.6931210, 1.0000001)  # within 4e-6 from -0.5 to 0.5


class Builder(ir.IRBuilder):
    def __init__(self, module: ir.Module, target: Target, name: str, *, pointers: int, counts: int) -> None:
        signature = ir.FunctionType(ir.VoidType(), [ir.PointerType()] * pointers + [I64] * counts)
        super().__init__(ir.Function(module, signature, name).append_basic_block())
        self.target = target
        self.vector_bytes = 4 * target.lanes
        self.bytes = ir.VectorType(I8, 4 * target.lanes)
        self.shorts = ir.VectorType(I16, 2 * target.lanes)
        self.ints = ir.VectorType(I32, target.lanes)
        self.floats = ir.VectorType(FLOAT, target.lanes)

    @contextmanager
    def loop(self, count: Value, carried: list[Value] | None = None) -> Iterator[Value]:
        """It runs at least once. The body replaces the items of `carried`, which stay in registers."""
        if isinstance(count, int) and count == 1:
            yield I64(0)
            return
        carried = [] if carried is None else carried
        state = [I64(0), *carried]
        with self.repeated(state) as go_on:
            index, *carried[:] = state
            yield index
            state[:] = self.add(index, I64(1)), *carried
            go_on(self.icmp_signed("<", state[0], _as_value(count)))

    @contextmanager
    def repeated(self, carried: list[Value]) -> Iterator[Callable[[Value], None]]:
        """As `loop`, but the body ends by saying whether to run again."""
        before = self.block
        body = self.append_basic_block()
        after = self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        phis = [self.phi(value.type) for value in carried]
        for phi, first in zip(phis, carried, strict=True):
            phi.add_incoming(first, before)
        carried[:] = phis

        def go_on(condition: Value) -> None:
            for phi, then in zip(phis, carried, strict=True):
                phi.add_incoming(then, self.block)
            self.cbranch(condition, body, after)

        yield go_on
        self.position_at_end(after)

    def times(self, *factors: Value) -> Value:
        return functools.reduce(self.mul, map(_as_value, factors))

    def groups_of(self, size: int, count: Value) -> Value:
        return self.udiv(self.add(count, I64(size - 1)), I64(size))

    def below(self, end: Value, index: Value) -> Value:
        """The rows that pad a tile repeat the last real one."""
        return self.intrinsic("smin.i64", I64, index, self.sub(end, I64(1)))

    def tile_rows(self, tile: Value, end: Value) -> list[Value]:
        first = self.times(tile, self.target.rows)
        return [self.below(end, self.add(first, I64(row))) for row in range(self.target.rows)]

    def at(self, pointer: Value, *factors: Value) -> Value:
        """The pointer, moved on by the product of the factors."""
        return self.gep(pointer, [self.times(*factors)], source_etype=I8)

    def room(self, vectors: Value) -> Value:
        pointer = self.alloca(self.ints, _as_value(vectors))
        pointer.type = ir.PointerType()  # untyped, like the arguments
        return pointer

    def get(self, kind: ir.Type, pointer: Value, offset: int = 0) -> Value:
        return self.load(self.at(pointer, offset), typ=kind, align=1)

    def put(self, value: Value, pointer: Value, offset: int = 0) -> None:
        self.store(value, self.at(pointer, offset), align=1)

    def intrinsic(self, name: str, result: ir.Type, *operands: Value) -> Value:
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        return self.call(self.module.declare_intrinsic(f"llvm.{name}", fnty=signature), operands)

    def math(self, name: str, *operands: Value) -> Value:
        return self.intrinsic(f"{name}.v{self.target.lanes}f32", self.floats, *operands)

    def larger(self, a: Value, b: Value) -> Value:
        return self.select(self.fcmp_ordered(">", a, b), a, b)

    def smaller(self, a: Value, b: Value) -> Value:
        return self.select(self.fcmp_ordered("<", a, b), a, b)

    def mask(self, conditions: Value) -> Value:
        """A bit for each lane."""
        return self.zext(self.bitcast(conditions, ir.IntType(self.target.lanes)), I64)

    def first_set(self, mask: Value) -> Value:
        return self.cttz(mask, ir.IntType(1)(1))

    def prefetch(self, address: Value) -> None:
        self.intrinsic("prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))

    def polynomial(self, terms: Sequence[float], x: Value) -> Value:
        """The highest power's term comes first."""
        return functools.reduce(lambda total, term: self.math("fmuladd", total, x, term), map(self.floats, terms))

    def exp2(self, x: Value) -> Value:
        """For `x` up to 100."""
        x = self.larger(x, self.floats(-100.0))
        shifted = self.fadd(x, self.floats(ROUNDER))
        part = self.fsub(x, self.fsub(shifted, self.floats(ROUNDER)))
        power = self.polynomial(EXP2_TERMS, part)
        exponent = self.shl(self.bitcast(shifted, self.ints), self.ints(23))
        return self.bitcast(self.add(self.bitcast(power, self.ints), exponent), self.floats)

    def pick(self, vector: Value, places: Sequence[int]) -> Value:
        return self.shuffle_vector(vector, vector, ir.VectorType(I32, len(places))(list(places)))

    def joined(self, vectors: list[Value]) -> Value:
        """End to end. Their number is a power of two."""
        if len(vectors) == 1:
            return vectors[0]
        first, second = self.joined(vectors[: len(vectors) // 2]), self.joined(vectors[len(vectors) // 2 :])
        count = 2 * first.type.count
        return self.shuffle_vector(first, second, ir.VectorType(I32, count)(list(range(count))))

    def interleaved(self, a: Value, b: Value, first: int) -> Value:
        """Half of the lanes of each, from `first` on."""
        lanes = self.target.lanes
        places = [first + lane // 2 + lane % 2 * lanes for lane in range(lanes)]
        return self.shuffle_vector(a, b, self.ints(places))

    def across(self, join: Callable[[Value, Value], Value], vector: Value, bits: Sequence[int] = (8, 4, 2, 1)) -> Value:
        """Each lane, joined with all those whose number differs from its own only in these bits."""
        lanes = self.target.lanes
        for bit in (bit for bit in bits if bit < lanes):
            vector = join(vector, self.pick(vector, [lane ^ bit for lane in range(lanes)]))
        return vector

    def spread(self, kind: ir.Type, pointer: Value, offset: int = 0) -> Value:
        """A vector that repeats the four bytes that stand there."""
        return self.bitcast(self.repeat(self.get(I32, pointer, offset)), kind)

    def repeat(self, number: Value) -> Value:
        lanes = self.target.lanes
        return self.pick(self.insert_element(ir.VectorType(number.type, lanes)(None), number, I32(0)), [0] * lanes)

    def dots(self, sums: list[Value], a: Value, others: list[Value]) -> list[Value]:
        """Each of `sums`, plus the neighbouring products of `a` and one of `others`. This is all that differs
        between CPUs. Bytes of `a` are unsigned, except on Arm."""
        t = self.target
        kind = sums[0].type
        is_bytes = a.type == self.bytes
        pairs = list(zip(sums, others, strict=True))
        if t.plain or (t.is_arm and not is_bytes):
            return [self._plain_dot(total, a, other) for total, other in pairs]
        if t.has_dot:
            x86 = f"x86.avx512.{'vpdpbusd' if is_bytes else 'vpdpwssd'}.{8 * self.vector_bytes}"
            name = "aarch64.neon.sdot.v4i32.v16i8" if t.is_arm else x86
            return [self.intrinsic(name, kind, total, a, other) for total, other in pairs]
        name = "x86.avx2.pmadd.ub.sw" if is_bytes else "x86.avx2.pmadd.wd"
        products = [self._settled(self.intrinsic(name, kind, a, other)) for other in others]
        return [self._settled(self.add(total, product)) for total, product in zip(sums, products, strict=True)]

    def _plain_dot(self, total: Value, a: Value, b: Value) -> Value:
        count = a.type.count
        group = count // total.type.count
        widen = self.zext if a.type == self.bytes and not self.target.is_arm else self.sext
        for places in (range(first, count, group) for first in range(group)):
            factors = widen(self.pick(a, places), total.type), self.sext(self.pick(b, places), total.type)
            total = self.add(total, self.mul(*factors))
        return total

    def _settled(self, vector: Value) -> Value:
        """Computed here and no later. Left to itself, LLVM regroups the sums and runs out of registers."""
        return self.asm(ir.FunctionType(vector.type, [vector.type]), "", "=x,0", [vector], side_effect=True)


def _as_value(number: Value) -> Value:
    return I64(number) if isinstance(number, int) else number
