"""The known-item tasks that people are doing in the page, and the log of what they do."""

import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from reelmill.data_catalog.captions import CaptionFile
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.runs import new_run_id
from reelmill.data_catalog.search_log import Log
from reelmill.data_catalog.side_files import LOGS
from reelmill.data_catalog.store import Store
from reelmill.tasks.search.corpus import Corpus
from reelmill.tasks.search.query import Query
from reelmill.tasks.study.attempt import LIMITS_S, Attempt, list_row
from reelmill.tasks.study.scenes import Scene, any_scene, described_scenes

HINT_EVERY_S = 60
MOST_HINTS = 5
TASKS_KEPT = 256
SCENES_TRIED = 5
EVENTS_IN_A_TASK = 2000
SEARCHES_IN_A_FILE = 100


class TaskRegistry:
    def __init__(self, store: Store, captions: CaptionFile | None, *, log_searches: bool) -> None:
        self._store = store
        self._captions = captions
        self.log_searches = log_searches
        self._attempts: OrderedDict[str, tuple[Attempt, float]] = OrderedDict()
        self._lock = threading.Lock()
        self._random = np.random.default_rng()
        self._namespace = uuid.uuid4()
        self._searches = Log()
        self._searches_name = new_run_id()

    def has_descriptions(self) -> bool:
        return bool(self._captions or len(self._store.read("given_sentences")))

    def start(self, corpus: Corpus, kind: str, load: Callable[[Scene], object], key: str = "") -> dict[str, Any]:
        """The clock starts once a scene to be shown has passed `load`. A `key` that comes again gets the same task."""
        task_id = (uuid.uuid5(self._namespace, f"{kind} {key}") if key else uuid.uuid4()).hex
        if task_id not in self._attempts:
            scene = self._shown_scene(corpus, load) if kind == "visual" else self._described_scene(corpus)
            with self._lock:
                self._attempts.setdefault(task_id, (Attempt(task_id, kind, scene, LIMITS_S[kind]), time.monotonic()))
                if len(self._attempts) > TASKS_KEPT:
                    self._attempts.popitem(last=False)
                self.attempt(task_id)[0].log.write(self._store.side_files, LOGS, task_id)
        return self.state(task_id)

    def _shown_scene(self, corpus: Corpus, load: Callable[[Scene], object]) -> Scene:
        if corpus.is_imported:
            raise InputError("imported features have no scene to show; do a task from a description")
        for _ in range(SCENES_TRIED):
            scene = any_scene(corpus, self._random)
            try:
                load(scene)
            except InputError as error:
                problem = error
            else:
                return scene
        raise InputError(f"no scene could be loaded, so no task has started ({problem})")

    def _described_scene(self, corpus: Corpus) -> Scene:
        if not (scenes := described_scenes(corpus, self._captions)):
            raise InputError("a textual task needs descriptions; start `reelmill serve` with --tasks FILE of captions")
        return scenes[self._random.integers(len(scenes))]

    def attempt(self, task_id: str) -> tuple[Attempt, float]:
        """With the seconds since it began."""
        found = self._attempts.get(task_id)
        # A purged video's task must not be written back, nor its hints told.
        if not found or not len(self._store.find("videos", "video_id", [found[0].scene.video_id])):
            raise InputError("the server knows no such task: it was restarted, or the video was removed; start another")
        return found[0], time.monotonic() - found[1]

    def state(self, task_id: str) -> dict[str, Any]:
        """The answer is told only when the task is over."""
        attempt, time_s = self.attempt(task_id)
        task = attempt.task
        scene = attempt.scene
        is_open = attempt.is_open(time_s)
        return {
            **{key: task[key] for key in ("task_id", "kind", "wrong", "points")},
            "open": is_open,
            "solved": task["solved_s"] is not None,
            "left_s": max(0, task["limit_s"] - time_s),
            "hints": scene.captions[: min(1 + int(time_s // HINT_EVERY_S), MOST_HINTS)],
            "answer": None if is_open else {"video_id": scene.video_id, "clip": scene.first_clip},
        }

    @contextmanager
    def working_on(self, task_id: str) -> Iterator[tuple[Attempt, float] | None]:
        """None once the task is over. What is logged meanwhile is then written."""
        with self._lock:
            attempt, time_s = self.attempt(task_id)
            attempt.gave_up |= len(attempt.log.lists) + len(attempt.log.actions) >= EVENTS_IN_A_TASK
            if not attempt.is_open(time_s):
                yield None
                return
            yield attempt, time_s
            attempt.log.write(self._store.side_files, LOGS, task_id)

    def is_logging(self, task_id: str | None) -> bool:
        return bool(task_id or self.log_searches)

    def record(self, task_id: str | None, corpus: Corpus, query: Query, rows: np.ndarray, modes: list[str]) -> None:
        if task_id:
            with self.working_on(task_id) as open_task:
                if open_task:
                    open_task[0].ranked(open_task[1], corpus, query, rows, modes)
        elif self.log_searches:
            with self._lock:
                if len(self._searches.lists) >= SEARCHES_IN_A_FILE:
                    self._searches = Log()
                    self._searches_name = new_run_id()
                self._searches.lists.append(list_row(None, time.time(), corpus, query, rows, modes))
                self._searches.write(self._store.side_files, LOGS, f"searches-{self._searches_name}")
