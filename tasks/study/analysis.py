"""The tables behind figures 2 to 5 of Lokoč et al., from search logs."""

import json
import math
from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.wording import counted
from reelmill.models.vectors import evenly
from reelmill.tasks.evaluate import recall
from reelmill.tasks.evaluate.statistics import interval, paired_p
from reelmill.tasks.search.corpus import Corpus
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.query import Query
from reelmill.tasks.search.spaces import encode_texts
from reelmill.tasks.study.attempt import LOGGED_RANKS, ranks_of
from reelmill.tasks.study.scenes import Scene
from reelmill.tasks.study.simulate import MOVE_S

TYPES = ["t", "T", "O"]
TASK_COLUMNS = ["user", "kind", "started_at", "video_id", "start_s", "solved", "solved_s", "wrong", "points"]
PEOPLE = "people"
BUDGETS_S = (30, 60, 120, 300)
REPLAYED_QUERIES = 1000
Z_95 = 1.96
# Each ranking of figure 2: its context (0 for the first step alone), and whether it is filtered.
RANKINGS = {
    f"{f'Temp-{x}' if x else 'Simple'}{', filtered' if filtered else ''}": (x, filtered)
    for filtered in (False, True)
    for x in (0, 1, 2, 5)
}


class Analysis:
    def __init__(self, log: dict[str, pa.Table]) -> None:
        tasks = log["tasks"].to_pandas().assign(user=lambda tasks: tasks.strategy.fillna(PEOPLE))
        tasks["solved"] = tasks.solved_s.notna()
        lists, actions = (log[name].to_pandas().sort_values("time_s", kind="stable") for name in ("lists", "actions"))
        is_running = _is_running(tasks, actions)
        self.running = int(is_running.sum())
        self.tasks = tasks[~is_running]
        if (tasks.user == PEOPLE).all():  # their files are named at random
            self.tasks = self.tasks.sort_values("started_at", kind="stable")
        owners = self.tasks[["task_id", "user"]]
        self.lists = lists.merge(owners)
        self.actions = actions.merge(owners)

    def notes(self) -> list[str]:
        notes = [f"Left out: {counted(self.running, 'task')} still running."] if self.running else []
        if (self.actions.action == "temporal").any() and not (self.lists.type == "T").any():
            notes.append(
                "Temporal moves were plain queries here: they need captions with a start and end, of scenes in a row."
            )
        return notes

    def query_types(self) -> pd.DataFrame:
        """Figure 3."""
        counts = pd.crosstab(self.lists.task_id, self.lists.type).reindex(index=self.tasks.task_id, columns=TYPES)
        table = self.tasks.set_index("task_id")[TASK_COLUMNS]
        last = self.lists.groupby("task_id").type.last().reindex(table.index).where(table.solved)
        return table.join(counts.fillna(0).astype(int)).assign(before_submission=last).reset_index()

    def transitions(self) -> pd.DataFrame:
        """Figure 4. A video that is not in a list ranks below any that is."""
        lists = self.lists.assign(rank=self.lists.video_rank.astype(float).fillna(math.inf))
        before = lists.groupby("task_id")[["type", "rank"]].shift()
        moves = lists.assign(
            source=before.type.fillna("start"),
            target=lists.type,
            improved=lists["rank"] < before["rank"],
            worsened=lists["rank"] > before["rank"],
            absent=lists["rank"] == math.inf,
        )
        ends = self.query_types().dropna(subset="before_submission").rename(columns={"before_submission": "source"})
        ends = ends.assign(target="solved", improved=False, worsened=False, absent=False)
        columns = ["user", "source", "target", "improved", "worsened", "absent"]
        return pd.concat([moves[columns], ends[columns]]).assign(count=1).groupby(columns[:3], as_index=False).sum()

    def ranks_over_time(self) -> pd.DataFrame:
        """Figure 5."""
        return self.lists[["task_id", "user", "time_s", "type", "video_rank", "scene_rank"]]

    def solved(self) -> pd.DataFrame:
        """The share of tasks solved within each budget, with a 95% interval over the scenes."""
        tasks = self.tasks.assign(scene=self.tasks.video_id + self.tasks.start_s.astype(str))
        moves = self.actions[self.actions.action.isin(MOVE_S) & (self.actions.user != PEOPLE)].groupby("task_id").size()
        tasks["steps"] = tasks.task_id.map(moves)
        budgets = [("seconds", n, "solved_s") for n in BUDGETS_S] + [("seconds", math.inf, "solved_s")]
        budgets += [("steps", n, "steps") for n in range(1, 1 + (moves.max() if len(moves) else 0))]
        rows = []
        first = None
        for user, own in tasks.groupby("user", sort=False):
            own = own.set_index(own.task_id.str.removeprefix(f"{user}-"))
            first = own if first is None else first
            for unit, budget, column in budgets:
                done, base = ((t.solved & (t[column] <= budget)).astype(float) for t in (own, first))
                low, high = _share_interval(done.to_numpy(), list(own.scene))
                paired = (
                    own is not first and own.index.equals(first.index) and unit == "steps" and budget == moves.max()
                )
                p = paired_p((done - base).to_numpy(), list(own.scene)) if paired else None
                rows.append([user, unit, budget, len(own), done.mean(), low, high, p])
        return pd.DataFrame(
            rows, columns=["user", "unit", "budget", "tasks", "solved", "low", "high", "p_against_first"]
        )

    def recall_by_rank(self, corpus: Corpus) -> pd.DataFrame:
        """Figure 2: each logged temporal query of two texts is ranked again in every way."""
        temporal = self.lists[self.lists.type == "T"].merge(self.tasks[["task_id", "video_id", "start_s", "end_s"]])
        # Later queries come only from tasks that earlier ones failed, but the paper counts them all, and so do we.
        cases = dict.fromkeys(
            (Scene(row.video_id, int(row.start_s // CLIP_SECONDS), int(row.end_s // CLIP_SECONDS)), texts)
            for row in temporal.itertuples()
            if (texts := _logged_sentences(row.query)) and corpus.find_video(row.video_id) is not None
        )
        chosen = evenly(list(cases), REPLAYED_QUERIES)
        sentences = sorted({text for _, texts in chosen for text in texts})
        vectors = (
            dict(zip(sentences, encode_texts(corpus.store, corpus.encoder, sentences), strict=True)) if chosen else {}
        )
        engine = Engine(corpus, vectors=vectors, mentions=False)
        ranks = defaultdict(list)
        for scene, texts in chosen:
            for name, (context, filtered) in RANKINGS.items():
                steps = texts if context else texts[:1]
                query = Query.plain(
                    *steps, top=LOGGED_RANKS, context=context or 1, per_video=3 * filtered, per_shot=int(filtered)
                )
                for wanted, rank in ranks_of(corpus, scene, engine.rank(query)[0]).items():
                    ranks[wanted.removesuffix("_rank"), name].append(rank or math.inf)
        return pd.DataFrame(
            [
                (wanted, name, len(values), *point)
                for (wanted, name), values in ranks.items()
                for point in recall.curve(np.array(values), LOGGED_RANKS)
            ],
            columns=["wanted", "ranking", "queries", "rank", "recall"],
        )


def _is_running(tasks: pd.DataFrame, actions: pd.DataFrame) -> pd.Series:
    """A person's task that is neither solved nor given up, and has time left."""
    has_time = (pd.Timestamp.now("UTC") - tasks.started_at).dt.total_seconds() < tasks.limit_s
    given_up = tasks.task_id.isin(actions.task_id[actions.action == "give_up"])
    return (tasks.user == PEOPLE) & has_time & ~tasks.solved & ~given_up


def _logged_sentences(query: str) -> tuple[str, ...]:
    """A log may hold a `word:value` that was searched as text."""
    return tuple(step.text for step in Query.model_validate(json.loads(query)).parsed(strict=False))


def _share_interval(outcomes: np.ndarray, scenes: list[str]) -> tuple[float, float]:
    """Resampling finds too little doubt where nearly all outcomes agree, so it is widened to Wilson's interval."""
    low, high = interval(outcomes, scenes)
    share = outcomes.mean()
    weight = Z_95**2 / len(set(scenes))
    middle = share + weight / 2
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return max(0, min(low, (middle - reach) / (1 + weight))), min(1, max(high, (middle + reach) / (1 + weight)))
