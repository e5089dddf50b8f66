"""Simulated users on Dask workers, and the analysis of anyone's search logs."""

from typing import Any

from prefect import flow

from reelmill.data_catalog.captions import CaptionFile
from reelmill.data_catalog.runs import new_run_id
from reelmill.data_catalog.side_files import LOGS, SIMULATIONS
from reelmill.flows.runtime import worker
from reelmill.flows.runtime.cluster import connect
from reelmill.flows.runtime.deployed import lasting_store
from reelmill.flows.runtime.progress import current_progress
from reelmill.flows.runtime.stages import as_task
from reelmill.tasks.search.threads import one_blas_thread
from reelmill.tasks.study import report
from reelmill.tasks.study.simulate import Study, plan_batches
from reelmill.tasks.study.strategies import load_strategies


@flow(name="simulate", persist_result=False)
def simulate_flow(
    catalog: str = "catalog",
    captions: str | None = None,
    targets: str | None = None,
    strategies: list[str] | None = None,
    tasks: int = 200,
    steps: int = 10,
    seed: int = 0,
    video_column: str | None = None,
    text_column: str | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Let each strategy try the same known-item tasks, and analyse the logs."""
    progress = current_progress()
    store = lasting_store(catalog)
    described, wanted = (CaptionFile(path, video_column, text_column) if path else None for path in (captions, targets))
    study = Study(store.url, described, f"{SIMULATIONS}/{new_run_id()}", steps, seed)
    progress.line = "simulate: encoding the captions"
    batches = plan_batches(store, study, load_strategies(strategies or []), tasks, wanted)
    # Each core has a user of its own, so BLAS threads would only wait for each other.
    with one_blas_thread(), connect(scheduler, workers, "cpu", [store.url]) as cluster:
        for done, _ in enumerate(cluster.work_off(worker.simulate, batches, study=study), 1):
            progress.line = f"simulate: {done / len(batches):.0%} of the tasks"
    progress.line = "simulate: analysing the logs"
    return as_task("analyse", lambda: report.analyse(store, study.root))[0]


@flow(name="analyse", persist_result=False)
def analyse_flow(catalog: str = "catalog", simulation: str | None = None) -> dict[str, Any]:
    """Analyse the tasks that people did in the page, or else a simulation's."""
    root = f"{SIMULATIONS}/{simulation}" if simulation else LOGS
    return as_task("analyse", lambda: report.analyse(lasting_store(catalog), root))[0]
