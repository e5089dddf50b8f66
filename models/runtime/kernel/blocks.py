"""Compiling the kernel for this process, and calling it."""

import ctypes
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir

from reelmill.models.loading import loaded_once
from reelmill.models.runtime.kernel import attention, merging, patches, product, rounding, sparse
from reelmill.models.runtime.kernel.builder import Builder
from reelmill.models.runtime.kernel.layout import HEAD_LINES
from reelmill.models.runtime.kernel.targets import Target

CACHE_LINE = 64
NO_KEY = -1e30  # the bias of what pads the keys


def aligned(size: int) -> np.ndarray:
    """Bytes that start at a cache line. A vector that straddles two takes twice as long to load."""
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size]


def _floats(shape: tuple[int, ...]) -> np.ndarray:
    return aligned(4 * math.prod(shape)).view(np.float32).reshape(shape)


class Kernel:
    """The first thing that each block takes and gives is (tokens, dim) float32. Its work leaves the GIL free."""

    def __init__(self, target: Target, heads: int, width: int) -> None:
        self._target = target
        self._width = width
        self._engine, self._functions = _compiled(target, heads, width)
        self._local = threading.local()

    def embed(self, x: np.ndarray, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """`x` holds whole levels, from 0 to 255."""
        weights, units, offsets = arrays
        panels, pairs = weights.shape[:2]
        pixels = np.zeros((len(offsets), 2 * pairs), np.int16)
        pixels[:, : x.shape[1]] = x
        self._call("embed", pixels, weights, units, offsets, out := _floats(offsets.shape), len(x), pairs, panels)
        return [out]

    def attention(self, x: np.ndarray, arrays: Sequence[np.ndarray], sizes: np.ndarray) -> list[np.ndarray]:
        """A token counts as often as its size says."""
        norm, qkv, projection = arrays
        target = self._target
        tokens = len(x)
        bias = self._padded(np.log2(sizes), NO_KEY)
        room = self._scratch("room", bias.nbytes * attention.room_rows(target.rows, target.lanes, self._width))
        mixed = self._scratch("mixed", x.nbytes).view(np.float32).reshape(x.shape)
        self._call("attend", self.linear(x, qkv, norm=norm), bias, room, mixed, tokens)
        return [self.linear(mixed, projection, residual=x)]

    def mlp(self, x: np.ndarray, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        norm, up, down = arrays
        return [self.linear(self.linear(x, up, norm=norm, with_gelu=True), down, residual=x, after_gelu=True)]

    def sparse_mlp(self, x: np.ndarray, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        norm, up, down, head = arrays
        out = _floats(x.shape)
        self._call(
            "multiply_sparse", self.linear(x, up, norm=norm, with_gelu=True), down, head, x, out, len(x), *down.shape
        )
        return [out]

    def merge(self, x: np.ndarray, arrays: Sequence[np.ndarray], sizes: np.ndarray) -> list[np.ndarray]:
        """The tokens that are left, which take the place of `x`, and their sizes."""
        guide, limits, most = arrays
        tokens, dim = x.shape
        sizes = self._padded(sizes, 0, len(guide))
        room = self._scratch("cells", dim * sizes.nbytes)
        costs = self._scratch("out", len(sizes) * sizes.nbytes)
        self._call("merge", x, sizes, guide, limits, room, costs, tokens, len(guide), dim, int(most[0]))
        left = np.count_nonzero(sizes)
        return [x[:left], sizes[:left]]

    def linear(
        self,
        x: np.ndarray,
        packed: np.ndarray,
        *,
        norm: np.ndarray | None = None,
        residual: np.ndarray | None = None,
        with_gelu: bool = False,
        after_gelu: bool = False,
    ) -> np.ndarray:
        """Without a residual, the result is valid until this thread's next such call."""
        target = self._target
        tokens, inputs = x.shape
        panels, lines, _ = packed.shape
        chunks = (lines - HEAD_LINES) // target.chunk_lines
        if x.dtype != np.float32 or not x.flags.c_contiguous or inputs != chunks * target.chunk:
            raise ValueError(f"the layer takes rows of {chunks * target.chunk} float32, not {x.dtype} {x.shape}")
        rows = math.ceil(tokens / target.rows) * target.rows
        size = rows * panels * target.line_bytes
        cells = self._scratch("cells", rows * chunks * target.cell_bytes)
        units = self._scratch("units", 4 * rows)
        out = self._scratch("out", size) if residual is None else aligned(size)
        self._call("quantise", x, norm, cells, units, tokens, chunks, target.zero(after_gelu=after_gelu))
        self._call("multiply", cells, units, packed, residual, out, tokens, chunks, panels, with_gelu)
        return out.view(np.float32).reshape(rows, -1)[:tokens]

    def _padded(self, row: np.ndarray, filler: float, more: int = 0) -> np.ndarray:
        """To whole vectors."""
        padded = np.full(math.ceil((len(row) + more) / self._target.lanes) * self._target.lanes, filler, np.float32)
        padded[: len(row)] = row
        return padded

    def _scratch(self, name: str, size: int) -> np.ndarray:
        """Used again and again, so that it stays in the cache."""
        if len(kept := getattr(self._local, name, ())) < size:
            setattr(self._local, name, kept := aligned(size))
        return np.asarray(kept[:size])

    def _call(self, name: str, *arguments: np.ndarray | int | None) -> None:
        self._functions[name](*(a.ctypes.data if isinstance(a, np.ndarray) else a or 0 for a in arguments))


def source(target: Target, heads: int, width: int) -> ir.Module:
    module = ir.Module()
    patches.embed(Builder(module, target, "embed", pointers=5, counts=3))
    rounding.quantise(Builder(module, target, "quantise", pointers=4, counts=3))
    product.multiply(Builder(module, target, "multiply", pointers=5, counts=4))
    sparse.multiply_sparse(Builder(module, target, "multiply_sparse", pointers=5, counts=3))
    attention.attend(Builder(module, target, "attend", pointers=4, counts=1), heads, width)
    merging.merge(Builder(module, target, "merge", pointers=6, counts=4))
    return module


@loaded_once()
def _compiled(target: Target, heads: int, width: int) -> tuple[Any, dict[str, Any]]:
    """The engine owns the functions' code."""
    module = source(target, heads, width)
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    features = "" if target.plain else ",".join(f"+{feature}" for feature in target.features)
    machine = binding.Target.from_default_triple().create_target_machine(features=features)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    functions = {
        each.name: ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(each.args))(engine.get_function_address(each.name))
        for each in module.functions
        if not each.is_declaration
    }
    return engine, functions
