import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from support.media import write_video
from support.stand_ins import write_bigfile
from support.tables import read

import reelmill
from reelmill.data_catalog.names import VideoNames
from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.writer import open_writer
from reelmill.tasks.steps.finished import due_videos
from reelmill.tasks.steps.registry import steps_of


def test_a_video_is_found_by_what_people_call_it(catalog, folder, tmp_path, tiny):
    files = ["x/clip.mp4", "y/clip.mp4", "007.mp4", "Café.MP4", "take.1.mp4"]
    for number, name in enumerate(files):
        write_video(tmp_path / "in" / name, [number])
    catalog.run(tmp_path / "in", recipe=tiny)
    ids = read(folder, "videos").set_index("path").video_id
    names = VideoNames(open_store(folder))
    x, y, bond, cafe, take = (ids[str(tmp_path / "in" / name)] for name in files)
    typed = {
        x: x,
        str(tmp_path / "in/x/clip.mp4"): x,
        "y/clip.mp4": y,
        "y\\clip": y,
        "007": bond,
        "7": bond,
        "take.1": take,
    }
    for name, video_id in (typed | {"cafe\u0301.mp4": cafe, "z/clip.mp4": None, "lip.mp4": None}).items():
        assert names.find(name) == video_id, name
    with pytest.raises(reelmill.InputError, match="2 videos have this name"):
        names.find("clip.mp4")
    with pytest.raises(reelmill.InputError, match=r"did you mean take\.1\.mp4"):
        names.require("tkae.1.mp4")


def test_a_catalog_stored_in_format_1_opens_whole(tmp_path, folder, prefect_server):
    """Never write this fixture again: it stands for what users have on disk."""
    shutil.copytree(Path(__file__).with_name("format-1"), folder)
    catalog = reelmill.Catalog(folder)
    assert catalog.verify() == {"ok": True, "videos": 2, "uncommitted_rows": 0, "problems": []}
    assert catalog.status()["rejects"] == {"empty": 1}
    assert catalog.search("a blue screen", by="video")[0]["path"] == "/srv/videos/blue.mp4"
    assert catalog.thumbnail("red")["sentence"] == "a red screen"
    assert reelmill.compare_runs(folder, folder)["comparisons"][0]["a"] == 1
    catalog.run(write_video(tmp_path / "new.mp4", [1]))
    assert (catalog.verify()["ok"], catalog.status()["videos"], catalog.status()["format_version"]) == (True, 3, 4)
    assert [run["outcome"] for run in catalog.status()["runs"]] == ["ok", "ok"]
    assert catalog.thumbnail("red")["sentence"] == "a red screen"
    assert read(folder, "videos").fps.isna().tolist() == [True, True, False]


def test_a_catalog_stored_in_format_2_keeps_its_vectors_and_previews(folder, tmp_path, prefect_server):
    """Nor write this fixture again."""
    shutil.copytree(Path(__file__).with_name("format-2"), folder)
    catalog = reelmill.Catalog(folder)
    (features,) = folder.glob("features/*/*.parquet")
    vectors = features.read_bytes()
    files = set(folder.glob("previews/*/*"))
    assert catalog.search("a test pattern duration:1..9", by="video")[0]["path"] == "/srv/videos/pattern.mp4"
    (recipe := tmp_path / "posters.yaml").write_text("previews: {format: jpg}")
    assert catalog.run(recipe=recipe)["processed"] == 0
    assert (catalog.verify()["ok"], catalog.status()["videos"], catalog.status()["format_version"]) == (True, 2, 4)
    assert (features.read_bytes(), set(folder.glob("previews/*/*"))) == (vectors, files)
    assert sorted(read(folder, "thumbnails").sentence) == ["", "a red screen"]


def test_a_catalog_stored_in_format_3_keeps_every_file_of_its_tables(folder, tmp_path, prefect_server):
    """Nor this one."""
    shutil.copytree(Path(__file__).with_name("format-3"), folder)
    catalog = reelmill.Catalog(folder)
    tables = {file: file.read_bytes() for file in folder.rglob("*.parquet")}
    (recipe := tmp_path / "shots.yaml").write_text("shots: true")
    for _ in ("before the upgrade", "after it"):
        assert {hit["path"] for hit in catalog.search("a screen rights:cleared")} == {"/srv/videos/pattern.mp4"}
        assert catalog.search('said:"good evening"')[0]["path"] == "/srv/videos/red.mp4"
        assert catalog.run(recipe=recipe)["processed"] == 0
    assert (catalog.verify()["ok"], catalog.status()["format_version"]) == (True, 4)
    assert {file: file.read_bytes() for file in tables} == tables


def test_a_format_1_catalog_with_looks_logs_and_an_older_index_opens_whole(folder):
    """Never write this fixture again either."""
    shutil.copytree(Path(__file__).with_name("format-1-logs"), folder)
    catalog = reelmill.Catalog(folder)
    assert catalog.verify() == {"ok": True, "videos": 2, "uncommitted_rows": 0, "problems": []}
    assert catalog.search("colour:blue@bottom")[0]["path"] == "/srv/videos/blue.mp4"
    assert len(catalog.search("object:person")) == 0
    assert read(folder / "logs", "tasks").kind.tolist() == ["visual"]
    store = open_store(folder)
    recipe = store.manifest().active
    for precision in ("auto", "fp32"):
        objects = recipe.objects.model_copy(update={"precision": precision})
        steps = {step.name: step for step in steps_of(store, recipe.model_copy(update={"objects": objects}))}
        assert len(due_videos(store, [steps["sprites"], steps["objects"]], None)) == 0


@pytest.mark.parametrize("fixture", ["format-1", "format-1-logs"])
def test_an_upgrade_gives_every_file_all_of_its_tables_columns(folder, fixture):
    shutil.copytree(Path(__file__).with_name(fixture), folder)
    with open_writer(open_store(folder)):
        pass
    assert "matched" in pq.read_schema(folder / "thumbnails" / "000000.parquet").names
    for table, schema in SCHEMAS.items():
        for file in (folder / table).glob("*.parquet"):
            assert pq.read_schema(file).names == schema.names


def test_a_model_stored_in_format_1_still_serves(catalog, folder, tmp_path):
    """Its files are spelled out as the first release wrote them. It maps `dog` to the first feature."""
    catalog.import_features(write_bigfile(tmp_path / "made", ["first", "second"], np.eye(2)))
    (features,) = json.loads((folder / "reelmill.json").read_text())["encoders"].values()
    arrays = {"video": np.eye(2), "bow": np.eye(2)[::-1], "text": np.zeros((0, 2))}
    arrays = {name: np.array(array, np.float32) for name, array in arrays.items()}
    arrays |= dict.fromkeys(("video_bias", "text_bias"), np.zeros(2, np.float32))
    weights = safetensors.numpy.save(
        arrays | {"bow_words": np.frombuffer(b"cat\ndog", np.uint8), "adapts": np.array([False])}
    )
    revision = hashlib.sha256(weights + repr([features["revision"]]).encode()).hexdigest()[:16]
    card = {"name": "old", "kind": "w2vvpp", "revision": revision, "trained_at": "2027-01-02T12:00:00Z"}
    card |= {"features": [features], "settings": {"text": "bow", "pca": None}, "stopped_by": "epochs"}
    card |= {"data": {}, "validation": {}, "test": {}, "history": []}
    (models := folder / "models" / "old").mkdir(parents=True)
    (models / f"{revision}.safetensors").write_bytes(weights)
    (models / f"{revision}.json").write_text(json.dumps(card))
    catalog.use("old")
    assert [(hit["video_id"], round(hit["score"], 2)) for hit in catalog.search("a dog")] == [
        ("first", 1),
        ("second", 0),
    ]


def test_a_newer_format_is_refused_by_name(filled, folder, archive):
    manifest = folder / "reelmill.json"
    manifest.write_text(json.dumps({"format_version": 99, "shape": "unknown"}))
    for use in (
        filled.status,
        filled.verify,
        lambda: filled.search("a"),
        lambda: filled.run(archive, recipe="default"),
    ):
        with pytest.raises(reelmill.InputError, match="format version 99"):
            use()


def test_an_unknown_key_in_the_manifest_is_not_called_damage(folder):
    shutil.copytree(Path(__file__).with_name("format-1-logs"), folder)
    stored = json.loads((folder / "reelmill.json").read_text())
    stored["active"]["limits"]["patience"] = 1
    (folder / "reelmill.json").write_text(json.dumps(stored))
    with pytest.raises(reelmill.InputError, match=r"`active\.limits\.patience`.* upgrade reelmill"):
        reelmill.Catalog(folder).status()


def test_a_folder_with_other_things_in_it_is_not_made_a_catalog(archive):
    with pytest.raises(reelmill.InputError, match="not a catalog, and not empty"):
        reelmill.Catalog(archive).run(archive)


def test_verify_names_what_is_damaged(filled, folder):
    assert filled.verify()["ok"]
    clips = folder / "clips" / "000000.parquet"
    pq.write_table(pq.read_table(clips).slice(1), clips)
    (folder / "keyframes" / "000000.parquet").write_text("rubbish")
    shutil.rmtree(folder / "features")
    shutil.copy(folder / "videos" / "000000.parquet", folder / "videos" / "000001.parquet")
    problems = "\n".join(filled.verify()["problems"])
    for expected in (
        r"clips/000000.parquet: .* has \d rows for its \d clips",
        "keyframes/000000.parquet: the file is damaged",
        "features/tiny",
        "has 2 rows",
    ):
        assert re.search(expected, problems)


@pytest.mark.parametrize("table", ["videos", "clips", "features/*"])
def test_a_lost_file_is_damage_and_its_neighbours_are_kept(filled, folder, archive, table):
    next(folder.glob(f"{table}/000000.parquet")).unlink()
    assert not filled.verify()["ok"]
    for use in (lambda: filled.run(archive), lambda: filled.search("a dog")):
        with pytest.raises(reelmill.InputError, match=r"000000\.parquet: the file has gone"):
            use()
    assert len(read(folder, "keyframes")) == 9
    for name in ("videos", "thumbnails"):
        (folder / name / "000000.parquet").unlink(missing_ok=True)
    assert (filled.run(archive)["processed"], filled.verify()["ok"]) == (3, True)


def test_a_removed_video_that_comes_back_with_a_backup_is_reported_and_removed_again(filled, folder, archive, tmp_path):
    backup = shutil.copytree(folder, tmp_path / "backup", ignore=shutil.ignore_patterns("removed", "_*"))
    video_id = filled.remove("a.mp4")["video_id"]
    shutil.copytree(backup, folder, dirs_exist_ok=True)
    (problem,) = filled.verify()["problems"]
    assert "a.mp4 was removed" in problem
    filled.run(archive)
    assert filled.verify()["ok"]
    assert video_id not in {*read(folder, "keyframes").video_id, *(hit["video_id"] for hit in filled.search("a dog"))}


def test_rows_without_a_video_are_removed_by_the_next_run(filled, folder, archive):
    for table in ("clips", "keyframes"):
        rows = pq.read_table(folder / table / "000000.parquet")
        pq.write_table(rows.set_column(0, "video_id", [["ghost"] * 9]), folder / table / "000007.parquet")
    filled.run(archive)
    assert len(read(folder, "clips")) == len(read(folder, "keyframes")) == 9


@pytest.mark.parametrize("name", ["videos/000000.parquet", "tags/000000.parquet", "_index/a", "reelmill.json", ""])
def test_only_side_files_can_be_changed_without_the_lock(tmp_path, name):
    files = open_store(tmp_path).side_files
    files.write_whole("logs/a", b"free")
    for change in (files.write, files.delete, files.delete_tree, lambda to: files.move("logs/a", to)):
        with pytest.raises(ValueError, match="no side file"):
            change(name)
    assert [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()] == [b"free"]
