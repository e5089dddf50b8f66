"""What an export costs, in full and after a night that adds ten videos: python benchmarks/export.py WORK"""

import shutil
import time
from pathlib import Path

import synthetic
from measure import run_stages

from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.store import Store
from reelmill.tasks.export.tables import export
from reelmill.tasks.report.recording import recorded

CLIPS_IN_A_VIDEO = 154
JPEG_BYTES = 2000
NEW_VIDEOS = 10


def cost(work: Path) -> None:
    for videos in (100, 1000):
        folder = work / f"export-{videos}"
        catalog = folder / "catalog"
        if not (run_id := folder / "run_id").exists():
            shutil.rmtree(folder, ignore_errors=True)
            synthetic.fill(catalog, folder / "archive", videos, CLIPS_IN_A_VIDEO, JPEG_BYTES)
            with recorded(Store(str(catalog)), summary := RunSummary()):
                pass
            synthetic.fill(catalog, folder / "archive", NEW_VIDEOS, CLIPS_IN_A_VIDEO, JPEG_BYTES, first=videos)
            run_id.write_text(summary.run_id)
        for after in (None, run_id.read_text()):
            began = time.perf_counter()
            cpu_before = time.process_time()
            done = export(Store(str(catalog)), str(folder / "out"), after)
            took = f"{time.perf_counter() - began:.2f} s, {time.process_time() - cpu_before:.2f} CPU s"
            megabytes = sum(file.stat().st_size for file in (folder / "out").rglob("*.parquet")) / 1e6
            print(f"{videos * CLIPS_IN_A_VIDEO:,} clips: {done.videos} videos, {megabytes:.0f} MB, {took}", flush=True)
            shutil.rmtree(folder / "out")


if __name__ == "__main__":
    run_stages(__doc__, cost)
