"""What the terminal says after an empty search."""

import numpy as np
from support.made_catalog import add_videos
from typer.testing import CliRunner

from reelmill.cli import app
from reelmill.data_catalog import schemas
from reelmill.data_catalog.writer import open_writer


def test_the_hint_about_labels_comes_only_for_a_label_that_no_clip_has(folder, tiny):
    store = add_videos(folder, tiny, {"a": np.ones((2, 8))})
    dog = {"video_id": "a", "clip": 0, "label": "dog", "score": 1, "left": 0, "top": 0, "right": 1, "bottom": 1}
    with open_writer(store) as writer, writer.transaction():
        writer.put_rows("objects", [schemas.rows("objects", [dog])], store.read("videos")["shard"][0].as_py())
    for query, is_hinted in (("like:a#0", False), ("object:dog", False), ("Object:unicorn", True)):
        shown = CliRunner().invoke(app, ["search", query, "--path", "nowhere", "--catalog", str(folder)]).stdout
        assert ("Nothing was found" in shown, "detector's label" in shown) == (True, is_hinted)
