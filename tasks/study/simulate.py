"""Simulated users: each follows a strategy, drives the real engine, and is logged as a person is."""

import functools
import itertools
import threading
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reelmill.data_catalog.captions import CaptionFile
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.search_log import Log
from reelmill.data_catalog.sentences import none_remembered
from reelmill.data_catalog.store import Store, open_store
from reelmill.data_catalog.text_file import read_bytes
from reelmill.tasks.search.corpus import Corpus, open_corpus
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.query import MOST_ROUNDS, Query, Round
from reelmill.tasks.search.spaces import encode_texts
from reelmill.tasks.study.attempt import LOGGED_RANKS, Attempt
from reelmill.tasks.study.likeness import Likeness
from reelmill.tasks.study.scenes import Scene, described_scenes
from reelmill.tasks.study.strategies import Strategy

# Assumed, not measured: the seconds that a move takes, and that a look at one clip does.
MOVE_S = {"text": 12, "temporal": 22, "scroll": 1, "feedback": 4, "map": 2}
LOOK_S = 0.4
NO_LIMIT_S = 1e6
MOST_STEPS = 100
MOST_TASKS = 1_000_000
TASKS_IN_A_BATCH = 50
NEAR_CLIPS = 5

_preparing = threading.Lock()


@dataclass(frozen=True)
class Study:
    catalog: str
    captions: CaptionFile | None
    root: str  # of its logs
    steps: int
    seed: int


@dataclass(frozen=True)
class Task:
    number: int
    scene: Scene
    wordings: list[tuple[str, ...]]  # for each step, a caption of the scene, and one of the next if that is near


@dataclass(frozen=True)
class SimulationBatch:
    number: int
    strategy: Strategy
    tasks: list[Task]
    vectors: dict[str, np.ndarray]  # of the sentences that they may type


def plan_batches(
    store: Store, study: Study, strategies: Sequence[Strategy], tasks: int, targets: CaptionFile | None
) -> list[SimulationBatch]:
    """Every strategy gets the same tasks, with the same sentences in the same order."""
    if not (1 <= study.steps <= MOST_STEPS and 1 <= tasks <= MOST_TASKS and study.seed >= 0):
        raise InputError(f"give 1 to {MOST_STEPS} steps, 1 to {MOST_TASKS:,} tasks, and a seed from 0 up")
    corpus = open_corpus(store)
    if not (scenes := _world(corpus, study.captions)[0]):
        raise none_remembered(store)
    allowed = set(described_scenes(corpus, targets) if targets else scenes)
    if not (numbers := [number for number, scene in enumerate(scenes) if scene in allowed]):
        raise InputError(
            f"{targets and targets.path}: it names none of the scenes in the captions; copy rows from those"
        )
    order = np.resize(np.random.default_rng(study.seed).permutation(numbers), tasks).tolist()
    drawn = [Task(task, scenes[scene], _wordings(scenes, scene, study, task)) for task, scene in enumerate(order)]

    def typed(some: list[Task]) -> list[str]:
        return sorted({text for task in some for step in task.wordings for text in step})

    vectors = dict(zip(typed(drawn), encode_texts(store, corpus.encoder, typed(drawn)), strict=True))
    chunks = [drawn[start : start + TASKS_IN_A_BATCH] for start in range(0, tasks, TASKS_IN_A_BATCH)]
    return [
        SimulationBatch(number, strategy, chunk, {text: vectors[text] for text in typed(chunk)})
        for number, (strategy, chunk) in enumerate(itertools.product(strategies, chunks))
    ]


def simulate_batch(study: Study, batch: SimulationBatch) -> None:
    store = open_store(study.catalog)
    log = Log()
    engine = Engine(corpus := open_corpus(store), vectors=batch.vectors, mentions=False)  # or a caption finds itself
    likeness = _world(corpus, study.captions)[1]
    for task in batch.tasks:
        user = _User(engine, likeness, batch.strategy, study, task)
        user.work()
        log.extend(user.attempt.log)
    log.write(store.side_files, study.root, f"{batch.number:06d}")


def _world(corpus: Corpus, captions: CaptionFile | None) -> tuple[list[Scene], Likeness]:
    with _preparing:
        return _prepared(corpus, captions, captions and zlib.crc32(read_bytes(captions.path)))


@functools.lru_cache(1)
def _prepared(corpus: Corpus, captions: CaptionFile | None, _: object) -> tuple[list[Scene], Likeness]:
    return (scenes := described_scenes(corpus, captions)), Likeness(corpus, scenes)


def _wordings(scenes: Sequence[Scene], number: int, study: Study, task: int) -> list[tuple[str, ...]]:
    random = np.random.default_rng([study.seed, task])
    scene = scenes[number]
    later = (other for other in scenes[number + 1 : number + 2] if other.video_id == scene.video_id)
    following = [other for other in later if -1 <= other.first_clip - scene.end_clip < NEAR_CLIPS]
    orders = [np.resize(random.permutation(len(s.captions)), study.steps) for s in (scene, *following)]
    return list(
        zip(
            *([s.captions[n] for n in order] for s, order in zip((scene, *following), orders, strict=True)), strict=True
        )
    )


class _User:
    def __init__(self, engine: Engine, likeness: Likeness, strategy: Strategy, study: Study, task: Task) -> None:
        self._engine = engine
        self._corpus = engine.corpus
        self._strategy = strategy
        self._steps = study.steps
        self._scene = task.scene
        self._wordings = iter(task.wordings)
        self._time_s = 0.0
        self._likeness = functools.partial(likeness.to, task.scene)
        wanted = np.array(task.scene.rows(engine.corpus))
        # Drawn once: a fresh chance at each look would favour the strategies that start from the top again.
        self._known = wanted[
            np.random.default_rng([study.seed, task.number, 1]).random(len(wanted)) >= strategy.overlook
        ]
        self.attempt = Attempt(f"{strategy.name}-{task.number}", "textual", task.scene, NO_LIMIT_S, strategy.name)
        self._query = Query()
        self._ranked = np.empty(0, int)
        self._looked_at = 0
        self._seen = np.empty(0, int)

    def work(self) -> None:
        moves = itertools.chain([self._strategy.first], itertools.cycle(self._strategy.then))
        wanted = self._scene.rows(self._corpus)
        for move in itertools.islice(moves, self._steps):
            self._time_s += MOVE_S[move]
            self.attempt.acted(self._time_s, move)
            self._seen = seen = self._make(move)
            noticed = np.isin(seen, self._known)
            self._time_s += LOOK_S * (noticed.argmax() + 1 if noticed.any() else len(seen))
            if noticed.any():
                self.attempt.submit(
                    self._time_s, self._scene.video_id, self._scene.first_clip + int(seen[noticed][0]) - wanted.start
                )
                break
        self.attempt.task.update(limit_s=None, points=None)  # its budget is in steps

    def _make(self, move: str) -> np.ndarray:
        """The rows that the user then looks at."""
        strategy = self._strategy
        if move == "map":
            rows, scores, *_ = self._engine.map_rows(self._query)
            return rows[np.argsort(-scores, kind="stable")[: strategy.depth]]
        if move in ("text", "temporal"):
            texts = next(self._wordings)[: 1 if move == "text" else 2]
            options = strategy.model_dump(include={"per_video", "per_shot", "context", "sigma"})
            top = max(LOGGED_RANKS, strategy.depth * self._steps)
            self._ask(Query.plain(*texts, top=top, **options))
        elif move == "feedback" and len(self._seen):
            # What was overlooked is not liked either.
            others = self._seen[~np.isin(self._seen, self._scene.rows(self._corpus))]
            if len(others):
                liked = others[np.argsort(-self._likeness(others), kind="stable")[: strategy.likes]]
                given = Round(liked=self._names(liked), shown=self._names(self._seen))
                self._ask(self._query.model_copy(update={"feedback": (*self._query.feedback, given)[-MOST_ROUNDS:]}))
        self._looked_at += strategy.depth
        return self._ranked[self._looked_at - strategy.depth : self._looked_at]

    def _ask(self, query: Query) -> None:
        self._query = query
        self._ranked = self._engine.rank(query)[0]
        self._looked_at = 0
        self.attempt.ranked(self._time_s, self._corpus, query, self._ranked, [])

    def _names(self, rows: np.ndarray) -> tuple[str, ...]:
        videos = self._corpus.video_of[rows]
        return tuple(map("{}#{}".format, self._corpus.id_strings[videos], rows - self._corpus.first_rows[videos]))
