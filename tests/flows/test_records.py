"""Every run leaves a true record, however it ends."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from support import relay
from support.media import write_video
from support.processes import BIN, cli, free_port, started, wait_until
from support.tables import read

from reelmill.data_catalog import runs
from reelmill.flows.runtime import launch

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@contextmanager
def held_run(folder, archive, program=(BIN / "reelmill",), **environment):
    """A run that has begun to extract, and that stays there until it is sent SIGCONT."""
    for number in range(8):
        write_video(archive / f"new{number}.mp4", range(100 + 9 * number, 109 + 9 * number))
    command = *program, "run", archive, "--catalog", folder, "--json"
    with started(*command, env=os.environ | environment, **PIPES) as run:
        wait_until(lambda: list(folder.glob("_writers/*.claims")), "its claim")
        os.killpg(run.pid, signal.SIGSTOP)
        yield run


def prefect_state(api, run):
    return httpx.get(f"{api}/flow_runs/{run['flow_run_id']}").json()["state_type"]


def test_a_killed_run_shows_as_died_everywhere(filled, folder, archive, prefect_server):
    with held_run(folder, archive):
        assert "running: extract" in cli("status", "--catalog", folder).stdout
    died = filled.status()["runs"][0]
    assert (died["outcome"], prefect_state(prefect_server, died)) == ("died", "RUNNING")
    assert "died: the run died during `extract`" in cli("status", "--catalog", folder).stdout
    report = Path(filled.run(archive)["report"].removeprefix("file://")).read_text()
    assert "<td>died" in report
    assert prefect_state(prefect_server, died) == "CRASHED"


def test_the_next_run_corrects_a_crash_that_a_worker_reported_for_want_of_the_server(filled, archive, prefect_server):
    run = filled.run(archive)
    crash = {"state": {"type": "CRASHED"}, "force": True}
    httpx.post(f"{prefect_server}/flow_runs/{run['flow_run_id']}/set_state", json=crash, timeout=60)
    assert prefect_state(prefect_server, run) == "CRASHED"
    filled.run(archive)
    assert prefect_state(prefect_server, run) == "COMPLETED"


def test_sigterm_stops_a_run_as_ctrl_c_does(filled, folder, archive, prefect_server):
    with held_run(folder, archive) as run:
        run.terminate()
        os.killpg(run.pid, signal.SIGCONT)
        output, errors = run.communicate(timeout=60)
    assert run.returncode == 1
    assert errors.splitlines()[-1].startswith("error: interrupted"), errors
    assert "Traceback" not in errors
    record = filled.status()["runs"][0]
    assert (record["outcome"], prefect_state(prefect_server, record)) == ("interrupted", "CRASHED")
    assert json.loads(output)["processed"] == record["processed"] == len(read(folder, "videos")) - 3


def test_sigterm_before_the_flow_starts_is_recorded_as_an_interruption(filled, archive, monkeypatch):
    def unhandled(*_):
        raise SystemError("SIGTERM would have ended the process")

    monkeypatch.setattr(launch, "start_server_if_needed", lambda: signal.raise_signal(signal.SIGTERM))
    before = signal.signal(signal.SIGTERM, unhandled)
    try:
        with pytest.raises(KeyboardInterrupt):
            filled.run(archive)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert filled.status()["runs"][0]["outcome"] == "interrupted"


def test_a_run_that_cannot_reach_prefect_or_its_recipe_is_recorded(filled, folder, archive):
    nowhere = os.environ | {"PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"}
    cli("run", archive, "--catalog", folder, status=1, env=nowhere)
    cli("run", archive, "--catalog", folder, "--recipe", "gone.yaml", status=2)
    recipe, server, _ = filled.status()["runs"]
    assert "no such recipe" in recipe["failures"][0]
    assert "no Prefect server answers" in server["failures"][0]


def test_a_run_outlives_a_restart_of_prefects_server(filled, folder, archive, tmp_path):
    port = free_port()
    api = f"http://127.0.0.1:{port}/api"
    own = {"PREFECT_API_URL": api, "PREFECT_HOME": str(tmp_path / "home")}
    server = BIN / "prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"
    with started(*server, port=port, env=os.environ | own) as first, held_run(folder, archive, **own) as run:
        os.killpg(first.pid, signal.SIGKILL)
        os.killpg(run.pid, signal.SIGCONT)
        wait_until(lambda: filled.status()["runs"][0]["outcome"] != "running", "the run to end", 50)
        with started(*server, port=port, env=os.environ | own):
            output, errors = run.communicate(timeout=90)
            assert (run.returncode, json.loads(output)["processed"]) == (0, 8), errors
            assert prefect_state(api, json.loads(output)) == "COMPLETED"


def test_a_run_ends_quietly_though_prefects_server_stays_away(filled, folder, archive, prefect_server):
    script = "import reelmill.flows.runtime.outage as o, reelmill.cli; o.PATIENCE_S = 0; reelmill.cli.main()"
    port = free_port()
    with (
        started(sys.executable, "-P", relay.__file__, port, httpx.URL(prefect_server).port, port=port) as way,
        held_run(
            folder, archive, (sys.executable, "-c", script), PREFECT_API_URL=f"http://127.0.0.1:{port}/api"
        ) as run,
    ):
        way.kill()
        os.killpg(run.pid, signal.SIGCONT)
        output, errors = run.communicate(timeout=90)
    assert (run.returncode, json.loads(output)["processed"]) == (0, 8), errors
    assert "Prefect's server did not answer" in errors
    assert "error" not in errors.lower()


def test_the_report_names_what_went_and_keeps_every_reason_in_a_list_that_it_cuts(
    filled, archive, tmp_path, tiny, monkeypatch
):
    monkeypatch.setattr(runs, "EXAMPLES_OF_A_REASON", 2)
    (recipe := tmp_path / "lenient.yaml").write_text(tiny.read_text() + "limits: {max_reject_share: 1}")
    for number in range(60):
        (archive / f"empty{number}.mp4").touch()
    (archive / "text.mp4").write_text("not a video")
    (archive / "a.mp4").unlink()
    summary = filled.run(archive, recipe=recipe, prune=True)
    assert summary["reasons"]["rejected"] == {"empty": 60, "unreadable": 1}
    assert "text.mp4" in summary["examples"]["rejected"][1]
    page = Path(summary["report"].removeprefix("file://")).read_text()
    report = " ".join(re.sub("<!--.*?-->", "", page).split())
    for kind in ("Missing", "Pruned"):
        assert f'<h2>{kind} (1)</h2> <ul><li class="path">{archive}/a.mp4' in report
    assert "Only 3 are listed, with some of each reason: 60 empty, 1 unreadable." in report
    assert "Only the newest of each reason are listed, 51 in all" in report


@pytest.mark.parametrize(("module", "lenient"), [("reelmill.flows.catalog", True), ("elsewhere", False)])
def test_only_our_own_flows_go_on_without_their_concurrency_lease(prefect_server, module, lenient):
    from prefect import flow, flow_engine

    import reelmill.flows.catalog  # noqa: F401

    def lease():
        return flow_engine.maintain_concurrency_lease(keep=dict, raise_on_lease_renewal_failure=True)

    lease.__module__ = module
    assert flow(lease)() == {"raise_on_lease_renewal_failure": not lenient}
