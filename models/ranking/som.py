"""SOMHunter's self-organising map: 8 x 8 cells, 30,000 samples drawn by score, a rate falling from 0.3 to 0.1.

Samples come in small batches and not one by one, and in their principal components, which is 100 times as fast.
"""

import numpy as np

from reelmill.models.vectors import evenly

SIDE = 8
SAMPLES = 30_000
RATES = (0.3, 0.1)
RADII = (4, 0.4)
BATCHES = 120
COMPONENTS = 32
BASIS_SAMPLE = 192


def arrange(vectors: np.ndarray, log_scores: np.ndarray) -> np.ndarray:
    """(clips, dim) and (clips,) -> each clip's cell, counted row by row."""
    random = np.random.default_rng(0)
    centred = vectors - vectors.mean(axis=0)
    some = evenly(centred, BASIS_SAMPLE)
    axes = some.T @ np.linalg.eigh(some @ some.T)[1][:, -COMPONENTS:]
    points = centred @ (axes / (np.linalg.norm(axes, axis=0) + 1e-6))
    weights = np.exp((log_scores - log_scores.max()).astype(np.float64))
    drawn = random.choice(len(points), (BATCHES, SAMPLES // BATCHES), p=weights / weights.sum())
    places = np.indices((SIDE, SIDE)).reshape(2, -1).T
    apart = np.square(places[:, None] - places).sum(axis=2).astype(np.float32)
    cells = points[drawn.ravel()[: SIDE * SIDE]]
    for rows, rate, radius in zip(drawn, np.geomspace(*RATES, BATCHES), np.geomspace(*RADII, BATCHES), strict=True):
        pull = np.exp(apart / np.float32(-2 * radius**2))[:, _nearest(points[rows], cells)]  # (cells, batch)
        total = pull.sum(axis=1, keepdims=True) + 1e-9
        cells += (1 - np.float32(1 - rate) ** total) * (pull @ points[rows] / total - cells)
    return _nearest(points, cells)


def _nearest(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return np.asarray((points @ cells.T - np.square(cells).sum(axis=1) / 2).argmax(axis=1))
