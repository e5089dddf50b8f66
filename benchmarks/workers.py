"""Two `dask worker` processes against one, each held to a core of its own. Linux only."""

import argparse
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import distributed
from measure import describe_machine, reelmill
from nightly import films

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--films", type=int, default=24, help="how many 80 s files")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    videos = films(options.work, options.films)
    describe_machine()
    for count in (1, 2):
        catalog = options.work / f"workers-{count}"
        shutil.rmtree(catalog, ignore_errors=True)
        with ExitStack() as stack:
            cluster = stack.enter_context(
                distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
            )
            for core in range(count):
                command = [
                    "taskset",
                    "-c",
                    str(core),
                    sys.executable,
                    "-m",
                    "dask",
                    "worker",
                    cluster.scheduler_address,
                ]
                local = ["--nthreads", "1", "--no-nanny", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
                stack.callback(
                    subprocess.Popen([*command, *local], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).kill
                )
            cluster.wait_for_workers(count)
            run = reelmill("run", videos, "--catalog", catalog, "--scheduler", cluster.scheduler_address)
        print(
            f"{count} workers: {run.seconds:.1f} s, of which extraction {run.json['steps_s']['extract']:.1f} s",
            flush=True,
        )
