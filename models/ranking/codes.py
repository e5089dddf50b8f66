"""Estimating every clip's cosine from 132 bytes: its 256 principal components, in 4 bits each.

The scan is ONNX Runtime's kernel for 4-bit language models, which is a matrix-vector product of just this kind.
"""

import tempfile
from pathlib import Path

import numpy as np

from reelmill.models.runtime.cpu import GRAPH, WEIGHTS, session_of, write_graph
from reelmill.models.vectors import Pca, evenly, widened

COMPONENTS = 256
SAMPLE = 16_384
ROWS_AT_ONCE = 8192
# Of the widest component. Narrower ones are not stretched further, or their outliers would set a row's scale.
NARROWEST = 0.02


def encode(vectors: np.ndarray) -> dict[str, np.ndarray]:
    """(rows, dim) float16 -> what `Codes` needs."""
    from reelmill.models.runtime.onnx_graph import Graph, weights_apart

    sample = widened(vectors, evenly(np.arange(len(vectors)), SAMPLE))
    pca = Pca.fit(sample, COMPONENTS)
    width = max(32, 1 << (pca.axes.shape[1] - 1).bit_length())
    pca = Pca(pca.mean, np.pad(pca.axes, [(0, 0), (0, width - pca.axes.shape[1])]))
    deviations = pca(sample).std(axis=0)
    deviations = np.maximum(deviations, NARROWEST * deviations.max() + 1e-6)
    packed = np.empty((len(vectors), 1, width // 2), np.uint8)
    scales = np.empty(len(vectors), np.float32)
    for rows in np.array_split(np.arange(len(vectors)), -(-len(vectors) // ROWS_AT_ONCE)):
        values = pca(widened(vectors, rows)) / deviations
        scales[rows] = np.maximum(values.max(axis=1) / 7.4, values.min(axis=1) / -8.4).clip(1e-9)
        levels = (np.rint(values / scales[rows, None]) + 8).astype(np.uint8)
        packed[rows, 0] = levels[:, ::2] | levels[:, 1::2] << 4
    graph = Graph(int8=False)
    shape = {"K": width, "N": len(vectors), "bits": 4, "block_size": width}
    product = graph(
        "com.microsoft:MatMulNBits",
        graph("MatMul", "input", pca.axes * deviations),
        packed,
        scales,
        accuracy_level=4,
        **shape,
    )
    model = graph.to_bytes("input", np.zeros((1, vectors.shape[1]), np.float32), product, batched=True)
    scan, codes = (np.frombuffer(part, np.uint8) for part in weights_apart(model, WEIGHTS))
    return {"scan": scan, "codes": codes, "mean": pca.mean}


class Codes:
    def __init__(self, scan: np.ndarray, codes: np.ndarray, mean: np.ndarray) -> None:
        # ONNX Runtime repacks the codes. Given them in memory, it would keep a second copy.
        with tempfile.TemporaryDirectory(prefix="reelmill-") as folder:
            write_graph(Path(folder), scan.data, codes.data)
            self._session = session_of(Path(folder, GRAPH), arena=False)
            self._mean = mean

    def estimate(self, queries: np.ndarray, out: np.ndarray) -> None:
        """(queries, dim) -> (queries, rows)."""
        np.add(self._session.run(None, {"input": queries})[0], (queries @ self._mean)[:, None], out=out)
