"""Keeping loaded models in memory."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any


def loaded_once[**P, T](most: int | None = None) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Like `functools.lru_cache`, but threads wait for one load, and a forked process loads its own.

    A child has none of its parent's threads. It keeps the parent's models, since freeing them would wait for those.
    """

    def decorate(load: Callable[P, T]) -> Callable[P, T]:
        by_process: dict[int, tuple[threading.RLock, Any]] = {}

        @functools.wraps(load)
        def once(*arguments: P.args, **options: P.kwargs) -> T:
            if (process := os.getpid()) not in by_process:
                by_process.setdefault(process, (threading.RLock(), functools.lru_cache(most)(load)))
            lock, cached = by_process[process]
            with lock:
                model: T = cached(*arguments, **options)
                return model

        return once

    return decorate
