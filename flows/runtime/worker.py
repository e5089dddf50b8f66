"""The Prefect tasks that run on Dask workers."""

import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

import distributed

from reelmill.data_catalog.model_store import Card
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.store import open_store
from reelmill.flows.runtime.stages import uncached_task
from reelmill.tasks.ingest.extract import BatchResult, ExtractConfig, WorkerContext, extract_batch
from reelmill.tasks.ingest.plan import Job
from reelmill.tasks.lifecycle.follow_ups import FOLLOW_UPS
from reelmill.tasks.study import simulate as simulation
from reelmill.tasks.train.ablation import Cell
from reelmill.tasks.train.job import TrainingContext, TrainingJob

T = TypeVar("T")


class Opaque(Generic[T]):
    """Keeps Prefect and Dask from searching a large batch for futures. Dask would undo Prefect's `quote`."""

    def __init__(self, contents: T) -> None:
        self.contents = contents


def _extract(batch: Opaque[list[Job]], config: ExtractConfig) -> BatchResult:
    worker = distributed.get_worker()

    def report(path: str, share_done: float, footage_s: float) -> None:
        worker.log_event(config.scratch, [path, share_done, footage_s])

    return extract_batch(batch.contents, config, WorkerContext(worker.state.nthreads, report, _cancellation()))


def _name_of_batch(parameters: dict[str, Any]) -> str:
    first, *others = parameters["batch"].contents
    return f"extract {first.file.path.rpartition('/')[2]}" + (f" and {len(others)} more" if others else "")


extract = uncached_task(_extract).with_options(name="extract", task_run_name=cast(Any, _name_of_batch))


@uncached_task
def follow_up(batch: Opaque[Any], name: str, catalog: str, recipe: Recipe, gpu: bool) -> Any:
    return FOLLOW_UPS[name].work(
        open_store(catalog), recipe.model_copy(update={"device": "gpu" if gpu else "cpu"}), batch.contents
    )


@uncached_task
def train(batch: Opaque[TrainingJob], topic: str, gpu: bool) -> Card:
    from reelmill.tasks.train.run import train_model

    worker, told_at = distributed.get_worker(), 0.0

    def report(epochs: float, history: list[dict[str, float]]) -> None:
        nonlocal told_at
        if time.monotonic() - told_at > 0.5:
            shown = {k: v for row in history[-1:] for k, v in row.items() if k in ("loss", "R@1", "R@10", "F1")}
            worker.log_event(
                topic, ", ".join([f"train: epoch {epochs:.2f}", *(f"{k} {v:.3f}" for k, v in shown.items())])
            )
            told_at = time.monotonic()

    return train_model(batch.contents, TrainingContext(worker.state.nthreads, gpu, report, _cancellation()))


@uncached_task
def ablate(batch: Opaque[Cell], gpu: bool) -> None:
    from reelmill.tasks.train.ablation_cell import run_cell

    run_cell(batch.contents, TrainingContext(gpu=gpu, is_cancelled=_cancellation()))


@uncached_task
def simulate(batch: Opaque[simulation.SimulationBatch], study: simulation.Study) -> None:
    simulation.simulate_batch(study, batch.contents)


def _cancellation() -> Callable[[], bool]:
    """Tells whether the task that is running on this thread is still wanted."""
    worker = distributed.get_worker()
    key = worker.get_current_task()

    def is_cancelled() -> bool:
        state = worker.state.tasks.get(key)
        return state is None or state.state == "cancelled" or worker.status.name in ("closing", "closed")

    return is_cancelled
