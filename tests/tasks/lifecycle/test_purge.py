import os
from pathlib import Path

import pandas as pd
import pytest
from support.media import write_video
from support.stand_ins import TOPICS

import reelmill


def test_a_removed_videos_captions_are_gone_and_the_model_that_learned_them_is_named(catalog, folder, tmp_path, tiny):
    archive = tmp_path / "archive"
    captions = tmp_path / "captions.csv"
    recipe = tmp_path / "scored.yaml"
    for number, name in enumerate(["witness", *TOPICS]):
        write_video(archive / f"{name}.mp4", [number, 30 + number])
    lines = [f"{name},a {name} {act}\n" for name in TOPICS for act in range(9)]
    captions.write_text("video,caption\nwitness,a zanzibar informant\nwitness,a zanzibar man\n" + "".join(lines))
    recipe.write_text(tiny.read_text() + "benchmarks: [{name: own, captions: captions.csv}]")
    catalog.run(archive, recipe=recipe, sentences=captions)
    (tmp_path / "validation.txt").write_text("dog\ncat\n")
    card = catalog.train("w2vvpp", text="bow", min_count=1, epochs=1, dim=8, validation=tmp_path / "validation.txt")
    catalog.use("w2vvpp", force=True)
    assert [prompt["word"] for prompt in catalog.prompts("zanz")] == ["zanzibar"]
    cached = set(Path(os.environ["REELMILL_CACHE"]).glob("sentences/*/*/*.npz"))

    assert catalog.remove("witness")["models"] == [f"w2vvpp ({card['revision']})"]
    assert any(not file.exists() for file in cached)
    catalog.run(archive, sentences=captions)
    assert catalog.prompts("zanz") == []
    for file in (file for file in folder.rglob("*.*") if file.parent.name not in ("removed", "w2vvpp")):
        text = pd.read_parquet(file).to_csv().encode() if file.suffix == ".parquet" else file.read_bytes()
        assert b"zanzibar" not in text, file
        assert b"witness" not in text, file
    with pytest.raises(reelmill.InputError, match="removed already"):
        catalog.remove("witness")
