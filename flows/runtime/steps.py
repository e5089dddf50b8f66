"""Making Prefect tasks of plain functions."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NONE
from prefect.utilities.annotations import quote

P = ParamSpec("P")
R = TypeVar("R")

# The catalog's own records decide what may be skipped, so Prefect neither caches nor stores results.
step = task(cache_policy=NONE, persist_result=False)


def local_step(function: Callable[P, R]) -> Callable[P, R]:
    """Runs in the flow's own process. Quoting keeps Prefect from walking and copying large arguments."""
    as_task: Callable[..., Any] = step(function)
    return lambda *args, **kwargs: as_task(*map(quote, args), **kwargs)
