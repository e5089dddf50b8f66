"""Which clips a step's rows stand for in a search."""

import numpy as np
import pyarrow as pa
import pytest
from support.made_catalog import add_videos

import reelmill
from reelmill.data_catalog.store import StepRecord
from reelmill.data_catalog.writer import open_writer


@pytest.mark.parametrize(
    ("place", "clips"),
    [
        ({"clip": 2}, [2]),
        ({"clip": 2, "score": -0.5}, [2]),
        ({"clip": 2, "score": "high"}, [2]),
        ({"start_s": 1.5, "end_s": 4.0}, [0, 1]),
        ({"start_s": 6.0}, [3]),
        ({"start_s": 7.0, "end_s": 99.0}, [3, 4]),
        ({}, [0, 1, 2, 3, 4]),
    ],
)
def test_a_row_stands_for_its_clip_its_span_or_its_video(folder, tiny, place, clips):
    vectors = np.random.default_rng(0).normal(size=(5, 32))
    store = add_videos(folder, tiny, {"before": vectors, "signed": vectors, "after": vectors})
    rows = [{"video_id": "signed", "line": line, **place} for line in ("Route 5187, north", None)]
    with open_writer(store) as writer, writer.transaction():
        writer.put_rows("signs", [pa.Table.from_pylist(rows)])
        record = StepRecord(package="signs", text_column="line", columns=[])
        writer.put_manifest(store.manifest().but(steps={"signs": record}))
    hits = reelmill.Catalog(folder).search('signs:"route 5187"')
    assert sorted((hit["video_id"], hit["clip"]) for hit in hits) == [("signed", clip) for clip in clips]
