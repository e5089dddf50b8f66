"""Noticing that a known video has moved: it turns up in a new place while its old one is empty."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from reelmill.data_catalog.filters import live_copies, under
from reelmill.data_catalog.location import filesystem, is_url
from reelmill.data_catalog.store import Store
from reelmill.tasks.ingest.plan import Job
from reelmill.tasks.ingest.sniff import REQUESTS_AT_ONCE
from reelmill.tasks.ingest.stalls import Tick, with_stall_timeout

PATIENCE_S = 10  # another source's mount must not hold up this one's run


def moved_from(store: Store, job: Job, video_id: str) -> tuple[str, ...]:
    """A video that its source has had before did not come from another source, which may merely be unplugged."""
    video = store.find("videos", "video_id", [video_id])
    if not len(video):
        return ()
    file = job.file
    rows = store.find("files", "video_id", [video_id])
    is_new_here = video_id not in job.displaced and not len(under(rows, [file.source]))
    suspects = live_copies(rows, video) if is_new_here else under(video, [file.source])
    return tuple(sorted(absent_files(set(suspects["path"].to_pylist()) - {file.path})))


def absent_files(paths: Collection[str]) -> set[str]:
    """Those that are known not to be there. A store that refuses or hangs tells nothing."""
    absent: set[str] = set()

    def look(path: str, tick: Tick) -> None:
        try:
            fs, inner = filesystem(path)
            fs.info(inner)
        except (FileNotFoundError, NotADirectoryError):
            absent.add(path)
        tick()

    def look_at_all(tick: Tick) -> None:
        for path in paths:
            if not is_url(path):
                look(path, tick)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            list(pool.map(lambda path: look(path, tick), filter(is_url, paths)))

    try:
        if paths:
            with_stall_timeout(min(paths), look_at_all, PATIENCE_S)
    except Exception:  # each store's client has errors of its own
        return set(absent)
    return absent
