"""One queue in front of a picture model, so that every decoder in the process fills the same batches."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

import numpy as np

from reelmill.models.encoders import load_encoder
from reelmill.models.encoders.contract import EncoderId, PictureModel, View
from reelmill.models.loading import loaded_once


class Batcher:
    def __init__(self, model: PictureModel, view: View, *, shares_stills: bool = False) -> None:
        self.model = model
        self.view = view
        self.shares_stills = shares_stills
        # Bounded, so that decoding waits for the model and memory stays flat.
        self._waiting: queue.Queue[tuple[np.ndarray, Future[np.ndarray]]] = queue.Queue(
            max(8, 2 * model.batch_size * len(model.lanes))
        )
        for lane in model.lanes:
            threading.Thread(target=self._serve, args=(lane,), daemon=True, name="reelmill-lane").start()

    def submit(self, picture: np.ndarray) -> Future[np.ndarray]:
        """(pictures, side, side, 3) uint8 now, (dim,) float16 later."""
        vector: Future[np.ndarray] = Future()
        self._waiting.put((picture, vector))
        return vector

    def _serve(self, lane: Callable[[np.ndarray], np.ndarray]) -> None:
        while True:
            batch = [self._waiting.get()]
            with suppress(queue.Empty):
                while len(batch) < self.model.batch_size:
                    batch.append(self._waiting.get_nowait())
            try:
                vectors = lane(np.stack([picture for picture, _ in batch]))
                if not np.isfinite(vectors).all():
                    raise ArithmeticError("the model overflowed; set `precision: fp32` in the recipe")
            except Exception as error:
                for _, future in batch:
                    future.set_exception(error)
            else:
                for (_, future), vector in zip(batch, vectors.astype(np.float16), strict=True):
                    future.set_result(vector)


@loaded_once()
def shared_batcher(identity: EncoderId, *, threads: int, gpu: bool, exact: bool) -> Batcher:
    encoder = load_encoder(identity)
    model = encoder.picture_model(threads=threads, gpu=gpu, exact=exact)
    return Batcher(model, encoder.view, shares_stills=encoder.shares_stills and not exact)
