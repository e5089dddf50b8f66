import json

import numpy as np
import pytest
from support.stand_ins import write_activitynet, write_bigfile
from support.tables import every_table, read

import reelmill
from reelmill.tasks.ingest import batches

IDS = [f"shot1_{n}" for n in range(7)]
VECTORS = np.arange(21.0).reshape(7, 3)


def test_a_bigfile_becomes_one_clip_videos_and_a_second_one_joins_them(folder, tmp_path, archive, monkeypatch):
    monkeypatch.setattr(batches, "SHARD_CLIPS", 3)
    catalog = reelmill.Catalog(folder)
    first = write_bigfile(tmp_path / "ResNeXt 101", IDS, VECTORS)
    assert catalog.import_features(first)["videos"] == 7
    assert catalog.import_features(first / "feature.bin")["skipped"] == 7
    catalog.import_features(write_bigfile(tmp_path / "resnet", [*IDS[::-1], "new"], np.ones((8, 2))))
    stored = every_table(folder)["features/resnext-101"]
    assert (list(stored.video_id), np.stack(stored.vector).tolist()) == (IDS, VECTORS.tolist())
    assert catalog.status()["features"] == ["resnet", "resnext-101"]
    assert (catalog.status()["videos"], catalog.verify()["ok"]) == (8, True)
    with pytest.raises(reelmill.InputError, match="reelmill train w2vvpp"):
        catalog.search("a dog")
    with pytest.raises(reelmill.InputError, match="a catalog of their own"):
        catalog.run(archive)


def test_activitynet_steps_fall_into_the_clips_that_its_durations_say(folder, tmp_path):
    seconds = (np.arange(30) * 8 + 8) / 25  # each window's middle, at 25 frames a second
    write_activitynet(tmp_path / "c3d.hdf5", {"v_a": np.c_[seconds, seconds], "v_b": np.ones((14, 2))})
    (tmp_path / "activity_net.json").write_text(json.dumps({"database": {"a": {"duration": 9.92}}}))
    assert reelmill.Catalog(folder).import_features(tmp_path)["without_duration"] == 1
    assert dict(read(folder, "videos")[["video_id", "clips"]].values) == {"v_a": 5, "v_b": 2}
    means = np.stack(read(folder, "features/c3d").query("video_id == 'v_a'").vector)[:, 0]
    assert means == pytest.approx([seconds[seconds // 2 == clip].mean() for clip in range(5)], abs=0.2)


@pytest.mark.parametrize(
    ("ids", "vectors", "message"),
    [
        (["a", "a"], [[1, 2, 3]] * 2, "stands twice"),
        (["a", "b"], [[1, 2, 3], [np.nan, 2, 3]], "not a number"),
        (["a", "b", "c"], [[1, 2, 3]] * 2, "has 3 ids"),
        (["a"], [[1, 2]], "2 and 3 dimensions"),
        (["a", IDS[0]], [[1, 2, 3]] * 2, "other features"),
    ],
)
def test_faulty_features_are_refused_before_anything_is_written(folder, tmp_path, ids, vectors, message):
    (catalog := reelmill.Catalog(folder)).import_features(write_bigfile(tmp_path / "f", IDS, VECTORS))
    with pytest.raises(reelmill.InputError, match=message):
        catalog.import_features(write_bigfile(tmp_path / "f", ids, vectors))
    assert catalog.status()["videos"] == 7
