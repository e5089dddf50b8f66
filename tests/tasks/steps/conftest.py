import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import distributed
import pytest
from support.processes import BIN, free_port, started

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
SAMPLES = ("Redness", "Reddest", "Motion", "Slides", "Header", "Length", "Clips")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of packages, which this process and those that it starts can import."""
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep if "PYTHONPATH" in os.environ else None)
    monkeypatch.setenv("STEPS_HOME", str(tmp_path))
    return site


@pytest.fixture
def samples(site):
    shutil.copy(Path(__file__).with_name("sample_steps.py"), site)
    (info := site / "sample_steps-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: sample-steps\nVersion: 1\n")
    lines = [f"{name.lower()} = sample_steps:{name}" for name in SAMPLES]
    (info / "entry_points.txt").write_text("\n".join(["[reelmill.steps]", *lines]))


@pytest.fixture
def with_steps(tmp_path, tiny):
    def write(steps, base=tiny):
        (recipe := tmp_path / "steps.yaml").write_text(f"{base.read_text()}steps: {steps}\n")
        return recipe

    return write


@pytest.fixture
def scheduler(site, prefect_server):
    """Its one worker is a process that comes back when it is killed. One death is enough to blame a task."""
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    strict = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    with ExitStack() as stack:
        stack.enter_context(started(BIN / "dask", "scheduler", "--port", port, *LOOPBACK, port=port, env=strict))
        stack.enter_context(started(BIN / "dask", "worker", address, "--nthreads", 1, *LOOPBACK))
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=90)
        yield address
