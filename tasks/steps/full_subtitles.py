"""Whether a video's subtitles already say what Whisper would hear."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reelmill.data_catalog.folding import folded
from reelmill.data_catalog.languages import are_alike
from reelmill.tasks.steps.contract import Row

SLACK_S = 1  # around a cue
COVERED = 0.8  # of the time in which someone speaks
SAME_TEXT = 0.5  # of the runs of letters that were heard
RUN = 4  # letters


class Spoken(NamedTuple):
    """Enough of a video's speech to judge any subtitles by, and little enough to remember."""

    language: str
    moments_s: list[float]  # spread evenly over the time in which someone speaks
    sample: list[tuple[float, float, str]]  # a few lines, each with its start and end


def candidates(rows: Sequence[Row]) -> list[list[Row]]:
    """The tracks of subtitles that are not forced."""
    tracks = defaultdict(list)
    for row in rows:
        if not row["forced"]:
            tracks[row["origin"], row["track"]].append(row)
    return list(tracks.values())


def covers(track: Sequence[Row], moments_s: Sequence[float]) -> bool:
    spans = np.array([(row["start_s"] - SLACK_S, row["end_s"] + SLACK_S) for row in track])
    moments = np.array(moments_s)[:, None]
    return bool(((spans[:, 0] <= moments) & (moments <= spans[:, 1])).any(axis=1).mean() >= COVERED)


def is_full(track: Sequence[Row], spoken: Spoken) -> bool:
    """Subtitles that name no language must have the words that were heard."""
    if not covers(track, spoken.moments_s):
        return False
    if language := track[0]["language"]:
        return are_alike(language, spoken.language)
    shared = total = 0
    for start_s, end_s, text in spoken.sample:
        near = (row["text"] for row in track if row["start_s"] - SLACK_S < end_s and row["end_s"] + SLACK_S > start_s)
        heard = _runs(text)
        shared += len(heard & _runs("".join(near)))
        total += len(heard)
    return shared > SAME_TEXT * total


def _runs(text: str) -> set[str]:
    letters = "".join(filter(str.isalnum, folded(text)))
    return {letters[at : at + RUN] for at in range(len(letters) - RUN + 1)}
