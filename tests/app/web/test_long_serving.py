import gc
import itertools
import os
import shutil

import numpy as np
import psutil
import pyarrow as pa
from fastapi.testclient import TestClient
from support.made_catalog import add_videos

from reelmill.data_catalog.store import Store
from reelmill.tasks.ingest import batches
from reelmill.tasks.study.task_registry import TaskRegistry
from reelmill.web.guard import Access
from reelmill.web.server import create_app
from reelmill.web.site import Site

VIDEOS = {f"{n:032x}": np.random.default_rng(n).normal(size=(300, 256)) for n in range(2)}
TOKEN = "a-token-for-tests"
MIB = 1024**2


def commit(folder):
    """To a reader, a commit is files that were replaced. New features make it open a new index too."""
    for table in ("keyframes", "features/*"):
        file = max(folder.glob(f"{table}/*.parquet"))
        os.replace(shutil.copy(file, folder / "staged"), file)


def test_open_files_and_memory_stay_flat_over_500_commits(folder, tiny, monkeypatch):
    monkeypatch.setattr(batches, "SHARD_CLIPS", 300)
    add_videos(folder, tiny, VIDEOS)
    store = Store(str(folder))
    site = Site(store, TaskRegistry(store, None, log_searches=False))
    client = TestClient(create_app(site, Access(TOKEN, on_loopback=True)), headers={"authorization": f"Bearer {TOKEN}"})
    process = psutil.Process()
    files = []
    memory = []
    arrow = []
    gc.disable()  # in a large server, a full collection is rare
    try:
        for video_id in itertools.islice(itertools.cycle(VIDEOS), 500):
            commit(folder)
            assert client.get(f"/api/videos/{video_id}/keyframes/1").content.startswith(b"\xff\xd8")
            files.append(process.num_fds())
            arrow.append(pa.total_allocated_bytes())
            gc.collect(0)
            memory.append(process.memory_info().rss)
    finally:
        gc.enable()
    assert max(files) - files[0] < 10
    assert min(arrow[-50:]) - min(arrow[50:100]) < MIB
    assert min(memory[-50:]) - min(memory[50:100]) < 40 * MIB  # one index for each commit would be 360
