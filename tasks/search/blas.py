"""A search shares itself among the cores, and BLAS threads, which spin after each product, get in its way."""

import functools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_libraries = functools.cache(ThreadpoolController)
_setter = ThreadPoolExecutor(1, "reelmill-blas")  # only the thread that set a limit can lift it
_lock, _limit, _searches = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last search to end lifts it."""
    global _searches
    with _lock:
        if not _searches:
            _setter.submit(lambda: _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))).result()
        _searches += 1
    try:
        yield
    finally:
        with _lock:
            _searches -= 1
            if not _searches:
                _setter.submit(_limit.close).result()
