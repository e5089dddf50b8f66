"""Training one model, or an ablation's grid of them, on Dask workers."""

from typing import Any

from prefect import flow
from prefect.artifacts import create_markdown_artifact

from reelmill.data_catalog.side_files import MODELS
from reelmill.data_catalog.training_settings import Kind
from reelmill.flows.runtime import worker
from reelmill.flows.runtime.cluster import TRAINING_SHARE, connect
from reelmill.flows.runtime.deployed import lasting_store
from reelmill.flows.runtime.planned import planned_job
from reelmill.flows.runtime.progress import current_progress
from reelmill.flows.runtime.reporting import markdown_table
from reelmill.flows.runtime.training import train_on
from reelmill.models import extras
from reelmill.tasks.train import ablation
from reelmill.tasks.train.ablation import Grid
from reelmill.tasks.train.examples import Labels
from reelmill.tasks.train.job import plan_training


@flow(name="train", persist_result=False)
def train_flow(
    kind: Kind,
    catalog: str = "catalog",
    labels: Labels | None = None,
    settings: dict[str, Any] | None = None,
    name: str | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Train a model on a catalog's stored features, and store it there."""
    progress = current_progress()
    store = lasting_store(catalog)
    job = planned_job() or plan_training(store, kind, labels or Labels(), settings or {}, name)
    with connect(scheduler, workers, job.settings.device, [store.url]) as cluster, progress.timing("train"):
        progress.line = "train: reading the features"
        card, notes = train_on(cluster, job)
    history = markdown_table(list(card.history[0]), [list(row.values()) for row in card.history])
    create_markdown_artifact(f"# {card.name}\n\n{history}", key="reelmill-training")
    plot = f"{store.url}/{MODELS}/{card.name}/{card.revision}.png"
    return {**card.model_dump(mode="json"), "plot": plot, "notes": notes}


@flow(name="ablate", persist_result=False)
def ablate_flow(
    kind: Kind,
    labels: Labels,
    catalog: str = "catalog",
    grid: Grid | None = None,
    settings: dict[str, Any] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Train and score every cell of a grid. Cells that an earlier run finished are not trained again."""
    from reelmill.tasks.train.ablation_report import write_report

    progress = current_progress()
    store = lasting_store(catalog)
    cells = ablation.plan_cells(store, kind, labels, grid or Grid(), settings or {})
    waiting = [cell for cell in cells if not ablation.finished_result(store, cell)]
    notes: set[str] = set()
    with connect(scheduler, workers, cells[0].job.settings.device, [store.url]) as cluster:
        if cluster.checks:
            cluster.checks.require([extras.TRAINING], gpu=cluster.gpu)
        progress.line = f"ablate: {len(waiting)} of {len(cells)} models to train"
        results = cluster.work_off(worker.ablate, waiting, gpu_share=TRAINING_SHARE, gpu=cluster.gpu)
        for done, its_notes in enumerate(results, 1):
            notes.update(its_notes)
            progress.line = f"ablate: {len(waiting) - done} of {len(cells)} models to train"
    report = write_report(store, kind, cells, [ablation.finished_result(store, cell) or {} for cell in cells])
    create_markdown_artifact(report["tables"], key="reelmill-ablation")
    return {**report, "notes": sorted(notes)}
