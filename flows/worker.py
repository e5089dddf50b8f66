"""The Prefect tasks that run on Dask workers."""

import asyncio
import uuid
from typing import Generic, TypeVar

import distributed
import httpx

from reelmill.data_catalog.location import Folder, filesystem
from reelmill.data_catalog.lock import WRITERS
from reelmill.data_catalog.recipe import Recipe
from reelmill.flows.steps import step
from reelmill.tasks import thumbnails
from reelmill.tasks.extract import BatchResult, Host, Order, extract_batch
from reelmill.tasks.plan import Job

T = TypeVar("T")


class Sealed(Generic[T]):
    """Keeps Prefect and Dask from searching a large batch for futures. Dask would undo Prefect's `quote`."""

    def __init__(self, contents: T) -> None:
        self.contents = contents


@step
def extract(batch: Sealed[list[Job]], order: Order) -> BatchResult:
    worker = distributed.get_worker()
    key = worker.get_current_task()

    def is_cancelled() -> bool:
        state = worker.state.tasks.get(key)
        return state is None or state.state == "cancelled" or worker.status.name in ("closing", "closed")

    def report(path: str, share_done: float, footage_s: float) -> None:
        worker.log_event(order.scratch, [path, share_done, footage_s])

    return extract_batch(batch.contents, order, Host(worker.state.nthreads, report, is_cancelled))


@step
def pick_thumbnails(batch: Sealed[thumbnails.Batch], catalog: str, recipe: Recipe) -> thumbnails.Picked:
    return thumbnails.pick_batch(catalog, recipe, batch.contents)


async def access_problem(paths: list[str], prefect_url: str) -> str | None:
    """The first of `paths` is the catalog, which must be writable too."""
    return await asyncio.to_thread(_access_problem, paths, prefect_url)


def _access_problem(paths: list[str], prefect_url: str) -> str | None:
    for path in paths:
        try:
            fs, inner = filesystem(path)
            fs.info(inner)
            if path == paths[0]:
                probe = f"{WRITERS}/.{uuid.uuid4().hex}"
                Folder(path).write(probe)
                Folder(path).delete(probe)
        except Exception as error:  # each store's client has errors of its own
            return f"cannot use {path} ({type(error).__name__}); give it the same mounts and credentials"
    try:
        httpx.get(f"{prefect_url}/health", timeout=10)
    except httpx.TransportError:
        return "cannot reach the Prefect server; set PREFECT_API_URL to one that every worker can reach"
    return None
