"""What a run can do while Prefect's server starts: list the sources, load the models, and decode the first files.

All of it only reads. The flow takes the listing over, plans for itself, and may leave the rest unused.
"""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from reelmill.data_catalog.filters import without
from reelmill.data_catalog.location import is_url
from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.store import Store, open_store
from reelmill.data_catalog.tally import Tally, shown_tallies
from reelmill.flows.runtime.cluster import local_worker
from reelmill.flows.runtime.dispatch import next_batch
from reelmill.tasks.decode.contract import Request
from reelmill.tasks.ingest.discover import listed_table
from reelmill.tasks.ingest.extract import ExtractConfig, WorkerContext, decoding, load_model, request_for
from reelmill.tasks.ingest.plan import make_plan
from reelmill.tasks.ingest.read_ahead import Cores, ReadAhead, Replies
from reelmill.tasks.lifecycle.survey import Survey, take_survey
from reelmill.tasks.search.recipe_features import to_extract

LOOK_EVERY_S = 0.2


class _HeadStart:
    def __init__(self, store: Store, sources: Sequence[str], options: RunOptions) -> None:
        self._store = store
        self._options = options
        self._survey: Future[Survey] = Future()
        self._tallies: list[Tally] = []
        self._files: list[ReadAhead] = []
        self._is_late = False  # the flow has caught up, or has ended
        self._lock = threading.Lock()
        threading.Thread(target=self._run, args=(sources,), daemon=True, name="reelmill-head-start").start()

    def survey(self) -> Survey:
        self._is_late = True
        while not wait([self._survey], LOOK_EVERY_S).done:
            shown_tallies.get([])[:] = self._tallies
        shown_tallies.get([])[:] = self._tallies
        return self._survey.result()

    def close(self) -> None:
        with self._lock:
            self._is_late = True
            for file in self._files:
                file.withdraw()

    def _run(self, sources: Sequence[str]) -> None:
        try:
            with shown_tallies.set(self._tallies):
                self._survey.set_result(survey := take_survey(self._store, sources, self._options))
        except BaseException as error:
            self._survey.set_exception(error)
            return
        if not (self._is_late or self._options.scheduler):
            with suppress(Exception):  # the flow will meet it too, and say so
                self._read_first_files(survey)

    def _read_first_files(self, survey: Survey) -> None:
        store = self._store
        recipe = survey.recipe
        local = [listing for listing in survey.listings if not is_url(listing.source)]
        if not len(without(listed_table(local), "path", survey.known_paths)):
            return
        encoders = to_extract(store, recipe)
        plan = make_plan(store, local, recipe, encoders, survey.selection, retry_rejects=self._options.retry_rejects)
        # A file that has only moved needs no model, and its size gives it away.
        sizes = {size for table in ("videos", "removed") for size in store.read(table)["size"].to_pylist()}
        if all(job.file.size in sizes for job in plan.jobs):
            return
        threads, gpus = local_worker(self._options.workers, recipe.device)
        config = ExtractConfig(store.url, recipe, encoders, scratch="", gpu=gpus > 0)
        waiting = deque(plan.jobs)
        firsts = [next_batch(waiting, threads)[0].file for _ in range(threads) if waiting]
        paths = [file.path for file in firsts if file.size not in sizes]
        with self._lock:
            if not self._is_late:
                self._files = [ReadAhead(path, partial(_begin, path, config, threads)) for path in paths]


def _begin(path: str, config: ExtractConfig, threads: int, cores: Cores) -> tuple[Request, Replies]:
    models = [load_model(config, name, WorkerContext(threads)) for name in config.encoders]
    request = request_for(path, models, config.recipe.decoder)
    return request, decoding(request, config.recipe, models, cores)


# Not a flow parameter, because Prefect copies those and stores them.
_begun: ContextVar[_HeadStart | None] = ContextVar("reelmill_head_start", default=None)


@contextmanager
def head_start(sources: list[str], catalog: str, **options: Any) -> Iterator[None]:
    """Around a call of the catalog flow, with its parameters."""
    begun = _HeadStart(open_store(catalog), sources, RunOptions(**options))
    with closing(begun), _begun.set(begun):
        yield


def survey_of(store: Store, sources: Sequence[str], options: RunOptions) -> Survey:
    begun = _begun.get()
    return begun.survey() if begun else take_survey(store, sources, options)
