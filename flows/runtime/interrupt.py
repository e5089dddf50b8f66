"""Ctrl-C and SIGTERM both stop a run cleanly.

A signal lands wherever the main thread happens to be, and a library may wrap or swallow its exception. So it is noted.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_noting = threading.Event()
_signalled = threading.Event()
_polling = threading.Event()


def _note(*_: object) -> None:
    may_wait = _polling.is_set() and not _signalled.is_set()
    _signalled.set()
    if not may_wait:
        raise KeyboardInterrupt


@contextmanager
def noting_signals() -> Iterator[None]:
    """Prefect takes SIGTERM for itself as a flow starts, so the flow enters this again."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {signal.SIGTERM: signal.getsignal(signal.SIGTERM)}
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # else it is ignored, or the caller's own
        before[signal.SIGINT] = signal.default_int_handler
    is_outermost = not _noting.is_set()
    _noting.set()
    for number in before:
        signal.signal(number, _note)
    try:
        yield
        stop_if_interrupted()
    except Exception as error:  # any error after a signal is its doing
        if _signalled.is_set():
            raise KeyboardInterrupt from error
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if is_outermost:
            _signalled.clear()
            _noting.clear()


@contextmanager
def polling_for_signals() -> Iterator[None]:
    """For work that calls `stop_if_interrupted` often: the first signal waits for that, and so cuts no commit short."""
    _polling.set()
    try:
        yield
    finally:
        _polling.clear()
    stop_if_interrupted()


def stop_if_interrupted() -> None:
    if _signalled.is_set():
        raise KeyboardInterrupt
