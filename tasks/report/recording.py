"""Seeing to it that a run leaves a true record, however it ends."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar

from reelmill.data_catalog import changes
from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.lock import Lock
from reelmill.data_catalog.run_records import save_record
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.store import Store
from reelmill.tasks.evaluate.scores import Scores
from reelmill.tasks.report.metrics import write_metrics
from reelmill.tasks.report.run_report import write_report


class Recorder(ExitStack):
    """While it is open its heart beats in the catalog, which tells a run that goes on from one that died."""

    def __init__(self, store: Store, summary: RunSummary) -> None:
        super().__init__()
        self.store = store
        self.summary = summary
        self.results: dict[str, Sequence[Scores]] = {}  # for the report
        self._lock: Lock | None = None
        self._seal = 0

    def save(self) -> None:
        """It does nothing until there is a catalog, so that a mistyped command leaves no folder behind."""
        is_first = not self._lock
        if is_first and self.store.exists():
            self.store.check_exists()
            self._lock = self.enter_context(Lock(Folder(self.store.url)))
            self._seal = changes.last_seal(Folder(self.store.url))
        if self._lock:
            save_record(self.store, self.summary, self._lock.id, self._seal)
            if is_first:  # or a long run would look like a missed one
                write_metrics(self.store)

    def seal_changes(self) -> None:
        """A run that breaks off does not come to this, and its changes count as made after it."""
        if self._lock and self.summary.outcome == "running":
            self._seal = changes.seal(Folder(self.store.url), self._lock)

    def finish(self, error: BaseException | None) -> None:
        summary = self.summary
        if summary.outcome != "running":
            return
        if isinstance(error, Exception):
            summary.failures.append(str(error) or type(error).__name__)
        elif error:
            summary.failures.append("the run was interrupted")
        was_interrupted = error and not isinstance(error, Exception)
        summary.outcome = "interrupted" if was_interrupted else "failed" if summary.failures else "ok"
        self.save()  # first, as the report may have to wait for the lock
        if self._lock:
            write_report(self.store, self._lock, summary, self.results)
            self.save()
            write_metrics(self.store)


_open: ContextVar[Recorder | None] = ContextVar("reelmill_recorder", default=None)


@contextmanager
def recorded(store: Store, summary: RunSummary) -> Iterator[Recorder]:
    """A command starts the record before Prefect starts, and its flow takes it over."""
    with ExitStack() as stack:
        recorder = _open.get()
        if not (recorder and recorder.summary is summary):
            recorder = stack.enter_context(Recorder(store, summary))
            stack.callback(_open.reset, _open.set(recorder))
        try:
            recorder.save()
            yield recorder
            recorder.seal_changes()
        except BaseException as error:
            with suppress(Exception):  # what ended the run matters more, and may be why this fails
                recorder.finish(error)
            raise
        recorder.finish(None)
