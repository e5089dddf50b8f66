"""Ctrl-C lands wherever the main thread happens to be, and a library may wrap it or swallow it. So it is noted."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pressed = threading.Event()


@contextmanager
def noting_ctrl_c() -> Iterator[None]:
    def note(*_: object) -> None:
        _pressed.set()
        raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, note)
    try:
        with as_interrupt():
            yield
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


def stop_if_interrupted() -> None:
    if _pressed.is_set():
        raise KeyboardInterrupt
