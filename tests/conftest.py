import gc
import os
import shutil
import tempfile

import pytest
from support.media import write_video
from support.processes import BIN, free_port, prefect_started, started

# Each takes minutes. They go first, so that no core idles at the end.
LONG_FILES = {"test_cluster", "test_crashes", "test_deployments", "test_model"}

# Before Prefect is imported: no test may touch the user's Prefect database or a real cloud.
SCRATCH = tempfile.mkdtemp(prefix="reelmill-tests-")
PREFECT_PORT = free_port()
S3_PORT = free_port()
for name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_", "REELMILL_"))]:
    del os.environ[name]
os.environ.update(
    PREFECT_HOME=f"{SCRATCH}/prefect",
    PREFECT_API_URL=f"http://127.0.0.1:{PREFECT_PORT}/api",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_LOGGING_TO_API_ENABLED="false",  # it and the triggers only cost the server time
    PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED="false",
    DO_NOT_TRACK="1",
    OMP_WAIT_POLICY="PASSIVE",  # torch's idle threads would spin on the core that the other tests need
    HF_HUB_DISABLE_TELEMETRY="1",
    REELMILL_CACHE=os.environ.setdefault("TESTS_CACHE", f"{SCRATCH}/cache"),  # one for all of pytest's workers
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{S3_PORT}",
    AWS_ACCESS_KEY_ID="test-key",
    AWS_SECRET_ACCESS_KEY="test-secret-that-must-not-leak",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in LONG_FILES)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that torch, transformers and Prefect have imported


def pytest_unconfigure():
    gc.unfreeze()
    shutil.rmtree(SCRATCH, ignore_errors=True)


@pytest.fixture(scope="session")
def prefect_server():
    """Its background services would take half its time. A test of task runs or events starts its own."""
    with prefect_started(PREFECT_PORT, "--no-services") as api:
        yield api
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        EventsWorker.drain_all()
        APILogWorker.drain_all()


@pytest.fixture(scope="session")
def s3_log():
    """An S3 server, and the file in which it logs each request."""
    path = f"{SCRATCH}/s3.log"
    with (
        open(path, "w") as log,
        started(BIN / "moto_server", "-H", "127.0.0.1", "-p", S3_PORT, port=S3_PORT, stderr=log),
    ):
        yield path


@pytest.fixture
def bucket(s3_log):
    import fsspec

    name = f"bucket-{os.urandom(4).hex()}"
    fsspec.filesystem("s3").mkdir(name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from support.tiny_model import write_tiny_model

    return write_tiny_model(tmp_path_factory.mktemp("models") / "tiny", seed=0)


@pytest.fixture(scope="session")
def other(tmp_path_factory):
    from support.tiny_model import write_tiny_model

    return write_tiny_model(tmp_path_factory.mktemp("models") / "other", seed=1, side=48)


@pytest.fixture
def archive(tmp_path):
    for number, name in enumerate(["a.mp4", "b.mp4", "talks/c.mkv"]):
        write_video(tmp_path / "archive" / name, range(10 * number, 10 * number + number + 2))
    return tmp_path / "archive"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "catalog"


@pytest.fixture
def catalog(folder, prefect_server):
    import reelmill

    return reelmill.Catalog(folder)


@pytest.fixture
def filled(catalog, archive, tiny):
    catalog.run(archive, recipe=tiny)
    return catalog


@pytest.fixture
def quantised(tiny, tmp_path, monkeypatch):
    """The small model on the default path: int8, with still pictures sharing a vector."""
    from reelmill.models.runtime import cpu

    monkeypatch.setattr(cpu, "fastest_faithful", lambda *_: "int8")  # so small a model is as quick in fp32
    (recipe := tmp_path / "quantised.yaml").write_text(tiny.read_text().replace("fp32", "auto"))
    return recipe
