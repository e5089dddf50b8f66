"""A video's score from its clips' scores: query-scoring (Bain et al., 2022).

    w = softmax(cos(clips, query) / temperature)        score = cos(sum of w * clips, query)

The paper pools a whole video. We pool each window of 16 clips and take the best, because over hours of
footage the weights are all but even, and the one scene that matches would drown.
"""

import numpy as np

from reelmill.models.vectors import starts_of

TEMPERATURE = 0.1
WINDOW_CLIPS = 16


def windows_of(clips: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From each video's number of rows: every window's first row and length, and each video's first window."""
    windows = -(-clips // WINDOW_CLIPS)
    first_window = starts_of(windows)
    video = np.repeat(np.arange(len(clips)), windows)
    lengths = np.minimum(clips, WINDOW_CLIPS)[video]
    # A video's last window is drawn back to full length: a short one would score differently.
    offsets = np.minimum((np.arange(len(video)) - first_window[video]) * WINDOW_CLIPS, clips[video] - lengths)
    return starts_of(clips)[video] + offsets, lengths, first_window


def pooled(vectors: np.ndarray, clip_scores: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """(rows, dim) and (rows, queries) -> (windows, queries)."""
    result = np.empty((len(starts), clip_scores.shape[1]), np.float32)
    for length in np.unique(lengths):
        chosen = np.flatnonzero(lengths == length)
        rows = starts[chosen, None] + np.arange(length)
        members = vectors[rows]  # (windows, length, dim)
        scores = clip_scores[rows]  # (windows, length, queries)
        weights = np.exp(scores / np.float32(TEMPERATURE))  # their sum cancels in the cosine
        squared_norms = np.einsum("wcq,wcq->wq", members @ members.transpose(0, 2, 1) @ weights, weights)
        result[chosen] = np.einsum("wcq,wcq->wq", weights, scores) / np.sqrt(squared_norms + 1e-12)
    return result


def video_scores(vectors: np.ndarray, clip_scores: np.ndarray, clips: np.ndarray) -> np.ndarray:
    """(rows, dim), (rows, queries) and each video's number of rows -> (videos, queries)."""
    starts, lengths, first_window = windows_of(clips)
    return np.maximum.reduceat(pooled(vectors, clip_scores, starts, lengths), first_window)
