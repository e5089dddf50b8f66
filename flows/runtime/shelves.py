"""A Dask worker's folder of kept downloads. Another worker takes a copy over Dask's own connections."""

import asyncio
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

import distributed

from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.lock import live_writers, scratch_of
from reelmill.tasks.ingest.kept import Kept, Shelf

BLOCK_BYTES = 8 * 1024**2
ANSWER_WITHIN_S = 60
LOOK_EVERY_S = 60

_folders: set[str] = set()  # whose files other workers may ask for


def shelf_of(worker: distributed.Worker, catalog: str, scratch: str) -> Shelf:
    """In the worker's own folder, which Dask clears after a crash."""
    folder = f"{worker.local_directory}/reelmill-{PurePath(scratch).name}"
    worker.handlers["reelmill_read"] = _read
    _folders.add(folder)
    with suppress(FileExistsError):
        os.mkdir(folder)
        threading.Thread(target=_outlive_run, args=(folder, catalog, scratch), daemon=True).start()
    return Shelf(worker.address, folder, worker.state.nthreads)


@contextmanager
def borrowed(worker: distributed.Worker, kept: Kept) -> Iterator[str]:
    """Its own path if that is on this machine, or else a copy's."""
    if os.access(kept.path, os.R_OK):
        yield kept.path
        return
    with tempfile.TemporaryDirectory(prefix="reelmill-") as folder:
        with open(path := f"{folder}/{PurePath(kept.path).name}", "wb") as copy:
            for start in range(0, kept.size, BLOCK_BYTES):
                copy.write(distributed.sync(worker.loop, _block_of, worker, kept, start))
        yield path


def discard(client: distributed.Client, copies: Iterable[Kept]) -> None:
    paths = {kept.path: kept.worker for kept in copies}
    if holders := paths and set(paths.values()).intersection(client.nthreads()):
        client.run(_delete, list(paths), workers=list(holders), on_error="ignore")


async def _block_of(worker: distributed.Worker, kept: Kept, start: int) -> bytes:
    async with asyncio.timeout(ANSWER_WITHIN_S):
        block: bytes = await worker.rpc(kept.worker).reelmill_read(path=kept.path, start=start)
    return block


async def _read(path: str, start: int) -> bytes:
    if os.path.dirname(path) not in _folders:
        raise PermissionError(f"{path}: it is no download that this worker keeps")

    def read() -> bytes:
        with open(path, "rb") as file:
            return os.pread(file.fileno(), BLOCK_BYTES, start)

    return await asyncio.to_thread(read)


async def _delete(paths: list[str]) -> None:
    for path in paths:
        await asyncio.to_thread(Path(path).unlink, missing_ok=True)


def _outlive_run(folder: str, catalog: str, scratch: str) -> None:
    """A run that is killed cannot discard its copies."""
    while os.path.exists(folder):
        time.sleep(LOOK_EVERY_S)
        with suppress(Exception):  # the store may be away for a while
            if os.path.exists(folder) and scratch not in map(scratch_of, live_writers(Folder(catalog))):
                shutil.rmtree(folder)
