"""Decoding in a process that can be killed, so that a crash, a hang or a leak costs one file."""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import psutil

from reelmill.tasks.decode.contract import Clip, CoresWanted, DecoderCall, Request, UnusableError, VideoFacts

CHILD = "reelmill.tasks.decode.child"
WATCH_EVERY_S = 0.2
RETIRE_ABOVE_BYTES = 512 * 1024**2  # between files; a fresh process costs a third of a second
RETIRE_ON_A_GPU_ABOVE_BYTES = 1024**3  # CUDA takes its part, and seconds to start
REMEDY = "check that it plays, then run with --retry-rejects"

_idle: queue.SimpleQueue["_Process"] = queue.SimpleQueue()
_on_gpus: dict["_Process", int] = {}  # each holds some of that GPU's memory until it stops
_seating = threading.Lock()


class DecoderDiedError(UnusableError):
    """Perhaps the file's fault and perhaps the machine's, so worth a second try."""


class _Process:
    def __init__(self) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", CHILD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        assert self._child.stdin and self._child.stdout
        self._requests = self._child.stdin
        self._replies = self._child.stdout
        self._silent_since: float | None = None
        self._verdict: DecoderDiedError | None = None
        self._most_cores = 1  # that this file was given; the limit on memory is for each
        if not self._replies.peek(1):  # type: ignore[attr-defined]
            raise OSError(f"the decoder process does not start; run `{sys.executable} -m {CHILD}` to see why")

    def replies(self, request: Request | DecoderCall, cores: Callable[[], int]) -> Iterator[Any]:
        self._most_cores = 1
        try:
            self._send(request)
            while True:
                self._silent_since = time.monotonic()
                reply = pickle.load(self._replies)
                self._silent_since = None  # waiting for the model is not hanging
                if isinstance(reply, CoresWanted):
                    self._most_cores = max(self._most_cores, given := cores())
                    self._send(given)
                elif reply is not None:
                    yield reply
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            crash = DecoderDiedError("crashed", f"the decoder crashed (status {self._child.wait()}); {REMEDY}")
            raise self._verdict or crash from None

    def _send(self, message: object) -> None:
        pickle.dump(message, self._requests)
        self._requests.flush()

    @contextmanager
    def watched(self, timeout_s: float, memory_gib: float) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            strikes = 0  # two in a row, because a suspended machine wakes to find everything overdue
            while not done.wait(WATCH_EVERY_S) and not self._verdict:
                strikes = strikes + 1 if time.monotonic() - (self._silent_since or 1e18) > timeout_s else 0
                if strikes > 1:
                    self._verdict = DecoderDiedError("hung", f"the decoder stalled for {timeout_s:g} s; {REMEDY}")
                elif self.memory_bytes() > self._most_cores * memory_gib * 1024**3:
                    message = f"the decoder needed over {memory_gib:g} GiB; raise limits.decoder_memory_gib"
                    self._verdict = DecoderDiedError("out_of_memory", message)
            if self._verdict:
                self._child.kill()

        threading.Thread(target=watch, daemon=True, name="reelmill-watchdog").start()
        try:
            yield
        finally:
            done.set()

    def memory_bytes(self) -> int:
        with suppress(psutil.Error):
            return int(psutil.Process(self._child.pid).memory_info().rss)
        return 0

    def is_fit(self) -> bool:
        most_bytes = RETIRE_ON_A_GPU_ABOVE_BYTES if self in _on_gpus else RETIRE_ABOVE_BYTES
        return self._child.poll() is None and not self._verdict and self.memory_bytes() < most_bytes

    def gpu_among(self, seats: Mapping[int, int]) -> int | None:
        """The one that it has, or else the one with the most room."""
        with _seating:
            taken = Counter(_on_gpus.values())
            free = Counter({gpu: most - taken[gpu] for gpu, most in seats.items() if most > taken[gpu]})
            if free and self not in _on_gpus:
                _on_gpus[self] = free.most_common(1)[0][0]
            return _on_gpus[self] if _on_gpus.get(self) in seats else None

    def stop(self) -> None:
        with _seating:
            _on_gpus.pop(self, None)
        self._child.kill()
        with suppress(BrokenPipeError):
            self._child.communicate()


def call_in_decoder(call: DecoderCall, *, timeout_s: float, memory_gib: float) -> Any:
    """Its function must not return None."""
    (result,) = decode(call, timeout_s=timeout_s, memory_gib=memory_gib)
    return result


def decode(
    request: Request | DecoderCall,
    *,
    timeout_s: float,
    memory_gib: float,
    gpu_seats: Mapping[int, int] | None = None,
    cores: Callable[[], int] = lambda: 1,
) -> Generator[Clip | VideoFacts]:
    """As `read_clips`, in another process. `gpu_seats` says how many such processes each GPU has room for."""
    process = _take_process()
    reusable = False
    if gpu_seats and isinstance(request, Request):
        request = replace(request, gpu=process.gpu_among(gpu_seats))
    try:
        with process.watched(timeout_s, memory_gib):
            for reply in process.replies(request, cores):
                reusable = not isinstance(reply, Clip)
                if isinstance(reply, Exception):
                    raise reply
                yield reply
                if reusable:
                    return
    finally:
        if reusable and process.is_fit():
            _idle.put(process)
        else:
            process.stop()


def _take_process() -> _Process:
    with suppress(queue.Empty):
        while not (process := _idle.get_nowait()).is_fit():
            process.stop()
        return process
    return _Process()
