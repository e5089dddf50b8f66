"""Giving up on a mount that hangs. A call into one never returns, so a thread that can be left behind makes it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from reelmill.data_catalog.errors import SurroundingsError

Tick = Callable[[], None]
PATIENCE_S = 600  # enough for a disk to spin up or a tape to load


def with_stall_timeout[T](path: str, work: Callable[[Tick], T], patience_s: int | None = None) -> T:
    """`work` may take any time, as long as it ticks whenever it gets on."""
    patience_s = patience_s or PATIENCE_S
    result: Future[T] = Future()
    silent_s = 0  # counted, because a suspended machine would wake to find a deadline overdue

    def tick() -> None:
        nonlocal silent_s
        silent_s = 0

    def run() -> None:
        try:
            result.set_result(work(tick))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True, name="reelmill-source").start()
    while not wait([result], timeout=1).done:
        if (silent_s := silent_s + 1) >= patience_s:
            raise SurroundingsError(f"{path}: no answer for {patience_s} s; check its disk or mount, and run again")
    return result.result()
