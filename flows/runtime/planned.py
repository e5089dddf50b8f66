"""A training that the flow's caller has planned already, so that its labels are read once."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from reelmill.tasks.train.job import TrainingJob

# Not a flow parameter, because Prefect copies those and stores them.
_job: ContextVar[TrainingJob | None] = ContextVar("reelmill_planned_job", default=None)


def planned_job() -> TrainingJob | None:
    return _job.get()


@contextmanager
def planned(job: TrainingJob) -> Iterator[None]:
    token = _job.set(job)
    try:
        yield
    finally:
        _job.reset(token)
