"""The threads among which a search shares itself. BLAS's own spin after each product, and would get in their way."""

import functools
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

from reelmill.models.runtime.machine import usable_cores

CORES = min(usable_cores(), 16)

_libraries = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_searches = 0


def cores() -> ThreadPoolExecutor:
    return _pool("search", CORES, os.getpid())


@functools.cache
def _pool(name: str, threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process needs its own, as it has none of its parent's threads."""
    return ThreadPoolExecutor(threads, f"reelmill-{name}")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last search to end lifts it."""
    global _searches
    setter = _pool("blas", 1, os.getpid())  # only the thread that set a limit can lift it
    with _lock:
        if not _searches:
            setter.submit(lambda: _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))).result()
        _searches += 1
    try:
        yield
    finally:
        with _lock:
            _searches -= 1
            if not _searches:
                setter.submit(_limit.close).result()
