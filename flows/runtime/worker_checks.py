"""What a worker of an existing cluster must prove before it is given work."""

import asyncio
import importlib.metadata
import ssl
import uuid
from collections.abc import Sequence
from typing import Any

import distributed
import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import get_current_settings, temporary_settings
from prefect.settings.models.api import APISettings

from reelmill.data_catalog.errors import SurroundingsError
from reelmill.data_catalog.location import Folder, filesystem
from reelmill.data_catalog.lock import WRITERS
from reelmill.models import extras

FIRST_WORKER_WITHIN_S = 30
MUST_MATCH = ("reelmill", "av", "prefect")


def check_workers(client: distributed.Client, scheduler: str, paths: list[str]) -> None:
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_WITHIN_S)
    except TimeoutError as error:
        raise SurroundingsError(
            f"{scheduler}: the cluster has no workers; start one with `dask worker {scheduler}`"
        ) from error

    def versions() -> dict[str, str]:  # nested, so that it travels by value to a worker that lacks reelmill
        return {
            name: found.version
            for name in MUST_MATCH
            for found in list(importlib.metadata.distributions(name=name))[:1]
        }

    ours = versions()
    for address, theirs in client.run(versions).items():
        for package in MUST_MATCH:
            if theirs.get(package) != ours[package]:
                raise SurroundingsError(
                    f"worker {address} has {package} {theirs.get(package, 'not installed')}, and this machine has "
                    f"{ours[package]}; install the same on both"
                )
    api = address_of(get_current_settings().api)
    for address, problem in client.run(access_problem, paths, api).items():
        if problem:
            raise SurroundingsError(f"worker {address} {problem}")


def check_extras(client: distributed.Client, requirements: Sequence[extras.Requirement], *, gpu: bool) -> None:
    """With `gpu`, a worker that offers one must be able to use it."""
    for address, problem in client.run(_extras_problem, requirements, gpu).items():
        if problem:
            raise SurroundingsError(f"worker {address}: {problem} there, and restart the worker")


def _extras_problem(
    requirements: Sequence[extras.Requirement], gpu: bool, dask_worker: distributed.Worker
) -> str | None:
    uses_gpu = gpu and dask_worker.state.total_resources.get("GPU")
    return extras.unmet(*requirements, *([extras.GPU] if uses_gpu else []))


def address_of(api: APISettings) -> dict[str, Any]:
    """How a task will reach Prefect: by the settings of the run, not the worker's. They hold no secret."""
    return {f"api.{name}": getattr(api, name) for name in ("url", "ssl_cert_file", "tls_insecure_skip_verify")}


async def access_problem(paths: list[str], api: dict[str, Any]) -> str | None:
    """The first of `paths` is the catalog, which must be writable too."""
    return await asyncio.to_thread(_access_problem, paths, api)


def _access_problem(paths: list[str], api: dict[str, Any]) -> str | None:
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
    return _prefect_problem(api)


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
