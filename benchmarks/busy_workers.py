"""How busy a run keeps 256 worker threads on real Dask, with the catalog on a slow S3 server and a sleeping encoder.

`full` starts from the largest catalog of scale.py, which must be in the same WORK.
"""

import argparse
import json
import os
import sys
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path

import distributed
import fsspec
import numpy as np
import psutil
from measure import NO_TELEMETRY, REELMILL, describe_machine
from services import free_port, prefect_server, running
from slow_s3 import BUCKET, CREDENTIALS, logged_requests, put, slow_s3

from reelmill.data_catalog import summary
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.run_records import last_runs
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.writer import open_writer
from reelmill.tasks.ingest.batches import SHARD_CLIPS

WORKERS = 4
OTHER_MACHINES = 10  # the niceness of what would not share the flow's and the scheduler's cores
CLIPS = 60, 305  # a video has 182 on average, or six minutes


def upload(local: Path, name: str, direct: str) -> None:
    """The tables of which extraction reads or lists every shard, and the summary that a run would have left."""

    def send(files: list[Path]) -> None:
        connection = HTTPConnection(direct.removeprefix("http://"))
        for file in files:
            assert any(put(connection, f"/{name}/{file.relative_to(local)}", file.read_bytes()) for _ in range(20))

    files = [file for table in ("videos", "files", "clips", "features") for file in local.glob(f"{table}/**/*.parquet")]
    there = Store(f"s3://{BUCKET}/{name}")
    sent = there.files_under("")
    files = [file for file in files if str(file.relative_to(local)) not in sent]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, [files[first::8] for first in range(8)]))
    send([local / "reelmill.json"])
    here = Store(str(local))
    with open_writer(there, create_with=here.manifest().active) as writer, writer.transaction():
        for table in ("videos", "files", summary.COUNTED):
            rows = here.clip_counts() if table == summary.COUNTED else here.read(table)
            for part, stamps in summary.by_part(table, there.shards(table)).items():
                with writer.replacing(part) as file:
                    summary.write_part(file, only(rows, "shard", stamps), stamps)


def made_up_archive(folder: Path, files: int) -> Path:
    (archive := folder / uuid.uuid4().hex).mkdir(parents=True)
    least_size = 10**6 + int(time.time()) % 10**5 * 20  # no size is that of an earlier run's file
    for number, clips in enumerate(np.random.default_rng(0).integers(*CLIPS, files)):
        with open(archive / f"{number}.mp4", "w") as file:
            file.write(f"{clips} {uuid.uuid4()} ")
            file.truncate(least_size + number)
    return archive


def busy_share(log: Path, threads: int) -> tuple[float, float]:
    """From the first video's start to the last one's, after which there is no more to hand out; and that time."""
    starts, lengths = np.loadtxt(log).T
    window_s = starts.max() - starts.min()
    return (np.minimum(starts + lengths, starts.max()) - starts).sum() / threads / window_s, window_s


def cpu_s(process) -> float:
    family = psutil.Process(process.pid)
    return sum(sum(member.cpu_times()[:2]) for member in (family, *family.children(recursive=True)))


def measure_run(work: Path, catalog: str, options: argparse.Namespace, settings: dict[str, str]):
    archive = made_up_archive(work / "sleeping", options.files)
    (busy_log := work / "busy.log").unlink(missing_ok=True)
    environment = os.environ | NO_TELEMETRY | settings | {"BUSY_LOG": str(busy_log), "OMP_NUM_THREADS": "1"}
    environment["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"  # it would take a core to watch so many threads
    environment["DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL"] = "500ms"
    address = f"tcp://127.0.0.1:{free_port()}"
    dask = [sys.executable, "-m", "dask"]
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [*dask, "worker", address, "--host", "127.0.0.1", "--no-nanny", "--memory-limit", 0, *quiet]
    worker += ["--nthreads", options.threads // WORKERS, "--preload", Path(__file__).with_name("sleeping_encoder.py")]
    with ExitStack() as stack, open(work / "run.log", "w") as log:
        start = lambda *command: stack.enter_context(running(command, env=environment, stdout=log, stderr=log))  # noqa: E731
        scheduler = start(*dask, "scheduler", "--host", address, *quiet)
        workers = [start(*worker) for _ in range(WORKERS)]
        for process in workers:
            os.setpriority(os.PRIO_PGRP, process.pid, OTHER_MACHINES)
        with distributed.Client(address, timeout=120) as client:
            client.wait_for_workers(WORKERS)
        run = start(*REELMILL, "run", archive, "--catalog", catalog, "--scheduler", address)
        ends = {}  # of the stages
        store = Store(catalog)
        while run.poll() is None and (options.to_the_end or "extract" not in ends):
            time.sleep(1)
            if busy_log.exists():
                (record,) = last_runs(store, 1)
                ends = dict.fromkeys(record["steps_s"].keys() - {"commit"}, time.time()) | ends
                used = {"flow": cpu_s(run), "scheduler": cpu_s(scheduler), "workers": sum(map(cpu_s, workers))}
        (record,) = last_runs(store, 1)
    assert record["processed"] == options.files, (work / "run.log").read_text()[-3000:]
    share, window_s = busy_share(busy_log, options.threads)
    shards = record["clips"] / SHARD_CLIPS
    print(f"{catalog}: {share:.1%} busy for {window_s:.0f} s, {shards:.1f} shards; stages {record['steps_s']}")
    print(f"  CPU seconds: {json.dumps({name: round(seconds) for name, seconds in used.items()})}")
    began = np.loadtxt(busy_log)[:, 0].min()
    requests = logged_requests(work / "requests.log")
    for stage, since, until in [("extract", began, ends["extract"]), ("the rest", ends["extract"], time.time())]:
        kinds = Counter(kind for when, kind in requests if since <= when < until)
        print(f"  requests a shard, {stage}: { ({kind: round(n / shards, 1) for kind, n in sorted(kinds.items())}) }")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder, with 10 GB free for each run")
    parser.add_argument("catalogs", nargs="*", default=["empty", "full"], choices=["empty", "full"])
    parser.add_argument("--threads", type=int, default=256)
    parser.add_argument("--files", type=int, default=1280)
    parser.add_argument("--to-the-end", action="store_true", help="and not only extraction; `full` has no index yet")
    options = parser.parse_args()
    work = options.work.absolute()
    describe_machine()
    os.environ |= CREDENTIALS
    with slow_s3(work / "s3", work / "requests.log") as (direct, slow), prefect_server(work) as settings:
        for server in psutil.Process().children():
            os.setpriority(os.PRIO_PGRP, server.pid, OTHER_MACHINES + 9 * ("prefect" in server.cmdline()))
        fsspec.config.conf["s3"] = {"endpoint_url": direct}
        for kind in options.catalogs:
            name = "full" if kind == "full" else uuid.uuid4().hex[:8]
            if kind == "full" and not Store(f"s3://{BUCKET}/full").exists():
                upload(work / "22000" / "catalog", name, direct)
            measure_run(work, f"s3://{BUCKET}/{name}", options, settings | {"AWS_ENDPOINT_URL": slow})
