"""What the routes share: the catalog as it is now, and the tasks under way."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from fastapi import Depends, HTTPException, Request

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.keyframes import KeyframeReader
from reelmill.data_catalog.location import is_url
from reelmill.data_catalog.run_records import report_name
from reelmill.data_catalog.store import Store
from reelmill.tasks.report.run_report import for_guests
from reelmill.tasks.search.corpus import Corpus, open_corpus
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.query import Hit
from reelmill.tasks.study.scenes import Scene
from reelmill.tasks.study.task_registry import TaskRegistry

REMOTE_LOOK_EVERY_S = 2
PATIENCE_S = 1
SCENES_KEPT = 8
NO_SUCH_VIDEO = "the catalog has no such video"


class Site:
    def __init__(self, store: Store, tasks: TaskRegistry, fields: Sequence[str] | None = None) -> None:
        """`fields` are the metadata that everyone sees. Without them, local users see all, and guests none."""
        self.fields = fields
        self.store = store
        self.tasks = tasks
        self.scenes: deque[tuple[Scene, bytes]] = deque(maxlen=SCENES_KEPT)  # of the newest tasks, as MP4
        self._corpus = open_corpus(store)
        self._lock = threading.Lock()
        self._opener = ThreadPoolExecutor(1)
        self.keyframes = KeyframeReader(store)
        self._look = self._opener.submit(self._reopen)
        self._looked_at = time.monotonic()

    def corpus(self) -> Corpus:
        """While a run's new shards are being indexed, requests go on with the old."""
        with self._lock:
            is_due = not is_url(self.store.url) or time.monotonic() - self._looked_at > REMOTE_LOOK_EVERY_S
            if is_due and self._look.done():
                self._look = self._opener.submit(self._reopen)
                self._looked_at = time.monotonic()
        with suppress(TimeoutError):
            self._look.result(max(0, self._looked_at + PATIENCE_S - time.monotonic()))
        return self._corpus

    def _reopen(self) -> None:
        if (corpus := open_corpus(self.store)) is not self._corpus:
            self.keyframes = KeyframeReader(self.store)  # first, so that it is never older than a request's corpus
            self._corpus = corpus

    def hides_messages(self, *, guest: bool) -> bool:
        """A run's messages name files, workers and mounts, and the columns of its metadata."""
        return guest or self.fields is not None

    def report(self, run_id: str, *, guest: bool) -> str | None:
        """None if the run has none that this caller may see."""
        if not self.store.has_file(report_name(run_id)):
            return None
        page = self.store.read_file(report_name(run_id)).decode()
        return for_guests(page) if self.hides_messages(guest=guest) else page

    def without_locations(self, text: str) -> str:
        """For a guest, who is not told where the catalog and the sources are."""
        sources = {
            source for table in ("files", "rejects") for source in self.store.read(table)["source"].unique().to_pylist()
        }
        for source in sorted(sources, key=len, reverse=True):
            text = text.replace(f"{source}/", "").replace(source, source.rpartition("/")[2])
        return text.replace(self.store.url, "the catalog")


@dataclass(frozen=True)
class Visit:
    site: Site
    corpus: Corpus
    guest: bool

    @property
    def engine(self) -> Engine:
        return Engine(self.corpus, guest=self.guest, fields=self.site.fields)

    def video(self, video_id: str) -> int:
        """Its number in the corpus."""
        try:
            return self.corpus.video_numbered(video_id)
        except InputError as error:
            raise HTTPException(404, NO_SUCH_VIDEO) from error

    def duration_s(self, video_id: str) -> float:
        return float(self.corpus.videos["duration_s"][self.video(video_id)].as_py())

    def catalogued(self, video_id: str) -> dict[str, Any]:
        """Its row of `videos`, whose path is not for guests."""
        if not (rows := self.site.store.find("videos", "video_id", [video_id]).to_pylist()):
            raise HTTPException(404, NO_SUCH_VIDEO)
        return dict(rows[0])

    def hit(self, video_id: str, clip: int) -> Hit:
        """With the path and the fields that this caller may see. A clip past the end stands for the last."""
        video = self.video(video_id)
        row = self.corpus.first_rows[video] + min(clip, int(self.corpus.clips[video]) - 1)
        return self.corpus.hits(np.array([row]), np.zeros(1), relative=self.guest, fields=self.engine.fields)[0]

    def told(self, message: str) -> str:
        return self.site.without_locations(message) if self.guest else message


def _visit(request: Request) -> Visit:
    site: Site = request.app.state.site
    return Visit(site, site.corpus(), request.state.guest)


Visiting = Annotated[Visit, Depends(_visit)]
