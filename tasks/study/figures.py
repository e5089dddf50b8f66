"""The figures of a log analysis."""

import io

import numpy as np
import pandas as pd

from reelmill.tasks.report import plots
from reelmill.tasks.study.analysis import PEOPLE, TYPES, Analysis
from reelmill.tasks.study.attempt import LOGGED_RANKS

SEARCHES_DRAWN = 6
NODES = {"start": (-1.25, 0.0), "t": (0.0, 1.0), "T": (0.0, -1.0), "O": (1.3, 0.0), "solved": (3.3, 0.0)}


def solved(table: pd.DataFrame) -> bytes:
    units = [unit for unit in ("steps", "seconds") if (table.unit == unit).any()]
    png = io.BytesIO()
    with plots.figure(png, 1, len(units), (1.8 + 4.4 * len(units), 3.8), sharey=True) as axes:
        for panel, unit in zip(axes, units, strict=True):
            rows = table[(table.unit == unit) & np.isfinite(table.budget)]
            for number, (user, own) in enumerate(rows.groupby("user", sort=False)):
                aside = own.budget + number * rows.budget.max() / 200  # so that no bar hides another
                panel.vlines(aside, own.low, own.high, f"C{number}", linewidth=1, alpha=0.35)
                panel.plot(aside, own.solved, f"C{number}", marker=".", label=user)
            panel.set(xlabel=f"budget in {unit}", ylabel="share of tasks solved", xlim=(0, 1.1 * rows.budget.max()))
            panel.locator_params("x", integer=True)
            panel.grid()
        axes[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return png.getvalue()


def recall_by_rank(table: pd.DataFrame) -> bytes:
    return plots.recall_by_rank(
        {
            f"The wanted {wanted}": {
                name: own[["rank", "recall"]].to_numpy().tolist() for name, own in rows.groupby("ranking", sort=False)
            }
            for wanted, rows in table.groupby("wanted", sort=False)
        }
    )


def query_types(table: pd.DataFrame) -> bytes:
    png = io.BytesIO()
    users = table.groupby("user", sort=False)
    last = pd.crosstab(table.user, table.before_submission).reindex(index=table.user.unique(), columns=TYPES).fillna(0)
    panels = {"queries for each task": users[TYPES].mean(), "correct submissions, by the query before": last}
    with plots.figure(png, 1, 2, (10.4, 1.4 + 0.35 * len(last)), sharey=True) as axes:
        for panel, (label, counts) in zip(axes, panels.items(), strict=True):
            for kind, left in zip(TYPES, (counts.cumsum(axis=1) - counts).T.to_numpy(), strict=True):
                panel.barh(counts.index, counts[kind], left=left, label=kind)
            panel.set(xlabel=label)
        axes[0].invert_yaxis()
        axes[1].legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 1))
    return png.getvalue()


def transitions(table: pd.DataFrame) -> bytes:
    png = io.BytesIO()
    edges = table.drop(columns="user").groupby(["source", "target"], as_index=False).sum()
    with plots.figure(png, 1, 1, (9, 5.2)) as (panel,):
        for edge in edges.itertuples():
            start = np.array(NODES[edge.source])
            end = np.array(NODES[edge.target])
            label = f"+{edge.improved} -{edge.worsened} of {edge.count}"
            label = {"start": f"{edge.count} ({edge.absent})"}.get(
                edge.source, f"{edge.count}" if edge.target == "solved" else label
            )
            if edge.source == edge.target:
                at = start + np.array([0.55, -0.18] if edge.source == "O" else [0, 0.3 * start[1]])
                label = f"again: {label}"
            else:
                bend = 0.18 if {edge.source, edge.target} <= set(TYPES) else 0
                arrow = {
                    "arrowstyle": "-|>",
                    "connectionstyle": f"arc3,rad={bend}",
                    "shrinkA": 20,
                    "shrinkB": 20,
                    "color": "grey",
                }
                panel.annotate("", end, start, arrowprops=arrow)
                at = (
                    0.58 * start + 0.42 * end if edge.target != "solved" else 0.35 * start + 0.65 * end
                ) + bend / 2 * np.array([1, -1]) * (end - start)[::-1]
            panel.text(*at, label, ha="center", va="center", size=8, bbox={"fc": "white", "ec": "none", "pad": 1})
        for name, at in NODES.items():
            panel.text(
                *at, name, ha="center", va="center", size=11, bbox={"boxstyle": "round,pad=0.6", "fc": "#dde8f6"}
            )
        panel.set(xlim=(-1.7, 3.7), ylim=(-1.5, 1.5), aspect="equal")
        panel.axis("off")
    return png.getvalue()


def searches(analysis: Analysis) -> bytes:
    """The longest search of each kind of user, then the next longest."""
    sizes = analysis.lists.groupby(["user", "task_id"], sort=False).size().rename("lists").reset_index()
    sizes = sizes.merge(analysis.tasks[["task_id", "solved"]]).sort_values(
        ["solved", "lists"], ascending=False, kind="stable"
    )
    chosen = (
        sizes.assign(turn=sizes.groupby("user").cumcount()).sort_values("turn", kind="stable").task_id[:SEARCHES_DRAWN]
    )
    png = io.BytesIO()
    columns = min(len(chosen), 3)
    absent = 2 * LOGGED_RANKS
    with plots.figure(png, rows := -(-len(chosen) // 3), columns, (3.5 * columns, 2.8 * rows), sharey=True) as axes:
        for panel, task_id in zip(axes, chosen, strict=False):
            lists, actions = (table[table.task_id == task_id] for table in (analysis.lists, analysis.actions))
            ranks = lists.video_rank.astype(float).tolist()
            end_s = max(*lists.time_s, *actions.time_s, 0)
            panel.step([*lists.time_s, end_s], [*ranks, ranks[-1]], where="post", marker="_", label="video")
            panel.plot(lists.time_s, lists.scene_rank.astype(float), "o", ms=4, label="scene")
            for row in lists.itertuples():
                panel.text(row.time_s, absent, row.type, ha="center", va="center")
            panel.plot(
                browsing := actions.time_s[actions.action != "submit"], np.full(len(browsing), 0.6), "|", color="grey"
            )
            for row in actions[actions.action == "submit"].itertuples():
                panel.axvline(row.time_s, color="green" if row.correct else "red", linewidth=1)
            plots.log_ranks(panel, "y")
            title = f"a person, task {task_id[:6]}" if lists.user.iloc[0] == PEOPLE else task_id[:24]
            panel.set(title=title, xlabel="seconds", ylim=(0.5, 2 * absent), xlim=(0, None))
        for unused in axes[len(chosen) :]:
            unused.axis("off")
        axes[0].set(ylabel="rank")
        axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return png.getvalue()
