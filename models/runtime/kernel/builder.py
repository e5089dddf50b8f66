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
        carried = [] if carried is None else carried
        before = self.block
        body = self.append_basic_block()
        after = self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        index, *held = phis = [self.phi(value.type) for value in (I64(0), *carried)]
        for phi, first in zip(phis, (I64(0), *carried), strict=True):
            phi.add_incoming(first, before)
        carried[:] = held
        yield index
        following = self.add(index, I64(1))
        for phi, then in zip(phis, (following, *carried), strict=True):
            phi.add_incoming(then, self.block)
        self.cbranch(self.icmp_signed("<", following, _as_value(count)), body, after)
        self.position_at_end(after)

    def times(self, *factors: Value) -> Value:
        return functools.reduce(self.mul, map(_as_value, factors))

    def groups_of(self, size: int, count: Value) -> Value:
        return self.udiv(self.add(count, I64(size - 1)), I64(size))

    def below(self, end: Value, index: Value) -> Value:
        """The rows that pad a tile repeat the last real one."""
        return self.intrinsic("smin.i64", I64, index, self.sub(end, I64(1)))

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

    def exp2(self, x: Value) -> Value:
        x = self.larger(x, self.floats(-100.0))
        x = self.select(self.fcmp_ordered("<", x, self.floats(100.0)), x, self.floats(100.0))
        shifted = self.fadd(x, self.floats(1.5 * 2**23))  # its last bits are now the nearest whole number
        part = self.fsub(x, self.fsub(shifted, self.floats(1.5 * 2**23)))
        power = functools.reduce(lambda p, term: self.math("fmuladd", p, part, term), map(self.floats, EXP2_TERMS))
        exponent = self.shl(self.bitcast(shifted, self.ints), self.ints(23))
        return self.bitcast(self.add(self.bitcast(power, self.ints), exponent), self.floats)

    def pick(self, vector: Value, places: Sequence[int]) -> Value:
        return self.shuffle_vector(vector, vector, ir.VectorType(I32, len(places))(list(places)))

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
        first = self.insert_element(self.ints(None), self.get(I32, pointer, offset), I32(0))
        return self.bitcast(self.pick(first, [0] * self.target.lanes), kind)

    def products(self, a: Value, b: Value, kind: ir.Type) -> Value:
        """The sums of neighbouring products, in plain instructions. Bytes of `a` are unsigned."""
        group = a.type.count // kind.count
        wide = ir.VectorType(kind.element, a.type.count)
        each = self.mul((self.zext if a.type == self.bytes else self.sext)(a, wide), self.sext(b, wide))
        return functools.reduce(self.add, [self.pick(each, range(n, wide.count, group)) for n in range(group)])

    def settled(self, vector: Value) -> Value:
        """Computed here and no later. Left to itself, LLVM regroups the sums and runs out of registers."""
        return self.asm(ir.FunctionType(vector.type, [vector.type]), "", "=x,0", [vector], side_effect=True)


def _as_value(number: Value) -> Value:
    return I64(number) if isinstance(number, int) else number
