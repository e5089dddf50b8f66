"""A Prefect API for a flow that is called directly: the configured one, or else one started for the call."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from prefect import settings
from prefect.client.orchestration import get_client

from reelmill.data_catalog.errors import SurroundingsError

# A temporary server records runs in Prefect's database, for `prefect server start` to show, and does no more.
TEMPORARY = {
    "PREFECT_SERVER_EPHEMERAL_ENABLED": True,
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": 180,
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": False,
    "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": False,
}


@contextmanager
def prefect_api() -> Iterator[None]:
    with _quiet_console():
        if url := settings.get_current_settings().api.url:
            _check_reachable(url)
            yield
            return
        from prefect.server.api.server import SubprocessASGIServer, subprocess_server_logger

        subprocess_server_logger.setLevel(logging.WARNING)  # it is stopped, noisily, as Python exits
        server = SubprocessASGIServer()
        with settings.temporary_settings(TEMPORARY):
            server.start()
        # Named outright, because a Dask worker that is told of no server starts one of its own.
        with settings.temporary_settings(
            {"PREFECT_API_URL": server.api_url, "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": False}
        ):
            yield


def _check_reachable(url: str) -> None:
    with (
        settings.temporary_settings({"PREFECT_CLIENT_MAX_RETRIES": 0}),
        get_client(sync_client=True) as client,
    ):
        if client.api_healthcheck():
            raise SurroundingsError(
                f"{httpx.URL(url).copy_with(userinfo=b'')}: no Prefect server answers; start it, or run without one "
                "by unsetting PREFECT_API_URL (also with `prefect config unset PREFECT_API_URL`)"
            )


@contextmanager
def _quiet_console() -> Iterator[None]:
    """The caller reports progress and errors itself. Logs still reach Prefect's UI."""
    loggers = [logging.getLogger(name) for name in (None, "prefect", "distributed")]
    consoles = [h for logger in loggers for h in logger.handlers if h.name == "console" or loggers[2] is logger]

    def mute(_: logging.LogRecord) -> bool:
        return False

    for console in consoles:
        console.addFilter(mute)
    try:
        yield
    finally:
        for console in consoles:
            console.removeFilter(mute)
