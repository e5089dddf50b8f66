"""The kinds of CPU that the one kernel source is built for."""

import sys
from dataclasses import dataclass

import numpy as np

ZERO = 128  # activations are unsigned bytes, and this stands for 0
ZERO_AFTER_GELU = 32  # which gives next to nothing below 0


@dataclass(frozen=True)
class Target:
    features: tuple[str, ...]  # as LLVM names them
    lanes: int  # 32-bit values in a register
    rows: int  # of a tile of sums, which fills the registers
    vectors: int  # across that tile
    chunk: int  # inputs that are added up in integers before a scale is applied
    has_dot: bool  # one instruction multiplies bytes into 32-bit sums
    plain: bool = False  # the same arithmetic in ordinary instructions, so that any CPU can check it

    @property
    def columns(self) -> int:
        return self.lanes * self.vectors

    @property
    def line_bytes(self) -> int:
        return 4 * self.columns

    @property
    def chunk_lines(self) -> int:
        return 1 + self.chunk // 4

    @property
    def cell_bytes(self) -> int:
        return self.chunk + 4

    @property
    def is_arm(self) -> bool:
        """Its dot product takes signed bytes."""
        return "dotprod" in self.features

    def zero(self, *, after_gelu: bool) -> int:
        return ZERO_AFTER_GELU if after_gelu and self.has_dot else ZERO


_AVX2 = ("avx2", "fma")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")

TARGETS = {
    "avx512vnni": Target((*_AVX512, "avx512vnni"), lanes=16, rows=6, vectors=4, chunk=128, has_dot=True),
    "avxvnni": Target((*_AVX2, "avxvnni"), lanes=8, rows=6, vectors=2, chunk=128, has_dot=True),
    "avx2": Target(_AVX2, lanes=8, rows=5, vectors=2, chunk=64, has_dot=False),
    "dotprod": Target(("dotprod",), lanes=4, rows=5, vectors=4, chunk=128, has_dot=True),
}


def simd_extensions() -> list[str]:
    """This CPU's, as NumPy names them, the newest last."""
    known = np.show_config("dicts")["SIMD Extensions"]
    return [*known.get("baseline", []), *known.get("found", [])]


def supported() -> list[str]:
    from llvmlite import binding

    if sys.platform != "linux":
        return []
    features = dict(binding.get_host_cpu_features())
    features["dotprod"] = "ASIMDDP" in simd_extensions()  # LLVM reads only a few of Arm's
    return [name for name, target in TARGETS.items() if all(map(features.get, target.features))]


def suits(target: Target, dim: int, heads: int) -> bool:
    return not (dim % target.chunk or dim // heads % target.lanes)
