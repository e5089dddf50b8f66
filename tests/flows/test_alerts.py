"""The automations, on a Prefect server of their own, and a webhook on loopback."""

import json
import os
import sys
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from prefect import states
from prefect.client.orchestration import get_client
from prefect.settings import temporary_settings
from support import nights
from support.processes import cli, free_port, prefect_started, started, wait_until

import reelmill
from reelmill.flows.runtime import alerts

SHORTEST = timedelta(seconds=10)  # that Prefect will wait for an event


@pytest.fixture
def webhook():
    posts = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            posts.append(body | {"path": self.path, "type": self.headers["content-type"]})
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", posts=posts)
        server.shutdown()


@pytest.fixture
def client(tmp_path):
    own = {
        "PREFECT_HOME": str(tmp_path),
        "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "true",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "0.5",
        "PREFECT_SERVER_EVENTS_PROACTIVE_GRANULARITY": "PT1S",
    }
    with (
        prefect_started(free_port(), **own) as api,
        temporary_settings({"api.url": api}),
        get_client(sync_client=True) as client,
    ):
        yield client


def has_beaten(client, run):
    wanted = {"event": {"name": ["prefect.flow-run.heartbeat"]}, "resource": {"id": [f"prefect.flow-run.{run}"]}}
    return client.request("POST", "/events/filter", json={"filter": wanted}).json()["events"]


def test_a_failed_crashed_silent_or_missed_night_calls_the_webhook(client, webhook, monkeypatch):
    monkeypatch.setattr(alerts, "SILENCE", SHORTEST)
    with pytest.raises(reelmill.InputError, match="prefect deploy"):
        reelmill.alert(webhook.url)
    nightly, other = (client.create_deployment(client.create_flow(nights.night), name) for name in ("nightly", "other"))
    reelmill.alert(f"{webhook.url}/old")
    assert len(reelmill.alert(f"{webhook.url}/secret", overdue_hours=SHORTEST / timedelta(hours=1))["automations"]) == 3
    assert len(client.read_automations()) == 3
    assert "/secret" not in repr(client.read_automations())

    def run_of(deployment, **parameters):
        return client.create_flow_run_from_deployment(deployment, parameters=parameters, state=states.Pending()).id

    failed = run_of(nightly, failure='"<!channel>" `{{ 1 + 1 }}`\n.mp4')
    crashed = run_of(nightly)
    silent = run_of(nightly, until_killed=True)
    runs = run_of(nightly), run_of(other, failure="of no interest"), failed, silent
    client.set_flow_run_state(crashed, states.Crashed(message="out of memory"))
    with started(sys.executable, nights.__file__, *runs, env=os.environ | {"PREFECT_API_URL": str(client.api_url)}):
        wait_until(lambda: has_beaten(client, silent), "a heartbeat")
    wait_until(lambda: {post["problem"] for post in webhook.posts} == set(alerts.PROBLEMS), "the alerts")

    assert {(post["path"], post["type"]) for post in webhook.posts} == {("/secret", "application/json")}
    by_run = [(post["url"].rpartition("/")[2], post) for post in webhook.posts if post["problem"] != "missed"]
    expected = [(str(failed), "failed"), (str(crashed), "failed"), (str(silent), "silent")]
    assert sorted((run, post["problem"]) for run, post in by_run) == sorted(expected)
    assert dict(by_run)[str(crashed)]["text"].startswith("reelmill: catalog/nightly crashed: `out of memory` http")
    assert """"&lt;!channel&gt;" '{{ 1 + 1 }}' .mp4`""" in dict(by_run)[str(failed)]["text"]


def test_alerts_need_a_url_and_a_lasting_server():
    assert "secret" not in cli("alert", "chat.example.com/secret", status=2).stderr
    with temporary_settings({"api.url": None}), pytest.raises(reelmill.InputError, match="PREFECT_API_URL"):
        reelmill.alert("http://127.0.0.1/hook")
