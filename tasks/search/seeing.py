"""Pictures that are not in the catalog, as vectors of its joint space."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.store import Store
from reelmill.tasks.search import spaces

if TYPE_CHECKING:
    from av.video.frame import VideoFrame


def picture_sources(store: Store, space: EncoderSettings) -> list[EncoderSettings]:
    return [source for source in spaces.with_sources(store, space) if not source.is_trained]


def encode_frames(store: Store, space: EncoderSettings, frames: Sequence["VideoFrame"]) -> np.ndarray:
    """(frames, dim) float32."""
    from reelmill.models.encoders.batcher import shared_batcher
    from reelmill.tasks.decode.picture import Painter

    sources = picture_sources(store, space)
    if any(source.is_imported for source in sources):
        raise InputError("the catalog's features were imported, so it has no model that can look at a picture")
    vectors = {}
    for source in map(spaces.identity_of, sources):
        model = shared_batcher(source, threads=1, device="cpu", exact=False)
        shown = [Painter(frame, 1).show(frame, model.view).repeat(model.view.frames, axis=0) for frame in frames]
        vectors[source] = np.stack(list(model.map(shown))).astype(np.float32)
    return np.asarray(spaces.projected(store, spaces.identity_of(space), vectors))
