"""Which clips show a sentence, with no training: every short run of clips is weighed as the scene that it is about.

The weights are a conditional logit's, fitted on stitched videos of MSR-VTT's first 700.
"""

import numpy as np

from reelmill.models.expected_f1 import as_chances

LONGEST = 5  # clips
# A cut between two clips: by the likest pair of vectors across it, and by the colours that change least.
CUT_LIKENESS = -20
CUT_COLOURS = 0.93
CUT_BIAS = 11.6
UNKNOWN_COLOURS = 2
# One minus the mean likeness of all clips. Where they are all alike, as in one film, a smaller step is a cut.
USUAL_SPREAD = 0.38
LEAST_SPREAD = 0.12
# A run's evidence. The first three count in cosines.
MEAN = 65  # that of its mean vector
HUBNESS = -50
BEST = 50  # its best clip's, less half of that clip's hubness
LONE = -2.5
UNCUT = 0.36
ENDS = 1.8
# A subject may leave without a cut, and the longest run may be part of a longer scene.
OPEN_END = np.array([0.01] * (LONGEST - 1) + [0.1])


def chances(vectors: np.ndarray, colours: np.ndarray, cosines: np.ndarray, hubness: np.ndarray) -> np.ndarray:
    """For each clip, that it is in the scene. `vectors` is (clips, dim), and `colours` (clips, cells)."""
    return chances_of(run_scores(vectors, colours, cosines, hubness))


def run_scores(vectors: np.ndarray, colours: np.ndarray, cosines: np.ndarray, hubness: np.ndarray) -> np.ndarray:
    """(first clip, length - 1) log odds."""
    clips = len(vectors)
    likeness = np.zeros((LONGEST, clips + LONGEST))  # (distance, first clip)
    for step in range(min(LONGEST, clips)):
        likeness[step, : clips - step] = np.einsum("cd,cd->c", vectors[step:], vectors[: clips - step])
    centre = vectors.mean(axis=0)
    spread = np.clip(1 - centre @ centre, LEAST_SPREAD, USUAL_SPREAD)
    cuts = np.pad(
        _cuts(1 - (1 - likeness) * USUAL_SPREAD / spread, colours), (1, LONGEST), constant_values=1
    )  # before each clip
    lengths = np.arange(1, LONGEST + 1)
    places = np.arange(clips)[:, None] + lengths - 1  # of each run's last clip
    # What each clip adds to the squared length of a run's sum: its own, and twice its likeness to those before.
    added = [
        2 * sum(likeness[step, places[:, n] - step] for step in range(n + 1)) - likeness[0, places[:, n]]
        for n in range(LONGEST)
    ]
    cosines, hubness = (np.pad(each, (0, LONGEST))[places] for each in (cosines, hubness))
    evidence = (
        MEAN * cosines.cumsum(axis=1) / np.sqrt(np.cumsum(added, axis=0).T.clip(1e-6))
        + HUBNESS * hubness.cumsum(axis=1) / lengths
        + BEST * np.maximum.accumulate(cosines - hubness / 2, axis=1)
    )
    shape = (
        LONE * (lengths == 1)
        + UNCUT * (np.log(1 - 0.999 * cuts[places]) * (lengths > 1)).cumsum(axis=1)
        + ENDS * (np.log(cuts[:clips, None] + OPEN_END) + np.log(cuts[places + 1] + OPEN_END))
    )
    shape = np.where(places < clips, shape, -np.inf)
    # Each clip shares one vote among the runs that hold it, or a short scene would always beat part of a long one.
    votes = np.pad(1 / _by_clip(np.exp(shape)), (0, LONGEST))[places].cumsum(axis=1) / lengths
    return np.asarray(evidence + shape + np.log(votes))


def chances_of(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max())
    return _by_clip(odds / odds.sum())


def _by_clip(weights: np.ndarray) -> np.ndarray:
    """For each clip, the sum over the runs that hold it."""
    places = np.arange(len(weights))[:, None] + np.arange(LONGEST)
    return np.bincount(places.ravel(), weights[:, ::-1].cumsum(axis=1)[:, ::-1].ravel())[: len(weights)]


def _cuts(likeness: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The chance of one after each clip but the last."""
    last = len(colours) - 1
    before = np.pad(likeness, [(0, 0), (1, 0)])
    across = np.max([likeness[1, :last], likeness[2, :last], before[2, :last], before[3, :last]], axis=0)
    changes = abs(colours[1:].astype(np.int16) - colours[:-1])
    changes.sort(axis=1)
    steadiest = np.log1p(changes[:, colours.shape[1] * 15 // 100]) if colours.any() else UNKNOWN_COLOURS
    return as_chances(CUT_LIKENESS * across + CUT_COLOURS * steadiest + CUT_BIAS)
