import asyncio
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import distributed
import pytest
from prefect import task
from prefect.settings import get_current_settings, temporary_settings
from support.processes import free_port

from reelmill import SurroundingsError
from reelmill.flows.runtime.cluster import connect
from reelmill.flows.runtime.worker_checks import access_problem, address_of


class WantsKey(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(401)


@pytest.fixture(scope="module")
def private_server(tmp_path_factory):
    """The URL of a server with a certificate that it signed itself, and that certificate."""
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert", folder / "key")
    with ThreadingHTTPServer(("127.0.0.1", 0), WantsKey) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}/api", str(folder / "cert")
        server.shutdown()


def problem(url, **api):
    with temporary_settings({f"api.{name}": value for name, value in {"url": url, "key": "pnu_x", **api}.items()}):
        address = address_of(get_current_settings().api)
    assert "pnu_x" not in repr(address)
    return asyncio.run(access_problem([], address))


def test_a_worker_is_checked_with_the_runs_tls_settings(private_server):
    url, certificate = private_server
    assert problem(url, ssl_cert_file=certificate) is None
    assert problem(url, tls_insecure_skip_verify=True) is None
    assert "PREFECT_API_SSL_CERT_FILE" in problem(url, ssl_cert_file=None)
    assert f"{certificate}.absent" in problem(url, ssl_cert_file=f"{certificate}.absent")


def test_a_worker_that_cannot_reach_prefect_says_so():
    assert "cannot reach the Prefect server" in problem(f"http://127.0.0.1:{free_port()}/api")


def test_a_worker_that_joins_later_is_checked_before_its_result_is_taken(prefect_server, tmp_path):
    loopback = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    (mount := tmp_path / "mount").mkdir()
    double = task(lambda batch: 2 * batch.contents)

    with (
        distributed.LocalCluster(processes=False, protocol="tcp://", host="127.0.0.1", n_workers=1, **loopback) as ours,
        connect(ours.scheduler_address, None, "cpu", [str(tmp_path), str(mount)]) as cluster,
    ):
        ours.scale(2)
        ours.wait_for_workers(2)
        assert list(cluster.work_off(double, [21])) == [42]
        mount.rmdir()  # which only a worker that is yet to be checked will miss
        assert list(cluster.work_off(double, [4])) == [8]
        known = set(cluster.client.nthreads())
        ours.scale(3)
        ours.wait_for_workers(3)
        (newcomer,) = set(cluster.client.nthreads()) - known
        with pytest.raises(SurroundingsError, match=f"worker {newcomer} cannot use {mount}"):
            next(cluster.work_off(double, [1]))
