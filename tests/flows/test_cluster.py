"""Past one machine: real Dask processes, and a real S3 server."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import distributed
import fsspec
import pytest
from support import pretend_gpus
from support.lean import without_extras
from support.media import write_video
from support.processes import BIN, cli, free_port, started, wait_until
from support.tables import counts, every_table, read

import reelmill

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(prefect_server):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        stack.enter_context(started(BIN / "dask", "scheduler", "--port", port, *LOOPBACK, port=port))
        client = stack.enter_context(distributed.Client(address, set_as_default=False))

        def add_worker(*options, **env):
            before = len(client.nthreads())
            environment = {k: v for k, v in os.environ.items() if k != "PREFECT_API_URL"} | env
            command = [BIN / "dask", "worker", address, "--nthreads", 1, "--no-nanny", *LOOPBACK, *options]
            worker = stack.enter_context(started(*command, env=environment))
            client.wait_for_workers(before + 1, timeout=90)
            return worker

        yield address, add_worker, client


def test_a_killed_worker_costs_no_file(cluster, catalog, folder, tmp_path, tiny):
    address, add_worker, client = cluster
    for number in range(12):
        write_video(tmp_path / "in" / f"{number}.mp4", range(50 * number, 50 * number + 12))
    doomed = add_worker("--name", "doomed")
    _ = add_worker()
    command = [BIN / "reelmill", "run", tmp_path / "in", "--catalog", folder, "--recipe", tiny, "--scheduler", address]
    with started(*command, stderr=None) as run:
        wait_until(lambda: all(client.processing().values()), "both workers to have a batch")
        os.killpg(doomed.pid, signal.SIGKILL)
        assert run.wait(120) == 0
    tables = every_table(folder)
    assert (len(tables["videos"]), len(tables["clips"]), "rejects" in tables) == (12, 144, False)


def test_gpus_that_no_worker_has_are_an_error_and_extraction_goes_to_those_that_do(
    cluster, catalog, archive, tiny, tmp_path
):
    address, add_worker, _ = cluster
    (recipe := tmp_path / "gpu.yaml").write_text(tiny.read_text().replace("device: cpu", "device: gpu"))
    add_worker()
    with pytest.raises(reelmill.InputError, match="no worker has a GPU"):
        catalog.run(archive, recipe=recipe, scheduler=address)

    add_worker("--resources", "GPU=1", *pretend_gpus.PRELOAD, **pretend_gpus.environment("sound"))
    summary = catalog.run(archive, recipe=recipe, scheduler=address)
    assert counts(summary) == (3, 0, 0)
    assert set(read(tmp_path / "catalog", "features").device) == {"cuda"}
    assert [note.split(" ran ")[0] for note in summary["notes"]] == ["A pretend GPU"]


def test_a_worker_that_loses_its_gpu_restarts_and_no_file_fails(cluster, catalog, archive, tiny, tmp_path):
    address, add_worker, client = cluster
    (recipe := tmp_path / "gpu.yaml").write_text(tiny.read_text().replace("device: cpu", "device: gpu"))
    faults = pretend_gpus.environment(f"dies:{tmp_path / 'died'}")
    add_worker("--nanny", "--resources", "GPU=1", *pretend_gpus.PRELOAD, **faults)
    summary = catalog.run(archive, recipe=recipe, scheduler=address)
    assert (counts(summary), summary["pending"]) == ((3, 0, 0), 0)
    assert set(read(tmp_path / "catalog", "features").device) == {"cuda"}
    assert int((tmp_path / "died").read_text()) not in client.run(os.getpid).values()


def test_a_worker_without_the_extra_of_a_step_is_named_before_work_starts(
    cluster, catalog, folder, archive, tiny, tmp_path
):
    address, add_worker, _ = cluster
    (recipe := tmp_path / "r.yaml").write_text(f"{tiny.read_text()}objects: {{revision: '{'0' * 40}'}}")
    add_worker(**without_extras(tmp_path))
    with pytest.raises(reelmill.SurroundingsError, match=r"worker tcp://.*step objects needs .*reelmill\[torch\]"):
        catalog.run(archive, recipe=recipe, scheduler=address)
    assert read(folder, "videos").empty


def test_a_worker_without_access_or_with_another_version_is_named_before_work_starts(
    cluster, bucket, archive, tiny, tmp_path
):
    address, add_worker, client = cluster
    remote = reelmill.Catalog(f"{bucket}/catalog")
    blind = add_worker(AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}", AWS_MAX_ATTEMPTS="1")
    with pytest.raises(reelmill.SurroundingsError, match=r"worker tcp://\S+ cannot use s3://"):
        remote.run(archive, recipe=tiny, scheduler=address)
    os.killpg(blind.pid, signal.SIGKILL)
    wait_until(lambda: not client.nthreads(), "it to leave")

    (tmp_path / "reelmill-0.0.1.dist-info").mkdir()
    (tmp_path / "reelmill-0.0.1.dist-info" / "METADATA").write_text("Name: reelmill\nVersion: 0.0.1\n")
    add_worker(PYTHONPATH=str(tmp_path))
    with pytest.raises(reelmill.SurroundingsError, match=r"has reelmill 0\.0\.1"):
        remote.run(archive, scheduler=address)
    assert (remote.status()["videos"], remote.status()["rejects"]) == (0, {})


def test_source_and_catalog_work_on_s3_with_each_file_fetched_once(
    bucket, s3_log, archive, tiny, tmp_path, prefect_server
):
    s3 = fsspec.filesystem("s3", use_listings_cache=False)
    s3.put(f"{archive}/", f"{bucket}/in", recursive=True)
    s3.pipe_file(f"{bucket}/in/copy of b [1].mp4", (archive / "b.mp4").read_bytes())
    s3.pipe_file(f"{bucket}/in/frozen.mp4", write_video(tmp_path / "f.mp4", [9]).read_bytes(), StorageClass="GLACIER")
    remote = reelmill.Catalog(f"{bucket}/in/catalog")
    summary = remote.run(f"{bucket}/in/", recipe=tiny)
    assert (summary["outcome"], summary["processed"], summary["rejected"], summary["pending"]) == ("ok", 3, 0, 1)
    assert "frozen.mp4: it is in cold storage" in str(summary["examples"])
    s3.rm(f"{bucket}/in/frozen.mp4")
    assert counts(remote.run(f"{bucket}/in")) == (0, 4, 0)
    assert Path(s3_log).read_text().count(f"GET /{bucket[5:]}/in/talks/c.mkv ") == 1

    paths = {hit["path"] for hit in remote.search("a dog", by="video")}
    assert len(paths) == 3
    assert paths > {f"{bucket}/in/a.mp4", f"{bucket}/in/talks/c.mkv"}
    remote.thumbnail("c", out=tmp_path / "c.gif")
    assert (tmp_path / "c.gif").read_bytes().startswith(b"GIF8")
    remote.remove("a")
    assert remote.verify() == {"ok": True, "videos": 2, "uncommitted_rows": 0, "problems": []}
    secret = os.environ["AWS_SECRET_ACCESS_KEY"].encode()
    assert not any(secret in data for data in s3.cat(s3.find(f"{bucket}/in/catalog")).values())


def test_a_run_warns_that_prefects_secret_goes_to_workers_unencrypted(cluster, folder, archive, tiny):
    address, add_worker, _ = cluster
    add_worker()
    secret = {"PREFECT_API_KEY": "pnu_made_up"}
    done = cli("run", archive, "--catalog", folder, "--recipe", tiny, "--scheduler", address, env=os.environ | secret)
    assert all(words in " ".join(done.stderr.split()) for words in ("PREFECT_API_KEY", "tls://"))
    assert "pnu_made_up" not in done.stdout + done.stderr


def test_the_local_cluster_starts_whatever_nvml_answers():
    """After a driver's upgrade the GPU is still offered, so that its trial can tell the user what is wrong."""
    script = """
import os
os.environ.pop("CUDA_VISIBLE_DEVICES", None)
import pynvml
def mismatch():
    raise pynvml.NVMLError(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)
pynvml.nvmlInit = mismatch
from reelmill.flows.runtime.cluster import connect
with connect(None, 2, "auto", []) as cluster:
    print(cluster.slots(), cluster.gpu, cluster.client.submit(abs, -7).result())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.stdout == "2 True 7\n", done.stderr
