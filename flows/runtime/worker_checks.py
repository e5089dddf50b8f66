"""What a worker of an existing cluster must prove before its work is accepted."""

import asyncio
import importlib.metadata
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import distributed
import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import get_current_settings, temporary_settings
from prefect.settings.models.api import APISettings

from reelmill.data_catalog.errors import SurroundingsError
from reelmill.data_catalog.location import filesystem
from reelmill.flows.runtime import outage
from reelmill.models import extras
from reelmill.tasks.report.storage_checks import try_writing

FIRST_WORKER_WITHIN_S = 30
MUST_MATCH = ("reelmill", "av", "prefect")


class WorkerChecks:
    """Each worker is checked once, whenever it joins. `paths` are what it must reach, the catalog first."""

    def __init__(self, client: distributed.Client, paths: list[str]) -> None:
        self._client = client
        self._paths = paths
        self._requirements: Sequence[extras.Requirement] = ()
        self._gpu = False
        self._passed: set[str] = set()

    def require(self, requirements: Sequence[extras.Requirement], *, gpu: bool) -> None:
        """Of the workers that are there, and of those to come. With `gpu`, one that offers a GPU must be able to."""
        self._requirements = requirements
        self._gpu = gpu
        _refuse(self._extras_problems(self._passed))

    def check_newcomers(self) -> None:
        if newcomers := self._client.nthreads().keys() - self._passed:
            _refuse(self.problems(newcomers))
            self._passed |= newcomers

    def passed_and_present(self) -> list[str]:
        """None once the scheduler has gone."""
        with suppress(Exception):
            return [address for address in self._client.nthreads() if address in self._passed]
        return []

    def problems(self, workers: set[str]) -> dict[str, str]:
        """The first fault of each worker that has one, as the rest of a sentence that starts with the worker."""
        problems: dict[str, str] = {}
        for check in (self.version_problems, self.access_problems, self._extras_problems):
            problems |= check(workers - problems.keys())
        return problems

    def version_problems(self, workers: set[str]) -> dict[str, str]:
        ours = {name: importlib.metadata.version(name) for name in MUST_MATCH}

        def problem() -> str | None:  # nested, so that it travels by value to a worker that lacks reelmill
            for name, version in ours.items():
                theirs = next((found.version for found in importlib.metadata.distributions(name=name)), "not installed")
                if theirs != version:
                    return f"has {name} {theirs}, and this machine has {version}; install the same on both"
            return None

        return self._ask(workers, problem)

    def access_problems(self, workers: set[str]) -> dict[str, str]:
        api = get_current_settings().api
        # While the server restarts, a worker that cannot reach it is not at fault.
        address = address_of(api) if api.url and outage.server_answers() else None
        return self._ask(workers, access_problem, self._paths, address)

    def _extras_problems(self, workers: set[str]) -> dict[str, str]:
        return self._ask(workers, _extras_problem, self._requirements, self._gpu)

    def _ask(self, workers: set[str], function: Callable[..., Any], *args: object) -> dict[str, str]:
        """A worker that leaves meanwhile has no problem."""
        answers = self._client.run(function, *args, workers=sorted(workers), on_error="return")
        return {
            worker: answer if isinstance(answer, str) else f"cannot be checked ({answer!r}); read its log"
            for worker, answer in answers.items()
            if answer and (isinstance(answer, str) or worker in self._client.nthreads())
        }


def wait_for_a_worker(client: distributed.Client, scheduler: str) -> None:
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_WITHIN_S)
    except TimeoutError as error:
        raise SurroundingsError(
            f"{scheduler}: the cluster has no workers; start one with `dask worker {scheduler}`"
        ) from error


def _refuse(problems: dict[str, str]) -> None:
    for address, problem in problems.items():
        raise SurroundingsError(f"worker {address} {problem}")


def _extras_problem(
    requirements: Sequence[extras.Requirement], gpu: bool, dask_worker: distributed.Worker
) -> str | None:
    uses_gpu = gpu and dask_worker.state.total_resources.get("GPU")
    problem = extras.unmet(*requirements, *([extras.GPU] if uses_gpu else []))
    return problem and f"lacks a package: {problem} there, and restart the worker"


def address_of(api: APISettings) -> dict[str, Any]:
    """How a task will reach Prefect: by the settings of the run, not the worker's. They hold no secret."""
    return {f"api.{name}": getattr(api, name) for name in ("url", "ssl_cert_file", "tls_insecure_skip_verify")}


async def access_problem(paths: list[str], api: dict[str, Any] | None) -> str | None:
    """The first of `paths` is the catalog, which must be writable too."""
    return await asyncio.to_thread(_access_problem, paths, api)


def _access_problem(paths: list[str], api: dict[str, Any] | None) -> str | None:
    for path in paths:
        try:
            fs, inner = filesystem(path)
            fs.info(inner)
            if path == paths[0]:
                try_writing(path)
        except Exception as error:  # each store's client has errors of its own
            return f"cannot use {path} ({type(error).__name__}); give it the same mounts and credentials"
    return _prefect_problem(api) if api else None


def _prefect_problem(api: dict[str, Any]) -> str | None:
    settings: dict[Any, Any] = {**api, "client.max_retries": 0, "client.server_version_check_enabled": False}
    try:
        with temporary_settings(settings), SyncPrefectClient(api["api.url"], httpx_settings={"timeout": 10}) as client:
            error = client.api_healthcheck()
    except FileNotFoundError, PermissionError, ssl.SSLError:
        return f"cannot read the certificates in {api['api.ssl_cert_file']}; put that file on every worker"
    if not isinstance(error, httpx.TransportError):  # a refusal for want of the key is still an answer
        return None
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "does not trust the Prefect server; set PREFECT_API_SSL_CERT_FILE to a file that every worker has"
    return "cannot reach the Prefect server; set PREFECT_API_URL to one that every worker can reach"
