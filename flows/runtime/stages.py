"""Making Prefect tasks of plain functions."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context

import pyarrow as pa
from prefect import State, get_run_logger, task
from prefect.cache_policies import NONE

from reelmill.flows.runtime.interrupt import stop_if_interrupted
from reelmill.flows.runtime.progress import Progress
from reelmill.tasks.report.recording import Recorder

LOG_EVERY_S = 60

# The catalog's own records decide what may be skipped, so Prefect neither caches nor stores results.
uncached_task = task(cache_policy=NONE, persist_result=False)


# Not a parameter of the task, since Prefect walks those, and sends them along with each task that this one submits.
_work: ContextVar[Callable[[], None]] = ContextVar("reelmill_work")


def _do_work() -> None:
    _work.get()()


_call = uncached_task(_do_work)


def as_task[R](name: str, work: Callable[[], R], after: State | None = None) -> tuple[R, State]:
    """In the flow's own process."""
    results: list[R] = []
    named: Callable[..., State] = _call.with_options(name=name, task_run_name=name)
    token = _work.set(lambda: results.append(work()))
    try:
        state = named(wait_for=[after] if after else None, return_state=True)
    finally:
        _work.reset(token)
    state.result()  # which raises what the work raised
    return results[0], state


class Stages:
    """A run's stages. Each is timed, recorded, logged, and shown in Prefect after the one before it."""

    def __init__(self, progress: Progress, recorder: Recorder) -> None:
        self.progress = progress
        self.recorder = recorder
        self._last: State | None = None

    def __call__[**P, R](self, name: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        stop_if_interrupted()
        pa.default_memory_pool().release_unused()  # or a large catalog's stages add up
        with self.progress.timing(name), self._logging_progress():
            self.recorder.save()
            result, self._last = as_task(name, lambda: function(*args, **kwargs), self._last)
        took = f"{name} took {self.progress.summary.steps_s[name]:.1f} s"
        get_run_logger().info(", ".join([took, *self.progress.counts()]))
        return result

    @contextmanager
    def _logging_progress(self) -> Iterator[None]:
        logger = get_run_logger()
        ended = threading.Event()

        def log() -> None:
            while not ended.wait(LOG_EVERY_S):
                logger.info(self.progress.stage_line())

        # Prefect's handler reads the flow's settings, which a new thread would not have.
        threading.Thread(target=log, context=copy_context(), daemon=True).start()
        try:
            yield
        finally:
            ended.set()
