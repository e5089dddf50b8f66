"""The page's server, and a Prefect server with its worker and deployments, for as long as a benchmark needs them."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from measure import NO_TELEMETRY, REELMILL

PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]
PREFECT_YAML = Path(__file__).resolve().parents[1] / "prefect.yaml"


@contextmanager
def running(command, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    with subprocess.Popen(list(map(str, command)), process_group=0, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def served(catalog):
    """A client, whose `server_pid` is the server's."""
    token = secrets.token_hex()
    command = [*REELMILL, "serve", "--catalog", catalog, "--port", 0, "--json"]
    with running(command, stdout=subprocess.PIPE, env=os.environ | {"REELMILL_TOKEN": token}) as server:
        url = json.loads(server.stdout.readline())["url"]
        client = httpx.Client(base_url=url, headers={"authorization": f"Bearer {token}"}, timeout=120, trust_env=False)
        client.server_pid = server.pid
        yield client


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def prefect_server(work):
    """The environment variables that name it."""
    port = free_port()
    settings = {
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_HOME": str(work / "prefect"),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    }
    command = [*PREFECT, "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"]
    with running(command, env=os.environ | NO_TELEMETRY | settings, cwd=work) as server:
        while server.poll() is None:
            with suppress(httpx.TransportError):
                if httpx.get(f"{settings['PREFECT_API_URL']}/health", trust_env=False).is_success:
                    break
            time.sleep(0.2)
        yield settings


@contextmanager
def deployments(work):
    """A function that runs a deployment with these parameters, and returns when it has finished."""

    def ask(method, route, **options):
        """Again while its database is busy, as Prefect's own client does."""
        while (answer := api.request(method, route, **options)).status_code == httpx.codes.SERVICE_UNAVAILABLE:
            time.sleep(0.05)
        return answer.raise_for_status().json()

    def deployed(name, **parameters):
        deployment = ask("GET", f"/deployments/name/{name}")["id"]
        run = ask("POST", f"/deployments/{deployment}/create_flow_run", json={"parameters": parameters})
        while (state := ask("GET", f"/flow_runs/{run['id']}")["state"])["type"] != "COMPLETED":
            assert state["type"] in ("SCHEDULED", "PENDING", "RUNNING"), state["message"]
            time.sleep(0.2)

    with prefect_server(work) as settings:
        api = httpx.Client(base_url=settings["PREFECT_API_URL"], trust_env=False)
        settings["PREFECT_WORKER_QUERY_SECONDS"] = "1"
        settings |= dict.fromkeys(("REELMILL_SOURCE", "REELMILL_CATALOG"), str(work / "unused"))
        options = {"env": os.environ | NO_TELEMETRY | settings, "cwd": work}
        for command in ("work-pool create reelmill --type process --overwrite", "deploy --all --prefect-file"):
            file = [PREFECT_YAML] * command.endswith("file")
            subprocess.run([*PREFECT, *command.split(), *file], check=True, capture_output=True, **options)
        with running([*PREFECT, "worker", "start", "--pool", "reelmill"], **options):
            yield deployed
