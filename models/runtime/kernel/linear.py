"""Compiling the kernel for this process, and calling it."""

import ctypes
import functools
import sys
from typing import Any

import numpy as np
from llvmlite import binding

from reelmill.models.runtime.kernel import kernel
from reelmill.models.runtime.kernel.layout import CELL_BYTES, CHUNK, COLUMNS, ROWS


def is_supported() -> bool:
    return sys.platform == "linux" and bool(binding.get_host_cpu_features().get("avx2"))


def is_fastest() -> bool:
    """With VNNI, one instruction multiplies and widens, and ONNX Runtime uses it."""
    features = binding.get_host_cpu_features()
    return is_supported() and not (features.get("avxvnni") or features.get("avx512vnni"))


class Linear:
    def __init__(self, packed: np.ndarray) -> None:
        self._packed, self._address = packed, packed.ctypes.data
        self._engine, self._quantise, self._multiply = _compiled()

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(tokens, inputs) float32 -> (tokens, outputs). It leaves the GIL free."""
        x, panels = np.ascontiguousarray(x, np.float32), len(self._packed)
        tiles, chunks = -(-len(x) // ROWS), x.shape[1] // CHUNK
        cells, units = np.empty((tiles, chunks, ROWS, CELL_BYTES), np.uint8), np.zeros(tiles * ROWS, np.float32)
        out, rounded = np.empty((tiles * ROWS, panels * COLUMNS), np.float32), (cells.ctypes.data, units.ctypes.data)
        self._quantise(x.ctypes.data, *rounded, len(x), chunks)
        self._multiply(*rounded, self._address, out.ctypes.data, tiles, chunks, panels)
        return out[: len(x)]


@functools.cache
def _compiled() -> tuple[Any, Any, Any]:
    """The engine owns the two functions' code."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    machine = binding.Target.from_default_triple().create_target_machine(features="+avx2")
    engine = binding.create_mcjit_compiler(binding.parse_assembly(kernel.module()), machine)
    engine.finalize_object()
    quantise, multiply = (
        ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * arguments)(engine.get_function_address(name))
        for name, arguments in (("quantise", 5), ("multiply", 7))
    )
    return engine, quantise, multiply
