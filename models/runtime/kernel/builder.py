"""Loops, addresses and vectors for llvmlite's builder. Every offset is in bytes."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

Value = Any
I8, I16, I32, I64, FLOAT = *map(ir.IntType, (8, 16, 32, 64)), ir.FloatType()
BYTES, SHORTS, INTS, FLOATS = map(ir.VectorType, (I8, I16, I32, FLOAT), (32, 16, 8, 8))
VECTOR_BYTES = 32


class Builder(ir.IRBuilder):
    def __init__(self, module: ir.Module, name: str, *, pointers: int, counts: int) -> None:
        signature = ir.FunctionType(ir.VoidType(), [ir.PointerType()] * pointers + [I64] * counts)
        super().__init__(ir.Function(module, signature, name).append_basic_block())

    @contextmanager
    def loop(self, count: Value) -> Iterator[Value]:
        """It runs at least once."""
        before, body, after = self.block, self.append_basic_block(), self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        index = self.phi(I64)
        yield index
        index.add_incoming(I64(0), before)
        index.add_incoming(following := self.add(index, I64(1)), self.block)
        self.cbranch(self.icmp_signed("<", following, count), body, after)
        self.position_at_end(after)

    def at(self, pointer: Value, *factors: Value) -> Value:
        """The pointer, moved on by the product of the factors."""
        offset = functools.reduce(self.mul, [I64(f) if isinstance(f, int) else f for f in factors])
        return self.gep(pointer, [offset], source_etype=I8)

    def room(self, vectors: Value) -> Value:
        pointer = self.alloca(INTS, vectors)
        pointer.type = ir.PointerType()  # untyped, like the arguments
        return pointer

    def get(self, kind: ir.Type, pointer: Value, offset: int = 0) -> Value:
        return self.load(self.at(pointer, offset), typ=kind, align=1)

    def put(self, value: Value, pointer: Value, offset: int = 0) -> None:
        self.store(value, self.at(pointer, offset), align=1)

    def intrinsic(self, name: str, result: ir.Type, *operands: Value) -> Value:
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        return self.call(self.module.declare_intrinsic(f"llvm.{name}", fnty=signature), operands)

    def pick(self, vector: Value, places: list[int]) -> Value:
        return self.shuffle_vector(vector, vector, ir.VectorType(I32, len(places))(places))

    def spread(self, kind: ir.Type, pointer: Value, offset: int = 0) -> Value:
        """A vector that repeats the four bytes that stand there."""
        first = self.insert_element(INTS(None), self.get(I32, pointer, offset), I32(0))
        return self.bitcast(self.pick(first, [0] * 8), kind)

    def settled(self, vector: Value) -> Value:
        """Computed here and no later. Left to itself, LLVM regroups the sums and runs out of registers."""
        return self.asm(ir.FunctionType(vector.type, [vector.type]), "", "=x,0", [vector], side_effect=True)
