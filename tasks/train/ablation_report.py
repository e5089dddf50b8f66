"""An ablation's results as the papers show them: tables in Markdown, and recall by rank."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reelmill.data_catalog.filters import only
from reelmill.data_catalog.runs import new_run_id
from reelmill.data_catalog.sentences import clips_of
from reelmill.data_catalog.side_files import ABLATIONS
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.training_settings import Kind
from reelmill.tasks.evaluate import baselines, overlap, stitched
from reelmill.tasks.report import plots
from reelmill.tasks.thumbnails.picks import segment_clips
from reelmill.tasks.train.ablation import Cell
from reelmill.tasks.train.examples import Example, videos_of

FIGURE_TEXTS = ("bow-w2v-bert", "bow-w2v-gru", "bow")
DVTG_TABLES = {
    "Table 1: against the baselines": ("fcsn", "in-fcsn", "in-fcsn-concat", "guided", "guided-fine", "joint"),
    "Table 2: fixed, learned and predicted modulation": (
        *("in-fcsn-fixed", "in-fcsn", "in-fcsn-concat-fixed", "in-fcsn-concat", "guided"),
    ),
    "Table 3: the auxiliary network, and no supervision": ("guided", "guided-no-aux", "guided-unsupervised"),
}


def write_report(store: Store, kind: Kind, cells: Sequence[Cell], results: list[dict[str, Any]]) -> dict[str, Any]:
    flat = pd.DataFrame([{k: r[k] for k in ("features", "variant", "seed", "epochs")} | r["scores"] for r in results])
    grouped = flat.groupby(["features", "variant"], sort=False)
    table = grouped.mean().drop(columns="seed").assign(seeds=grouped.size()).reset_index()
    files = {"cells.parquet": flat.to_parquet(index=False)}
    if kind == "w2vvpp":
        sections = _retrieval_tables(table)
        files["recall-by-rank.png"] = _figure(table, results)
    else:
        table = pd.concat([table, _content_free(store, cells[0].job.splits.train, cells[0].job.splits.test)])
        blind = tuple(table.variant[table.seeds.isna()])
        sections = {
            title: rows[["variant", "features", "F1", "IoU", "epochs", "seeds"]]
            for number, (title, variants) in enumerate(DVTG_TABLES.items())
            if len(rows := table[table.variant.isin(variants + (blind if number == 0 else ()))])
        }
    text = "\n\n".join(f"## {title}\n\n{_markdown(rows)}" for title, rows in sections.items()) + "\n"
    folder = f"{ABLATIONS}/{new_run_id()}"
    for name, data in {**files, "tables.md": text.encode()}.items():
        store.side_files.write_whole(f"{folder}/{name}", data)
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return {"folder": f"{store.url}/{folder}", "tables": text, "variants": rows}


def _retrieval_tables(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    def sorted_by_mean(measures: list[str], more: list[str]) -> pd.DataFrame:
        rows = table.assign(mean=table[measures].mean(axis=1)).sort_values("mean")
        return rows[["features", "variant", *measures, "mean", *(name for name in more if name in table)]]

    sections = {}
    if avs := [column for column in table if column.startswith("infAP")]:
        sections["Ad-hoc search"] = sorted_by_mean(avs, [])
    sections["Known-item search"] = sorted_by_mean(["R@1", "R@20", "R@40"], ["R@10", "PCA-128 R@10", "epochs", "seeds"])
    return sections


def _figure(table: pd.DataFrame, results: list[dict[str, Any]]) -> bytes:
    """As figure 1, on the best features: from the heaviest text encoder down to the lightweight variant."""
    features = table.features[table["MRR"].idxmax()]
    tried = list(table.variant[table.features == features])
    shown = [text for text in FIGURE_TEXTS if text in tried] or tried[:6]
    curves = {}
    for text, reduction in [*((text, "") for text in shown), (shown[-1], "PCA-128")]:
        seeds = [r["curves"].get(reduction) for r in results if (r["features"], r["variant"]) == (features, text)]
        if all(seeds):
            curves[f"{text}, {reduction}" if reduction else text] = list(
                pd.DataFrame(map(dict, seeds)).mean().sort_index().items()
            )
    return plots.recall_by_rank({features: curves})


def _content_free(store: Store, train: Sequence[Example], test: Sequence[Example]) -> pd.DataFrame:
    def length(example: Example) -> int:
        return segment_clips(example.caption.start_s or 0, example.caption.end_s or 0)

    choices: list[Sequence[Any]]
    if test[0].choices:
        lengths = list(map(length, test))
        choices = [example.choices for example in test]
        prior = {"position-prior": baselines.position_prior(lengths, ((length(e), e.choices) for e in train))}
    else:
        videos = only(store.read("videos"), "video_id", videos_of(test))
        place = {v: n for n, v in enumerate(videos["video_id"].to_pylist())}
        clips = videos["clips"].to_numpy()
        random = np.random.default_rng(0)
        count = min(stitched.VIDEOS, len(clips))
        made = [stitched.stitch(place[e.caption.video], clips, random, clips_of(e.caption), count) for e in [*test] * 5]
        lengths = [m.length for m in made]
        choices = [[m.truth] for m in made]
        prior = {}
    return pd.DataFrame(
        {"variant": name, **{measure: v.mean() for measure, v in overlap.per_query(tries, choices).items()}}
        for name, tries in (baselines.content_free(lengths, 0) | prior).items()
    )


def _markdown(table: pd.DataFrame) -> str:
    def cell(column: str, value: Any) -> str:
        formats: Mapping[str, str] = {"epochs": ".1f", "seeds": ".0f"}
        return value if isinstance(value, str) else "" if pd.isna(value) else format(value, formats.get(column, ".3f"))

    rows = [[cell(*item) for item in row.items()] for row in table.to_dict("records")]
    widths = [max(3, *map(len, column)) for column in zip(table.columns, *rows, strict=True)]
    lines = [list(table.columns), ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
