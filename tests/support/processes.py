"""Running reelmill and its services as users do, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

BIN = Path(sys.executable).parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, timeout_s=300):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def started(*command, port=None, env=None, **options):
    """A process in a group of its own, all of which is killed on leaving."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    process = subprocess.Popen(list(map(str, command)), env=env, process_group=0, **options)
    try:
        if port:
            wait_until(lambda: listening(port) or process.poll() is not None, f"{command[0]} to listen")
            assert listening(port), f"{command[0]} exited with status {process.returncode}"
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def prefect_started(port, *options, **settings):
    """A Prefect server, and the URL of its API. `settings` are added to its environment."""
    api = f"http://127.0.0.1:{port}/api"
    command = BIN / "prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui", *options
    with started(*command, port=port, env=os.environ | {"PREFECT_API_URL": api} | settings):
        yield api


def cli(*arguments, status=0, **options):
    done = subprocess.run(
        [BIN / "reelmill", *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)
