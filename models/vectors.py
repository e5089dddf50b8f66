"""Arithmetic on rows of vectors that models and search share."""

from dataclasses import dataclass

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """A zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None]
    return vectors / np.maximum(lengths, np.float32(1e-12))


def widened(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows, in float32."""
    return vectors[rows].astype(np.float32, copy=False)


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers of each range, one range after another."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


@dataclass(frozen=True)
class Pca:
    mean: np.ndarray  # (dim,)
    axes: np.ndarray  # (dim, kept), the widest first

    @classmethod
    def fit(cls, vectors: np.ndarray, kept: int) -> "Pca":
        centred = vectors - (mean := vectors.mean(axis=0))
        return cls(mean, np.ascontiguousarray(np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :kept]))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self.mean) @ self.axes
