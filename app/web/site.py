"""What the routes share: the catalog as it is now, and the tasks under way."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from reelmill.data_catalog.keyframes import KeyframeReader
from reelmill.data_catalog.location import is_url
from reelmill.data_catalog.store import Store
from reelmill.tasks.search.corpus import Corpus, open_corpus
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.study.task_registry import TaskRegistry

REMOTE_LOOK_EVERY_S = 2
PATIENCE_S = 1


class Site:
    def __init__(self, store: Store, tasks: TaskRegistry, fields: Sequence[str] | None = None) -> None:
        """`fields` are the metadata that everyone sees. Without them, local users see all, and guests none."""
        self.fields = fields
        self.store = store
        self.tasks = tasks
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


def _visit(request: Request) -> Visit:
    site: Site = request.app.state.site
    return Visit(site, site.corpus(), request.state.guest)


Visiting = Annotated[Visit, Depends(_visit)]
