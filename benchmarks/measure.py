"""Timing a whole command, with the memory of all its processes, and the footage that benchmarks share."""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

DATA = Path(os.environ.get("REELMILL_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
FILM = DATA / "footage" / "agent327_720p_80s.mp4"
REELMILL = [sys.executable, "-m", "reelmill"]
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "DAFT_ANALYTICS_ENABLED": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gib: float
    output: str
    finished: bool = True

    @property
    def json(self):
        return json.loads(self.output)


def measure(command, *, give_up_s=float("inf"), poll_s=0.5, may_fail=False) -> Measured:
    """Memory is the sum of resident sets, which counts shared pages more than once."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        peak = 0
        finished = True
        child = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=errors, env=os.environ | NO_TELEMETRY, process_group=0
        )
        while child.poll() is None:
            with suppress(psutil.Error):
                family = psutil.Process(child.pid)
                peak = max(peak, sum(p.memory_info().rss for p in (family, *family.children(recursive=True))))
            if time.perf_counter() - began > give_up_s:
                os.killpg(child.pid, signal.SIGKILL)
                finished = False
            until = time.perf_counter() + poll_s
            while child.poll() is None and time.perf_counter() < until:
                time.sleep(0.01)
        seconds = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        if child.returncode and finished and not may_fail:
            sys.exit(f"{command} failed:\n{errors.read()[-3000:]}")
        return Measured(seconds, peak / 1024**3, output.read(), not child.returncode)


def reelmill(*arguments, **options) -> Measured:
    return measure([*REELMILL, *arguments, "--json"], **options)


def ffmpeg(*arguments) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def distinct_copies(original: Path, folder: Path, count: int) -> None:
    """The same frames under different tags, so that no two files have the same bytes."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        copy = folder / f"{original.stem}_{number:02d}{original.suffix}"
        if not copy.exists():
            ffmpeg("-i", original, "-c", "copy", "-metadata", f"title={folder.name} {number}", copy)


def describe_machine() -> None:
    print(f"{platform.machine()}, {psutil.cpu_count()} cores, Python {platform.python_version()}", flush=True)


def run_stages(description: str, *stages) -> None:
    """Each stage is a function of the work folder. The command line may name some."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("stages", nargs="*", default=[stage.__name__ for stage in stages])
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    describe_machine()
    for name in arguments.stages:
        {stage.__name__: stage for stage in stages}[name](arguments.work.absolute())
