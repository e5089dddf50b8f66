"""Ctrl-C lands wherever the main thread happens to be, and a library may wrap it or swallow it. So it is noted."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pressed, _polling = threading.Event(), threading.Event()


@contextmanager
def noting_ctrl_c() -> Iterator[None]:
    def note(*_: object) -> None:
        may_wait = _polling.is_set() and not _pressed.is_set()
        _pressed.set()
        if not may_wait:
            raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, note)
    try:
        with as_interrupt():
            yield
        stop_if_interrupted()
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _pressed.clear()


@contextmanager
def as_interrupt() -> Iterator[None]:
    """Any error after Ctrl-C is its doing."""
    try:
        yield
    except Exception as error:
        if _pressed.is_set():
            raise KeyboardInterrupt from error
        raise


@contextmanager
def polling_for_ctrl_c() -> Iterator[None]:
    """For work that calls `stop_if_interrupted` often: the first Ctrl-C waits for that, and so cuts no commit short."""
    _polling.set()
    try:
        yield
    finally:
        _polling.clear()
    stop_if_interrupted()


def stop_if_interrupted() -> None:
    if _pressed.is_set():
        raise KeyboardInterrupt
