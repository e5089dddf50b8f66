"""`reelmill doctor`: trying what a run needs, on this machine and on each worker of a cluster."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import distributed
import httpx
from prefect.client.orchestration import get_client
from prefect.settings import get_current_settings

from reelmill.data_catalog.constants import NIGHTLY
from reelmill.data_catalog.location import normalise
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.store import Store, open_store
from reelmill.data_catalog.wording import counted
from reelmill.flows.runtime import alerts, outage
from reelmill.flows.runtime.cluster import client_of, workers_of
from reelmill.flows.runtime.progress import Progress
from reelmill.flows.runtime.server import prefect_api
from reelmill.flows.runtime.worker_checks import WorkerChecks, wait_for_a_worker
from reelmill.models.runtime.machine import usable_cores
from reelmill.tasks.ingest.source_files import SourceFile
from reelmill.tasks.report.findings import Finding, Findings
from reelmill.tasks.report.model_checks import check_machine, check_models
from reelmill.tasks.report.storage_checks import check_catalog, check_sample, check_source
from reelmill.tasks.train.preflight import ready_recipe


@dataclass(frozen=True)
class WorkerTrial:
    """What this machine found, for each worker to try."""

    catalog: str
    catalog_exists: bool
    samples: list[SourceFile]
    recipe: Recipe | None


def examine(store: Store, sources: Sequence[str], options: RunOptions, progress: Progress) -> dict[str, Findings]:
    """By machine, this one first. A fault ends only the checks that depend on it."""
    machines = {socket.gethostname(): (here := Findings())}
    progress.line = "doctor: trying the catalog and the sources"
    check_machine(here)
    exists = check_catalog(here, store)
    sources = sources or (store.read("files")["source"].unique().to_pylist() if exists else [])
    if not sources:
        here.append(Finding("source", "warning", "none was tried; name the archive, as for `reelmill run`"))
    samples = [check_source(here, store if exists else None, source, images=options.images) for source in sources]
    progress.line = "doctor: trying the models (the first time downloads them)"
    recipe = here.attempt(
        "recipe",
        options.recipe or ("the catalog's own" if exists else "default"),
        "mend the catalog, or name another recipe",
        lambda: ready_recipe(store, options),
        lambda recipe: f"its name is {recipe.name}, and its device is {recipe.device}",
    )
    if recipe and not options.scheduler:
        check_models(here, store, recipe, threads=usable_cores(), offers_gpu=None)
    with ExitStack() as stack:
        progress.line = "doctor: trying Prefect"
        has_prefect = _check_prefect(here, stack, store)
        if options.scheduler:
            progress.line = "doctor: trying each worker (the first time downloads the models)"
            trial = WorkerTrial(store.url, exists, list(filter(None, samples)), recipe)
            machines |= _check_cluster(here, stack, options.scheduler, trial, has_prefect=has_prefect)
    return machines


def _check_prefect(findings: Findings, stack: ExitStack, store: Store) -> bool:
    named = get_current_settings().api.url

    def tried() -> str:
        stack.enter_context(prefect_api())
        with outage.without_retries(), get_client(sync_client=True) as client:
            client.read_flows(limit=1)  # which, unlike its health, takes the key
        return "it answers" if named else "it starts, and PREFECT_API_URL names no other"

    subject = str(httpx.URL(named).copy_with(userinfo=b"")) if named else "a temporary server"
    if not findings.attempt("prefect", subject, "check PREFECT_API_KEY or PREFECT_API_AUTH_STRING", tried):
        return False
    if named:
        findings += _nightly_findings(store)
    return True


def _nightly_findings(store: Store) -> list[Finding]:
    with get_client(sync_client=True) as client:
        nightly = alerts.find_deployment(client, NIGHTLY)
        if not nightly or normalise(nightly.parameters.get("catalog") or "catalog") != store.url:
            return []
        found = []
        if nightly.paused or not any(schedule.active for schedule in nightly.schedules):
            found.append(Finding("prefect", "warning", f"{NIGHTLY} is not scheduled; resume its schedule"))
        if (pool := nightly.work_pool_name) and client.read_work_pool(pool).status != "READY":
            remedy = f"resume the pool if it is paused, and run `prefect worker start --pool {pool}`"
            found.append(Finding("prefect", "fault", f"no worker takes the runs of {NIGHTLY}; {remedy}"))
        if not alerts.are_on(client, NIGHTLY):
            found.append(Finding("prefect", "warning", f"{NIGHTLY} alerts nobody; run `reelmill alert WEBHOOK`"))
    return found or [Finding("prefect", "ok", f"{NIGHTLY}: it has a schedule, a worker and alerts")]


def _check_cluster(
    here: Findings, stack: ExitStack, scheduler: str, trial: WorkerTrial, *, has_prefect: bool
) -> dict[str, Findings]:
    def reached() -> distributed.Client:
        client = stack.enter_context(client_of(scheduler))
        wait_for_a_worker(client, scheduler)
        return client

    client = here.attempt(
        "cluster", scheduler, "read its log", reached, lambda client: counted(len(client.nthreads()), "worker")
    )
    if not client:
        return {}
    workers = workers_of(client)
    if trial.recipe and trial.recipe.device == "gpu" and not any(w["resources"].get("GPU") for w in workers.values()):
        detail = 'the device is set to `gpu`, and no worker has a GPU; start one with --resources "GPU=1"'
        here.append(Finding("cluster", "fault", detail))
    checks = WorkerChecks(client, paths=[])
    found = {
        worker: Findings([Finding("machine", "fault", f"it {problem}")])
        for worker, problem in checks.version_problems(set(workers)).items()
    }
    matching = workers.keys() - found.keys()
    unreachable = checks.access_problems(matching) if has_prefect else None
    for worker, answer in client.run(_on_worker, trial, workers=sorted(matching), on_error="return").items():
        lost = Finding("machine", "fault", f"it cannot be checked ({answer!r}); read its log")
        found[worker] = answer if isinstance(answer, Findings) else Findings([lost])
        if unreachable is not None:
            problem = unreachable.get(worker)
            found[worker].append(
                Finding("prefect", "fault" if problem else "ok", f"it {problem or 'reaches the server'}")
            )
    return dict(sorted(found.items()))


async def _on_worker(trial: WorkerTrial, dask_worker: distributed.Worker) -> Findings:
    """On a thread, since the worker's loop must go on answering its scheduler."""

    def tried() -> Findings:
        findings = Findings()
        store = open_store(trial.catalog)
        check_machine(findings)
        is_readable = check_catalog(findings, store, must_exist=trial.catalog_exists)
        for sample in trial.samples:
            check_sample(findings, sample)
        if trial.recipe and is_readable == trial.catalog_exists:
            offers_gpu = bool(dask_worker.state.total_resources.get("GPU"))
            check_models(findings, store, trial.recipe, threads=dask_worker.state.nthreads, offers_gpu=offers_gpu)
        return findings

    return await asyncio.to_thread(tried)
