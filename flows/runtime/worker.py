"""The Prefect tasks that run on Dask workers."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import distributed
from prefect import Task

from reelmill.data_catalog.model_store import Card
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.store import open_store
from reelmill.flows.runtime import shelves
from reelmill.flows.runtime.stages import uncached_task
from reelmill.models.runtime import devices
from reelmill.tasks.ingest.extract import BatchResult, ExtractConfig, WorkerContext, extract_batch
from reelmill.tasks.ingest.kept import Kept
from reelmill.tasks.ingest.plan import Job
from reelmill.tasks.ingest.spill import spill
from reelmill.tasks.steps import work
from reelmill.tasks.steps.finished import StepJob
from reelmill.tasks.steps.pace import pace_listener
from reelmill.tasks.study import simulate as simulation
from reelmill.tasks.thumbnails import picks
from reelmill.tasks.train.ablation import Cell
from reelmill.tasks.train.job import TrainingContext, TrainingJob

PACE = " pace"  # ends the topic under which steps tell how far they are

log = logging.getLogger(__name__)


class Opaque[T]:
    """Keeps Prefect and Dask from searching a large batch for futures. Dask would undo Prefect's `quote`."""

    def __init__(self, contents: T) -> None:
        self.contents = contents


async def aside[T, R](function: Callable[[T], R], item: T) -> R:
    """For `Client.run`, which would otherwise hold up the worker's event loop."""
    return await asyncio.to_thread(function, item)


def _extract(batch: Opaque[list[Job]], config: ExtractConfig) -> BatchResult:
    worker = distributed.get_worker()

    def report(path: str, share_done: float, footage_s: float) -> None:
        worker.log_event(config.scratch, [path, share_done, footage_s])

    shelf = shelves.shelf_of(worker, config.catalog, config.scratch) if config.wanted else None

    def own_cores() -> int:
        return max(1, int(worker.state.nthreads) // max(1, worker.state.executing_count))

    host = WorkerContext(worker.state.nthreads, report, _cancellation(), shelf, own_cores)
    result = _outlasting_gpus(lambda: extract_batch(batch.contents, config, host))
    distributed.secede()  # the next batch need not wait while this one's clips are stored
    return replace(result, outcomes=spill(open_store(config.catalog), config.scratch, result.outcomes))


def _thumbnails(batch: Opaque[picks.SubjectBatch], catalog: str, recipe: Recipe) -> picks.Picked:
    return picks.pick_batch(open_store(catalog), recipe, batch.contents)


@dataclass(frozen=True)
class EarlyPicks:
    batches: list[picks.SubjectBatch]
    picked: list[picks.Picked]


def _early_thumbnails(batch: Opaque[list[picks.SubjectBatch]], catalog: str, recipe: Recipe) -> EarlyPicks:
    with suppress(Exception):  # it must not end extraction; the stage `thumbnails` meets it again
        return EarlyPicks(batch.contents, [_thumbnails(Opaque(each), catalog, recipe) for each in batch.contents])
    return EarlyPicks(batch.contents, [])


def _steps(batch: Opaque[list[StepJob]], config: work.StepConfig, gpu: bool, kept: list[Kept]) -> work.StepResults:
    worker = distributed.get_worker()
    copies = {each.video_id: partial(shelves.borrowed, worker, each) for each in kept}
    with pace_listener.set(lambda *news: worker.log_event(config.scratch + PACE, news)):
        return _outlasting_gpus(lambda: work.run_steps(batch.contents, config, gpu, _cancellation(), copies))


def _merge(batch: Opaque[list[work.StepResults]], config: work.StepConfig) -> work.Merged:
    return work.merge(batch.contents, config)


def _named_task(function: Callable[..., Any], name_of_batch: Callable[[Any], str]) -> Task[..., Any]:
    def name_of_run(parameters: dict[str, Any]) -> str:
        return name_of_batch(parameters["batch"].contents)

    return uncached_task(function).with_options(name=function.__name__[1:], task_run_name=cast(Any, name_of_run))


def _some_files(first_path: str, count: int) -> str:
    return first_path.rpartition("/")[2] + (f" and {count - 1} more" if count > 1 else "")


def _name_of_steps(jobs: list[StepJob]) -> str:
    names = dict.fromkeys(name for job in jobs for name in job.steps)
    return f"{', '.join(names)} of {_some_files(jobs[0].video['path'], len(jobs))}"


extract = _named_task(_extract, lambda jobs: f"extract {_some_files(jobs[0].file.path, len(jobs))}")
thumbnails = _named_task(_thumbnails, lambda batch: f"thumbnails of shard {batch.shard}")
early_thumbnails = _named_task(_early_thumbnails, lambda batches: f"thumbnails of shard {batches[0].shard}")
steps = _named_task(_steps, _name_of_steps)
merge = _named_task(_merge, lambda results: f"merge the steps' rows of shard {results[0].shard}")


@uncached_task
def train(batch: Opaque[TrainingJob], topic: str, gpu: bool) -> tuple[Card, list[str]]:
    from reelmill.tasks.train.run import train_model

    worker = distributed.get_worker()
    told_at = 0.0

    job = batch.contents

    def count(unit: str, done: float, total: int, scores: str = "") -> None:
        worker.log_event(topic, [unit, done, total, scores])

    def report(epochs: float, history: list[dict[str, float]]) -> None:
        nonlocal told_at
        if time.monotonic() - told_at > 0.5 or epochs.is_integer():
            shown = [
                f"{k} {v:.3f}" for row in history[-1:] for k, v in row.items() if k in ("loss", "R@1", "R@10", "F1")
            ]
            count("epochs", epochs, job.settings.epochs, f" ({', '.join(shown)})" if shown else "")
            told_at = time.monotonic()

    context = TrainingContext(worker.state.nthreads, report=report, is_cancelled=_cancellation(), count=count)
    return _on_a_device(partial(train_model, job), context, job.settings.device if gpu else devices.CPU)


@uncached_task
def ablate(batch: Opaque[Cell], gpu: bool) -> list[str]:
    from reelmill.tasks.train.ablation_cell import run_cell

    cell = batch.contents
    context = TrainingContext(is_cancelled=_cancellation())
    return _on_a_device(partial(run_cell, cell), context, cell.job.settings.device if gpu else devices.CPU)[1]


@uncached_task
def simulate(batch: Opaque[simulation.SimulationBatch], study: simulation.Study) -> None:
    simulation.simulate_batch(study, batch.contents)


def _on_a_device[T](
    learn: Callable[[TrainingContext], T], context: TrainingContext, wanted: str
) -> tuple[T, list[str]]:
    """With the notes on that device."""

    def attempt() -> tuple[T, list[str]]:
        placement = devices.place("the training", str, wanted)
        with placement.least_busy() as device:
            return learn(replace(context, device=device)), placement.notes

    return _outlasting_gpus(attempt)


def _outlasting_gpus[T](work: Callable[[], T]) -> T:
    """Only a new process gets a lost GPU back. A worker that nothing would restart goes on without it."""

    def restart() -> None:
        if (worker := distributed.get_worker()).nanny:
            log.error("worker %s lost %s, and restarts", worker.address, ", ".join(sorted(devices.lost_gpus())))
            os._exit(1)  # the scheduler hands its tasks out again

    return devices.outlasting_gpus(work, restart)


def _cancellation() -> Callable[[], bool]:
    """Tells whether the task that is running on this thread is still wanted."""
    worker = distributed.get_worker()
    key = worker.get_current_task()

    def is_cancelled() -> bool:
        state = worker.state.tasks.get(key)
        return state is None or state.state == "cancelled" or worker.status.name in ("closing", "closed")

    return is_cancelled
