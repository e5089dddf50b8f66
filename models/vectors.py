"""Arithmetic on rows of vectors that models and search share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reelmill.models.loading import loaded_once

FEW_ROWS = 16
WIDENING = """<ir_version: 10, opset_import: ["" : 21]>
widen (float16[n, d] vectors, int64[m] rows) => (float[m, d] wide) {
    narrow = Gather(vectors, rows)
    wide = Cast<to=1>(narrow)
}"""


def unit(vectors: np.ndarray) -> np.ndarray:
    """A zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None]
    return vectors / np.maximum(lengths, np.float32(1e-12))


def widened(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows, in float32."""
    if vectors.dtype != np.float16 or len(rows) < FEW_ROWS:
        return vectors[rows].astype(np.float32, copy=False)
    return np.asarray(_widening().run(None, {"vectors": vectors, "rows": rows.astype(np.int64, copy=False)})[0])


@loaded_once()
def _widening() -> Any:
    """numpy converts one half at a time, which takes five times as long."""
    from reelmill.models.runtime import cpu

    def build() -> bytes:
        import onnx.parser

        return bytes(onnx.parser.parse_model(WIDENING).SerializeToString())

    return cpu.converted_session("widen", build, arena=False)


def evenly[Sliceable: (np.ndarray, range, list[Any])](items: Sliceable, most: int) -> Sliceable:
    """At most so many, spread over all."""
    return items[:: -(-len(items) // most) or 1]


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where each of these runs starts, if they follow one another."""
    return np.cumsum(lengths) - lengths


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers of each range, one range after another."""
    return np.repeat(starts - starts_of(lengths), lengths) + np.arange(lengths.sum())


@dataclass(frozen=True)
class Pca:
    mean: np.ndarray  # (dim,)
    axes: np.ndarray  # (dim, kept), the widest first

    @classmethod
    def fit(cls, vectors: np.ndarray, kept: int, *, centre: bool = True) -> "Pca":
        centred = vectors - (mean := vectors.mean(axis=0) * centre)
        return cls(mean, np.ascontiguousarray(np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :kept]))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self.mean) @ self.axes
