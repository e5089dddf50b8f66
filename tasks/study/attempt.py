"""One attempt at a known-item task, judged and logged. People and simulated users both go through this."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from reelmill.data_catalog.search_log import Log
from reelmill.tasks.search.corpus import Corpus
from reelmill.tasks.search.fields import Fields
from reelmill.tasks.search.query import Query
from reelmill.tasks.study.scenes import Scene

LIMITS_S = {"textual": 480, "visual": 300}  # the Video Browser Showdown's
FULL_POINTS = 100
POINTS_AT_THE_LIMIT = 50
PENALTY = 10
LOGGED_RANKS = 1000


class Attempt:
    def __init__(self, task_id: str, kind: str, scene: Scene, limit_s: float, strategy: str | None = None) -> None:
        self.scene = scene
        start_s, end_s = scene.span_s
        self.task: dict[str, Any] = {
            "task_id": task_id,
            "kind": kind,
            "strategy": strategy,
            "started_at": datetime.now(UTC),
            "video_id": scene.video_id,
            "start_s": start_s,
            "end_s": end_s,
            "limit_s": limit_s,
            "solved_s": None,
            "wrong": 0,
            "points": 0.0,
        }
        self.log = Log(tasks=[self.task])
        self.gave_up = False
        self._submitted: set[tuple[str, int]] = set()

    def is_open(self, time_s: float) -> bool:
        return self.task["solved_s"] is None and not self.gave_up and time_s <= self.task["limit_s"]

    def ranked(self, time_s: float, corpus: Corpus, query: Query, rows: np.ndarray, more_modes: list[str]) -> None:
        ranks = ranks_of(corpus, self.scene, rows[:LOGGED_RANKS])
        row = list_row(self.task["task_id"], time_s, corpus, query, rows, more_modes)
        # As in the paper, another display of the same list is not a new one.
        if not any(all(last[key] == row[key] for key in ("query", "clips")) for last in self.log.lists[-1:]):
            self.log.lists.append(row | ranks)

    def acted(self, time_s: float, action: str, video_id: str | None = None, clip: int | None = None) -> None:
        row = {"task_id": self.task["task_id"], "time_s": time_s, "action": action, "video_id": video_id, "clip": clip}
        self.log.actions.append(row)

    def submit(self, time_s: float, video_id: str, clip: int) -> bool:
        """A clip that was submitted before, as by a double click, is neither logged nor paid for again."""
        if (video_id, clip) in self._submitted:
            return self.scene.holds(video_id, clip)
        self._submitted.add((video_id, clip))
        self.acted(time_s, "submit", video_id, clip)
        self.log.actions[-1]["correct"] = correct = self.scene.holds(video_id, clip)
        self.task["wrong"] += not correct
        if correct:
            for_time = FULL_POINTS - (FULL_POINTS - POINTS_AT_THE_LIMIT) * time_s / self.task["limit_s"]
            self.task.update(solved_s=time_s, points=max(0.0, for_time - PENALTY * self.task["wrong"]))
        return correct


def list_row(
    task_id: str | None, time_s: float, corpus: Corpus, query: Query, rows: np.ndarray, more_modes: list[str]
) -> dict[str, Any]:
    """The type is t for one text, T for a chain of texts, and O once any other model takes part (section 5)."""
    fields = Fields(corpus.metadata).filterable
    # The search has taken the query already, and to its user a hidden field's name was text.
    steps = query.parsed(
        has_picture="picture" in more_modes, strict=False, operators=corpus.text_columns, fields=fields
    )
    videos = corpus.video_of[rows := rows[:LOGGED_RANKS]]
    used = {
        mode: any(getattr(step, mode) for step in steps) for mode in ("like", "sketch", "objects", "said", "filters")
    }
    modes = [*more_modes, *(mode for mode, is_used in {**used, "feedback": query.feedback}.items() if is_used)]
    return {
        "task_id": task_id,
        "time_s": time_s,
        "type": "O" if modes else "T" if len(steps) > 1 else "t",
        "modes": modes,
        "query": query.model_dump_json(exclude_defaults=True),
        "video_ids": corpus.id_strings[videos].tolist(),
        "clips": (rows - corpus.first_rows[videos]).tolist(),
    }


def ranks_of(corpus: Corpus, scene: Scene, rows: np.ndarray) -> dict[str, int | None]:
    """Of the best clip from the wanted video, and from the wanted scene. None where there is none."""
    if (video := corpus.find_video(scene.video_id)) is None:
        return {"video_rank": None, "scene_rank": None}
    wanted = scene.rows(corpus)
    found = {"video_rank": corpus.video_of[rows] == video, "scene_rank": (rows >= wanted.start) & (rows < wanted.stop)}
    return {name: int(where.argmax()) + 1 if where.any() else None for name, where in found.items()}
