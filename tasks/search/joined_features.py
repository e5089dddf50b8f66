"""Stored vectors as the models take them: in float32, and several encoders' side by side."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import Block, blocks, by_shard
from reelmill.models.vectors import spans, starts_of, unit, widened


def dense(block: Block) -> np.ndarray:
    """(clips, dim) float32: the videos' own vectors, video after video."""
    return widened(block.vectors, spans(block.first_rows, block.clips))


def joined_blocks(store: Store, encoders: Sequence[str], videos: pa.Table) -> Iterator[Block]:
    """What a trained model is given: each encoder's vector at unit length, side by side, in float32."""
    for _, here in by_shard(videos):
        parts: list[Block] = []
        for encoder in encoders:
            parts += blocks(store, encoder, here)
        if len(parts) == len(encoders) and len({len(part.videos) for part in parts}) == 1:
            vectors = np.hstack([unit(dense(part)) for part in parts])
            yield Block(parts[0].videos, starts_of(parts[0].clips), vectors)
