"""Simulated users on stitched MSR-VTT: python benchmarks/simulation.py WORK [tune held_out strategies speed]"""

import io

import numpy as np
import pandas as pd
import splits
import synthetic
import yaml
from measure import reelmill, run_stages
from PIL import Image

from reelmill.tasks.decode.clips import palette

VIDEOS_JOINED = 10
CAPTIONS_EACH = 5
TRIED = {
    "feedback": [{"sigma": sigma} for sigma in (0.25, 0.125, 0.5, 1)],
    "temporal": [{"context": context} for context in (5, 2, 10, 20)],
    "scroll": [{"per_video": video, "per_shot": shot} for video, shot in ((3, 1), (0, 0), (3, 0), (1, 1))],
}


def stitched(work):
    """Ten videos of one split make a long one, and each is a scene of it. Only the last 400 are ever sought."""
    folder = work / "stitched"
    if (folder / "captions.csv").exists():
        return folder
    source = splits.msrvtt_catalog(work)
    random = np.random.default_rng(0)
    clips = pd.read_parquet(source / "keyframes").merge(pd.read_parquet(next(source.glob("features/siglip*"))))
    clips = clips.merge(pd.read_parquet(source / "videos", columns=["video_id", "path"])).sort_values("clip")
    by_name = dict(list(clips.groupby(clips.path.str.extract(r"(\w+)\.mp4")[0])))
    videos = []
    captions = []
    for split in splits.MSRVTT_VIDEOS:
        table = splits.msrvtt_table(split, CAPTIONS_EACH)
        for names in random.permutation(list(table.video_id.unique())).reshape(-1, VIDEOS_JOINED):
            ends = 2 * np.cumsum([len(by_name[name]) for name in names])
            for name, end in zip(names, ends, strict=True):
                scene = {
                    "video": f"video{len(videos)}",
                    "start": end - 2 * len(by_name[name]),
                    "end": end,
                    "split": split,
                }
                captions += [{**scene, "caption": text} for text in table.caption[table.video_id == name]]
            rows = pd.concat(by_name[name] for name in names)
            palettes = [palette(Image.open(io.BytesIO(jpeg))) for jpeg in rows.jpeg]
            videos.append((np.stack(rows.vector).astype(np.float32), list(rows.jpeg), palettes))
    synthetic.add_videos(folder / "catalog", folder / "archive", videos)
    for split, rows in (table := pd.DataFrame(captions)).groupby("split"):
        rows.to_csv(folder / f"{split}.csv", index=False)
    table.to_csv(folder / "captions.csv", index=False)
    return folder


def simulate(work, split, tasks, strategies):
    folder = stitched(work)
    names = []
    for strategy in strategies:
        if isinstance(strategy, dict):
            (path := folder / f"{strategy['name']}.yaml").write_text(yaml.safe_dump(strategy))
        names += ["--strategy", path if isinstance(strategy, dict) else strategy]
    files = [
        "--catalog",
        folder / "catalog",
        "--captions",
        folder / "captions.csv",
        "--targets",
        folder / f"{split}.csv",
    ]
    run = reelmill("simulate", *files, "--tasks", tasks, *names)
    solved = pd.read_parquet(f"{run.json['logs']}/analysis/solved.parquet")
    shown = solved.query("unit == 'steps' and budget in (1, 3, 10) or unit == 'seconds' and budget in (30, 60)")
    print(shown.pivot_table("solved", "user", ["unit", "budget"], sort=False).round(3).to_string())
    print(
        pd.DataFrame(run.json["solved"]).round(3).to_string(),
        f"\n{run.seconds:.0f} s, {run.json['report']}",
        flush=True,
    )
    return run.json


def varied(move, changes):
    name = "-".join([move, *(f"{key}-{value}" for key, value in changes.items())])
    return {"name": name, "first": "temporal" if move == "temporal" else "text", "then": move, "depth": 5, **changes}


def tune(work):
    simulate(work, "validation", 300, [varied(move, changes) for move, tried in TRIED.items() for changes in tried])


def held_out(work):
    """Only a longer context won on the validation tasks."""
    simulate(work, "test", 600, [varied("temporal", {"context": context}) for context in (5, 10)])


def strategies(work):
    recall = pd.DataFrame(simulate(work, "test", 300, [])["recall"])
    print(recall.pivot_table("recall", "ranking", ["wanted", "rank"], sort=False).round(3).to_string())


def speed(work):
    """A user who overlooks everything takes all ten steps. `strategies` has encoded the sentences."""
    blind = {"name": "blind", "then": ["feedback", "temporal", "feedback", "map", "text"], "overlook": 1}
    simulate(work, "test", 1000, [blind])


if __name__ == "__main__":
    run_stages(__doc__, tune, held_out, strategies, speed)
