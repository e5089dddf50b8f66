"""A search shares itself among the cores, and BLAS threads, which spin after each product, get in its way."""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_libraries = functools.cache(ThreadpoolController)
_lock, _limit, _searches = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last search to end lifts it."""
    global _searches
    with _lock:
        if not _searches:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _searches += 1
    try:
        yield
    finally:
        with _lock:
            _searches -= 1
            if not _searches:
                _limit.close()
