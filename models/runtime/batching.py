"""One queue in front of a model, so that every thread of the process fills the same batches."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress

GPU_LINGER_S = 0.05  # launching a model costs some 5 ms of the interpreter, however small the batch

type BatchLane[Item, Result] = Callable[[list[Item]], Iterable[Result | Exception]]


class Batcher[Item, Result]:
    def __init__(self, lanes: Sequence[BatchLane[Item, Result]], batch_size: int, linger_s: float = 0) -> None:
        """Each lane gets a thread. It may give an exception for one item, or raise one for them all."""
        self.batch_size = batch_size
        self._linger_s = linger_s
        self._gathering = threading.Lock()  # or idle lanes would share out what could be one batch
        # Bounded, so that decoding waits for the model and memory stays flat.
        self._waiting: queue.Queue[tuple[Item, Future[Result]]] = queue.Queue(max(8, 2 * batch_size * len(lanes)))
        for lane in lanes:
            threading.Thread(target=self._serve, args=(lane,), daemon=True, name="reelmill-lane").start()

    def submit(self, item: Item) -> Future[Result]:
        result: Future[Result] = Future()
        self._waiting.put((item, result))
        return result

    def map(self, items: Iterable[Item]) -> list[Result]:
        return [future.result() for future in list(map(self.submit, items))]

    def _serve(self, lane: BatchLane[Item, Result]) -> None:
        while True:
            items, futures = zip(*self._gather(), strict=True)
            for future, result in zip(futures, self._results(lane, list(items)), strict=True):
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    def _gather(self) -> list[tuple[Item, Future[Result]]]:
        with self._gathering:
            batch = [self._waiting.get()]
            until = time.monotonic() + self._linger_s
            with suppress(queue.Empty):
                while len(batch) < self.batch_size:
                    batch.append(self._waiting.get(timeout=max(0, until - time.monotonic())))
            return batch

    def _results(self, lane: BatchLane[Item, Result], items: list[Item]) -> list[Result | Exception]:
        if len(items) <= self.batch_size:
            try:
                return [result for _, result in zip(items, lane(items), strict=True)]
            except Exception as error:
                if len(items) == 1 or not is_out_of_memory(error):
                    return [error] * len(items)
            # Outside the handler, whose traceback holds the failed batch's memory. Lanes pad to a power of two.
            self.batch_size = min(self.batch_size, 2 ** ((len(items) - 1).bit_length() - 1))
        size = self.batch_size
        return [result for at in range(0, len(items), size) for result in self._results(lane, items[at : at + size])]


def is_out_of_memory(error: Exception) -> bool:
    """torch has a class for its own allocator's failure, but none for cuBLAS's or cuDNN's."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in ("out of memory", "ALLOC"))
