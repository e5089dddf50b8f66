"""Decoding a file's first clips before a worker asks for them. They stay in memory, and nothing is written."""

import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import closing

from reelmill.tasks.decode.contract import Clip, Request, VideoFacts

MOST_BYTES = 16 * 1024**2  # of one file: a hundred clips, for most encoders

Replies = Generator[Clip | VideoFacts]
Cores = Callable[[], int]

_offered: dict[str, "ReadAhead"] = {}  # by path


class ReadAhead:
    def __init__(self, path: str, begin: Callable[[Cores], tuple[Request, Replies]]) -> None:
        """`begin` may be slow, and may fail: whoever then reads the file meets the same error, and reports it."""
        self._path = path
        self._request: Request | None = None
        self._rest: Replies | None = None
        self._read: deque[Clip | VideoFacts] = deque()
        self._cores: Cores = lambda: 1
        self._stop = threading.Event()
        self._stopped: Future[None] = Future()
        if _offered.setdefault(path, self) is self:
            threading.Thread(target=self._run, args=(begin,), daemon=True, name="reelmill-read-ahead").start()

    def withdraw(self) -> None:
        """If nobody has taken it. This does not wait."""
        if _offered.get(self._path) is self and _offered.pop(self._path, None) is self:
            self._drop()

    def _run(self, begin: Callable[[Cores], tuple[Request, Replies]]) -> None:
        try:
            self._request, self._rest = begin(lambda: self._cores())  # which its taker replaces
            size = 0
            while size < MOST_BYTES and not self._stop.is_set() and (reply := next(self._rest, None)):
                self._read.append(reply)
                if isinstance(reply, Clip):
                    size += len(reply.look.jpeg) + sum(pictures.nbytes for pictures in reply.inputs.values())
        except BaseException as error:
            self._stopped.set_exception(error)
        else:
            self._stopped.set_result(None)

    def _drop(self) -> None:
        self._stop.set()
        self._stopped.add_done_callback(lambda _: self._rest and self._rest.close())

    def _replies(self, request: Request, cores: Cores, anew: Replies) -> Replies:
        self._stop.set()
        self._stopped.exception()  # which waits
        if self._rest is None or self._request != request:
            self._drop()
            yield from anew
            return
        self._cores = cores
        with closing(self._rest):
            while self._read:
                yield self._read.popleft()
            self._stopped.result()
            yield from self._rest


def or_read_ahead(request: Request, cores: Cores, anew: Replies) -> Replies:
    """The replies that `anew` would give. It is not started if they are on their way already."""
    ahead = _offered.pop(request.path, None)
    return ahead._replies(request, cores, anew) if ahead else anew
