"""Previews of real files that were joined from several videos: python benchmarks/joined.py WORK [test validation]

Each file has 4 to 10 s of eight MSR-VTT videos, so that cuts fall inside clips. It is asked for each one's sentence.
"""

import itertools
from fractions import Fraction

import av
import numpy as np
import pandas as pd
import splits
from measure import reelmill, run_stages

from reelmill import Catalog
from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.tasks.evaluate.statistics import interval

VIDEOS = 8
RATE = 5
SIZE = (320, 240)


def test(work):
    _score(work, "test")


def validation(work):
    _score(work, "validation")


def _score(work, split):
    parts = _joined(work, split)
    if not (folder := work / f"joined-{split}-catalog").exists():
        reelmill("run", work / f"joined-{split}", "--catalog", folder)
    catalog = Catalog(folder)
    scores = []
    for part in parts.itertuples():
        made = catalog.thumbnail(part.file, part.sentence, out=work / "preview.mp4")
        middles = (np.arange(part.end_s // CLIP_SECONDS + 1) + 0.5) * CLIP_SECONDS
        truth = set(np.flatnonzero((middles >= part.start_s) & (middles < part.end_s)).tolist())
        f1 = 2 * len(truth.intersection(made["clips"])) / (len(truth) + len(made["clips"]))
        scores.append([f1, *_seconds(made["spans_s"], part), *_seconds(made["pieces_s"], part), made["matched"]])
    f1, right_clip_s, clip_s, right_s, shown_s, matched = np.array(scores, float).T
    print(f"{split}: {len(f1)} sentences, {matched.mean():.1%} matched; the clips' F1 is {f1.mean():.3f}")
    print(f"right seconds: {right_s.sum() / shown_s.sum():.3f} of all that were rendered, {shown_s.mean():.1f} s each")
    print(f"  {(right_s / shown_s).mean():.3f} of a preview {np.round(interval(right_s / shown_s, parts.sentence), 3)}")
    print(f"  {right_s @ matched / (shown_s @ matched):.3f} of those of the sentences that were said to match")
    print(f"  {right_clip_s.sum() / clip_s.sum():.3f} of the whole clips")


def _seconds(spans, part):
    """Those that are from the part, and all."""
    starts, ends = np.transpose(spans)
    return (np.minimum(ends, part.end_s) - np.maximum(starts, part.start_s)).clip(0).sum(), (ends - starts).sum()


def _joined(work, split):
    if not (table := work / f"joined-{split}.csv").exists():
        queries = pd.read_csv(splits.MSRVTT / "MSRVTT_JSFUSION_test.csv")
        queries = queries[queries.video_id.isin(splits.msrvtt_table(split, 1).video_id)].sample(frac=1, random_state=0)
        random = np.random.default_rng(0)
        (folder := work / f"joined-{split}").mkdir(exist_ok=True)
        groups = list(itertools.batched(queries.itertuples(), VIDEOS))[: len(queries) // VIDEOS]
        parts = [part for n, group in enumerate(groups) for part in _join(folder / f"{n:02d}.mp4", group, random)]
        pd.DataFrame(parts).to_csv(table, index=False)
    return pd.read_csv(table)


def _join(path, queries, random):
    written = 0
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", Fraction(RATE), {"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = SIZE
        for query in queries:
            with av.open(splits.MSRVTT / "videos" / f"{query.video_id}.mp4") as source:
                seconds = [
                    frame.to_ndarray(width=SIZE[0], height=SIZE[1], format="rgb24") for frame in source.decode(video=0)
                ]
            frames = min(int(random.integers(4 * RATE, 10 * RATE + 1)), RATE * len(seconds))
            first = random.integers(RATE * len(seconds) - frames + 1)
            for number in range(first, first + frames):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(seconds[number // RATE], "rgb24")))
            yield {
                "file": path.name,
                "sentence": query.sentence,
                "start_s": written / RATE,
                "end_s": (written + frames) / RATE,
            }
            written += frames
        container.mux(stream.encode(None))


if __name__ == "__main__":
    run_stages(__doc__, test, validation)
