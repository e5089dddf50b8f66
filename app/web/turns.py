"""Work on source files, which must leave threads and cores for search."""

import threading

from fastapi import HTTPException


class Turns:
    """A context that a few requests are in at once. Some more may wait, and the rest are refused."""

    def __init__(self, busy: str, *, at_once: int, waiting: int) -> None:
        self._busy = busy
        self._working = threading.Semaphore(at_once)
        self._in_line = threading.Semaphore(at_once + waiting)

    def __enter__(self) -> None:
        if not self._in_line.acquire(blocking=False):
            raise HTTPException(429, f"{self._busy}; try again in a moment", {"retry-after": "2"})
        self._working.acquire()

    def __exit__(self, *_: object) -> None:
        self._working.release()
        self._in_line.release()


RENDERING = Turns("too many videos are being rendered", at_once=2, waiting=14)
# Each has its own line, so that a long download holds up no player.
OPENING = Turns("too many videos are being opened", at_once=2, waiting=8)
DOWNLOADING = Turns("too many baskets are being prepared", at_once=1, waiting=3)
