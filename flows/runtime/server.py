"""A Prefect API for a flow that is called directly: the configured one, or else a temporary one.

Prefect's own temporary server is imported in the caller before it is imported again in its own process, dies on
Ctrl-C before the run can record that, and outlives a killed run. Ours starts while the caller imports the flow.
"""

import atexit
import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from reelmill.data_catalog.errors import InputError, SurroundingsError

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient

SERVER = "reelmill.flows.runtime.temporary_server"
SERVER_SETTINGS = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",  # or it imports every plugin, to register nothing
    "PYDANTIC_DISABLE_PLUGINS": "1",  # looking for them, and the next one's type checks, only slow its start
    "PY_KEY_VALUE_DISABLE_BEARTYPE": "1",
}


class _TemporaryServer:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", SERVER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | SERVER_SETTINGS,
            text=True,
            start_new_session=True,
        )
        self._is_wanted = False
        # Registered before Prefect's own handlers, so that it runs after they have sent their last events.
        atexit.register(self._stop)

    @functools.cached_property
    def url(self) -> str:
        assert self._process.stdin and self._process.stdout
        self._is_wanted = True
        with suppress(BrokenPipeError):
            print(file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            if line.startswith("http://"):
                return line.strip()
        raise SurroundingsError(f"Prefect's server does not start; run `{sys.executable} -m {SERVER}` to see why")

    def _stop(self) -> None:
        if not self._is_wanted:  # it has not touched its database
            self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=10)


_temporary_server = functools.cache(_TemporaryServer)  # one serves every run of this process


def start_server_if_needed() -> bool:
    """Returns at once. Reading Prefect's profiles takes a second, so the server itself checks those."""
    return not os.environ.get("PREFECT_API_URL") and bool(_temporary_server())


@contextmanager
def prefect_api() -> Iterator[None]:
    from prefect import settings

    if url := settings.get_current_settings().api.url:
        _check_reachable(url)
        yield
        return
    # Named outright, because a Dask worker that is told of no server starts one of its own.
    with settings.temporary_settings(
        {"api.url": _temporary_server().url, "client.server_version_check_enabled": False}
    ):
        yield


@contextmanager
def configured_client() -> Iterator[SyncPrefectClient]:
    """For what must outlast this process, and so cannot go to a temporary server."""
    from prefect import settings
    from prefect.client.orchestration import get_client

    if not (url := settings.get_current_settings().api.url):
        raise InputError("no Prefect server is named; set PREFECT_API_URL to the one that runs the nightly job")
    _check_reachable(url)
    with get_client(sync_client=True) as client:
        yield client


def _check_reachable(url: str) -> None:
    import httpx

    from reelmill.flows.runtime.outage import server_answers

    if not server_answers():
        raise SurroundingsError(
            f"{httpx.URL(url).copy_with(userinfo=b'')}: no Prefect server answers; start it, or run without one "
            "by unsetting PREFECT_API_URL (also with `prefect config unset PREFECT_API_URL`)"
        )
