"""The sentences that a catalog remembers for its videos, and the clips that a sentence is about."""

import math

from reelmill.data_catalog.captions import Caption
from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.store import Store


def remembered(store: Store) -> list[Caption]:
    """Those that name a video, each with that video's id."""
    given = (row for row in store.read("given_sentences").to_pylist() if row["video_id"])
    return [Caption(row["video_id"], row["sentence"], row["start_s"], row["end_s"]) for row in given]


def none_remembered(store: Store) -> InputError:
    return InputError(f"{store.url}: it has no sentences of its own; give --captions a table of videos and captions")


def clips_of(caption: Caption) -> slice:
    """The clips that overlap its segment. A start alone is a moment, and no segment is the whole video."""
    first = int((caption.start_s or 0) // CLIP_SECONDS)
    if caption.end_s is not None:
        return slice(first, math.ceil(caption.end_s / CLIP_SECONDS))
    return slice(first, None if caption.start_s is None else first + 1)
