"""The Dask cluster that a run works on: a local one, or an existing one whose workers are checked first."""

import logging
import random
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import dask
import distributed
from prefect import Task, get_run_logger
from prefect.settings import get_current_settings
from prefect_dask import DaskTaskRunner

from reelmill.data_catalog.errors import InputError, SurroundingsError
from reelmill.data_catalog.location import at_once
from reelmill.data_catalog.spread import in_turn
from reelmill.flows.runtime import worker
from reelmill.flows.runtime.interrupt import polling_for_signals, stop_if_interrupted
from reelmill.flows.runtime.sent_settings import SentSettings
from reelmill.flows.runtime.worker_checks import WorkerChecks, wait_for_a_worker
from reelmill.models.runtime.gpus import gpus_to_try
from reelmill.models.runtime.machine import usable_cores

CONNECT_S = 15
LOOK_EVERY_S = 1
RESULT_WITHIN_S = 900
WORKERS_MAY_BE_AWAY_S = 120
# Of a GPU. With a sliver, a worker runs a task on each thread, and they all feed one model.
FEEDING_SHARE = 1 / 1024
TRAINING_SHARE = 1 / 2  # each training has a model of its own
ENCRYPTED = ("tls://", "wss://", "inproc://")
WORKERS_TRIED = 2
SPARE_SHARE = 1 / 4  # of the threads: so many more tasks are sent ahead, and one besides

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Submission:
    task: Task[..., Any]
    batch: Any
    parameters: dict[str, Any]
    gpu_share: float = 0
    # With this, the batch is a list. If it kills its worker, each item is tried alone, and the guilty are passed here.
    on_lost: Callable[[Any], None] | None = None


@dataclass
class Cluster:
    runner: DaskTaskRunner
    gpu: bool
    checks: WorkerChecks | None = None  # a local cluster needs none
    _settings: SentSettings = field(default_factory=SentSettings)
    _news: threading.Event = field(default_factory=threading.Event)
    _last_manned: float = field(default_factory=time.monotonic)

    @property
    def client(self) -> distributed.Client:
        return self.runner.client

    def slots(self) -> int:
        """How many extractions can run at once."""
        if not self.gpu:  # which costs the scheduler far less to answer
            return sum(self.client.nthreads().values())
        return sum(w["nthreads"] for w in workers_of(self.client).values() if w["resources"].get("GPU"))

    def work_off(
        self, task: Task[..., Any], batches: Iterable[object], *, gpu_share: float = 0, **parameters: Any
    ) -> Iterator[Any]:
        """Each batch's result, as it comes."""
        waiting = (Submission(task, batch, parameters, gpu_share) for batch in batches)
        return chain.from_iterable(self.keep_busy(lambda: next(waiting, None)))

    def keep_busy(self, next_submission: Callable[[], Submission | None]) -> Iterator[Iterator[Any]]:
        """The results that have come, at least once a second. Few are queued, so that another run gets its turn."""
        running: dict[distributed.Future, Submission] = {}
        suspects: deque[Submission] = deque()  # they shared a batch with whatever killed a worker
        # Dask blames every task that a dying worker holds, so an item is guilty only if nothing ran beside it.
        to_run_alone: deque[Submission] = deque()
        is_alone = False

        def results() -> Iterator[Any]:
            for future in self._finished(running):
                done = running.pop(future)
                try:
                    yield self.result(future)
                except distributed.KilledWorker:
                    if done.on_lost is None:
                        raise
                    if len(done.batch) > 1:
                        suspects.extend(replace(done, batch=[item]) for item in done.batch)
                    elif is_alone:
                        done.on_lost(done.batch[0])
                    else:
                        to_run_alone.append(done)

        while True:
            is_alone &= bool(running)
            most = self.slots() * (1 + SPARE_SHARE)
            while not is_alone and len(running) <= most:
                if not (coming := suspects.popleft() if suspects else next_submission()):
                    break
                running[self._submit(coming)] = coming
            if to_run_alone and not running:
                is_alone = True
                coming = to_run_alone.popleft()
                running[self._submit(coming)] = coming
            if not running:
                return
            yield results()

    def beside_tasks[T, R](self, function: Callable[[T], R], items: Collection[T]) -> list[R]:
        """For short work that must not wait for a thread that a long video holds. A local worker is this process."""
        if not self.checks:
            return in_turn(function, items)
        addresses = self.checks.passed_and_present()

        def call(item: T) -> R:
            for address in random.sample(addresses, min(len(addresses), WORKERS_TRIED)):
                try:
                    answer: R = self.client.run(worker.aside, function, item, workers=[address])[address]
                    return answer
                except Exception as error:  # if the worker is not at fault, the same comes again below
                    log.warning("worker %s failed (%r), so another takes its place", address, error)
            return function(item)

        return at_once(call, items)

    def listen(self, hear: Callable[[Any], None]) -> str:
        """A topic under which workers can log events."""
        self.client.subscribe_topic(topic := uuid.uuid4().hex, lambda event: hear(event[1]))
        return topic

    def result(self, future: distributed.Future) -> Any:
        try:
            # A result that went with its worker is computed again, if there is a worker left.
            return future.result(timeout=RESULT_WITHIN_S).result()
        except (CancelledError, TimeoutError) as error:
            raise SurroundingsError("the Dask cluster went away; restart it, and run again") from error

    def _submit(self, submission: Submission) -> distributed.Future:
        """The future's result is the task's Prefect state."""
        parameters = {"batch": worker.Opaque(submission.batch), **submission.parameters}
        share = submission.gpu_share
        routed = dask.annotate(resources={"GPU": share}) if share and self.gpu else nullcontext()
        with routed, self._settings.sending():
            # As the runner's own `submit`, but that lets Dask pickle everything once more to make a key of it.
            future = self.client.submit(submission.task, parameters=parameters, return_type="state", pure=False)
        # distributed.wait would listen on the default client's loop, and so sleep through the runner's news.
        future.add_done_callback(lambda _: self._news.set())
        return future

    def _finished(self, futures: Collection[distributed.Future]) -> list[distributed.Future]:
        """Those that are done, as soon as one is. An error, not a wait for ever, once the workers have left."""
        stop_if_interrupted()
        self._news.wait(LOOK_EVERY_S)
        self._news.clear()
        if (done := [future for future in futures if future.done()]) or self.slots():
            self._last_manned = time.monotonic()
        elif time.monotonic() - self._last_manned > WORKERS_MAY_BE_AWAY_S:
            raise SurroundingsError("the cluster has had no worker for two minutes; start some, and run again")
        if self.checks:  # whoever did these tasks has joined by now, so no unchecked worker's result is taken
            self.checks.check_newcomers()
        return done


@contextmanager
def connect(scheduler: str | None, workers: int | None, device: str, paths: list[str]) -> Iterator[Cluster]:
    """`paths` are what every worker must be able to reach."""
    with ExitStack() as stack:
        stack.enter_context(_without_dasks_chatter())
        with polling_for_signals():  # or a cluster that was half started would never be closed
            address = scheduler or stack.enter_context(_local_cluster(workers, device)).scheduler_address
        # The runner prefers the default client to its own address, so make that one ours.
        stack.enter_context(client_of(address))
        runner = stack.enter_context(DaskTaskRunner(address=address, client_kwargs={"set_as_default": False}))
        checks = None
        if scheduler:
            wait_for_a_worker(runner.client, scheduler)
            checks = WorkerChecks(runner.client, paths)
            checks.check_newcomers()
            _warn_of_exposed_key([runner.client.scheduler.address, *workers_of(runner.client)])
        has_gpu = any(w["resources"].get("GPU") for w in workers_of(runner.client).values())
        if device == "gpu" and not has_gpu:
            remedy = 'start a worker with --resources "GPU=1"' if scheduler else "check the NVIDIA driver"
            raise InputError(f"the device is set to `gpu`, and no worker has a GPU; {remedy}, or set it to `auto`")
        yield Cluster(runner, has_gpu and device != "cpu", checks)


def client_of(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, timeout=CONNECT_S)
    except (OSError, ValueError) as error:
        raise SurroundingsError(f"{address}: no Dask scheduler answers; check the address and that it runs") from error


def local_worker(threads: int | None, device: str) -> tuple[int, int]:
    """How many threads and GPUs it has."""
    return threads or usable_cores(), 0 if device == "cpu" else gpus_to_try()


def _local_cluster(threads: int | None, device: str) -> distributed.LocalCluster:
    """One worker, in this process. The model and the decoders leave the GIL alone, so threads lose nothing, and
    they share one copy of the model, start at once, and can all work on one long video."""
    threads, gpus = local_worker(threads, device)
    quiet = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}
    # Dask's own probe of the GPUs raises under MIG, after a driver upgrade, and with CUDA_VISIBLE_DEVICES=-1.
    quiet["distributed.diagnostics.nvml"] = False
    # With a time to live, a laptop that wakes from sleep would give up its only worker.
    with dask.config.set({**quiet, "distributed.scheduler.worker-ttl": None}):
        return distributed.LocalCluster(
            processes=False,
            n_workers=1,
            threads_per_worker=threads,
            memory_limit=None,
            resources={"GPU": gpus} if gpus else None,
            protocol="inproc://",
            # Dask serves HTTP even with no dashboard, and on every interface unless it is told otherwise.
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        )


@contextmanager
def _without_dasks_chatter() -> Iterator[None]:
    """A Prefect worker would print its every connection. Offline, it misses an address that it does not need."""
    warnings.filterwarnings("ignore", "Couldn't detect a suitable IP address", RuntimeWarning)
    level = (logger := logging.getLogger("distributed")).level
    logger.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        logger.setLevel(level)


def workers_of(client: distributed.Client) -> dict[str, Any]:
    return dict(client.scheduler_info(n_workers=-1)["workers"])


def _warn_of_exposed_key(addresses: list[str]) -> None:
    """Prefect sends its settings, secrets included, with each task, and a worker uses those in place of its own."""
    api = get_current_settings().api
    unencrypted = [address for address in addresses if not address.startswith(ENCRYPTED)]
    if unencrypted and (api.key or api.auth_string):
        warning = (
            f"{unencrypted[0]}: Prefect sends {'PREFECT_API_KEY' if api.key else 'PREFECT_API_AUTH_STRING'} with each "
            "task, and this connection is not encrypted; run the scheduler and its workers on tls://, and let only "
            "those who may hold that secret reach them"
        )
        get_run_logger().warning(warning)
        warnings.warn(warning, stacklevel=1)  # a terminal shows none of Prefect's log
