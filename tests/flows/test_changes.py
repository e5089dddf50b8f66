"""Only what changed is computed."""

import datetime
import hashlib
import os
import shutil

import duckdb
import pytest
from support.media import aged, write_video
from support.tables import counts, every_table, names, read

import reelmill
from reelmill.tasks.ingest import batches, extract
from reelmill.tasks.ingest.discover import Selection, discover


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that reach a decoder from now on."""
    seen = []
    real = extract.decode
    monkeypatch.setattr(
        extract,
        "decode",
        lambda request, **limits: seen.append(os.path.basename(request.path)) or real(request, **limits),
    )
    return seen


def found(catalog):
    return names(hit["path"] for hit in catalog.search("a dog", by="video", top=100))


def test_a_first_run_fills_every_table(catalog, folder, archive, tiny):
    summary = catalog.run(archive, recipe=tiny)
    assert (counts(summary), summary["clips"]) == ((3, 0, 0), 9)
    video = read(folder, "videos").set_index("path").loc[str(archive / "b.mp4")]
    assert video.video_id == hashlib.sha256((archive / "b.mp4").read_bytes()).hexdigest()[:32]
    assert (video.duration_s, video.clips, video.width, video.height) == (6, 3, 96, 54)
    clips = read(folder, "clips").query("video_id == @video.video_id")
    assert (list(clips.start_s), list(clips.end_s)) == ([0, 2, 4], [2, 4, 6])
    for table, rows in {
        "features/*": 9,
        "keyframes": 9,
        "thumbnails": 3,
        "files": 3,
        "rejects": 0,
        "metrics": 0,
    }.items():
        assert duckdb.sql(f"select count(*) from '{folder}/{table}/*.parquet'").fetchall() == [(rows,)]


def test_a_second_run_reads_no_file_and_writes_no_table(filled, folder, archive, monkeypatch):
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*.parquet")}
    monkeypatch.setattr("reelmill.flows.runtime.dispatch.connect", None)
    assert counts(filled.run(archive)) == (0, 3, 0)
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*.parquet")} == before


def test_touched_moved_and_copied_files_are_not_decoded_again(filled, folder, archive, decoded):
    aged(archive / "a.mp4", 10)
    (archive / "b.mp4").rename(archive / "talks" / "renamed.mp4")
    shutil.copy(archive / "talks" / "c.mkv", archive / "copy.mkv")
    summary = filled.run(archive)
    assert (counts(summary), summary["missing"], decoded) == ((0, 4, 0), 0, [])
    assert found(filled) == ["a.mp4", "c.mkv", "renamed.mp4"]
    assert names(read(folder, "files").query("not missing").path) == ["a.mp4", "c.mkv", "copy.mkv", "renamed.mp4"]


def test_copies_that_arrive_together_are_decoded_once(catalog, archive, tiny, decoded):
    for number in range(4):
        shutil.copy(archive / "a.mp4", archive / f"a{number}.mp4")
    assert counts(catalog.run(archive, recipe=tiny)) == (3, 4, 0)
    assert len(decoded) == 3


def test_an_edited_file_replaces_its_old_content_in_search(filled, folder, archive, decoded, monkeypatch):
    monkeypatch.setattr(batches, "SHARD_CLIPS", 10)  # so that its row must move to another shard
    write_video(archive / "a.mp4", range(70, 77))
    assert (counts(filled.run(archive)), decoded) == ((1, 2, 0), ["a.mp4"])
    assert sorted(hit["clip"] for hit in filled.search("a", top=99) if hit["path"].endswith("a.mp4")) == list(range(7))
    assert len(every_table(folder)["files"]) == 3
    assert filled.verify()["ok"]


def test_a_deleted_video_is_missing_until_it_returns_or_is_pruned(filled, folder, archive, tmp_path, decoded):
    (archive / "a.mp4").rename(tmp_path / "a.mp4")
    assert filled.run(archive)["missing"] == 1
    assert found(filled) == ["b.mp4", "c.mkv"]
    (tmp_path / "a.mp4").rename(archive / "a.mp4")
    filled.run(archive)
    assert (found(filled), decoded) == (["a.mp4", "b.mp4", "c.mkv"], [])
    (archive / "a.mp4").unlink()
    assert filled.run(archive, prune=True)["pruned"] == 1
    assert {rows.video_id.nunique() for rows in every_table(folder).values()} == {2}


def test_an_empty_or_absent_source_changes_nothing_and_is_recorded(filled, folder, archive):
    def contents():
        files = (path for path in folder.rglob("*") if path.is_file() and path.parent.name not in ("_runs", "reports"))
        return {path: path.read_bytes() for path in files}

    before = contents()
    shutil.rmtree(archive)
    with pytest.raises(reelmill.InputError, match="no such file or folder"):
        filled.run(archive, prune=True)
    archive.mkdir()
    with pytest.raises(reelmill.InputError, match="no video files"):
        filled.run(archive, prune=True)
    assert contents() == before
    runs = filled.status()["runs"]
    assert [run["outcome"] for run in runs] == ["failed", "failed", "ok"]
    assert "no such file or folder" in runs[1]["failures"][0]


def test_a_large_loss_needs_confirmation_but_a_large_move_does_not(catalog, archive, tiny):
    for number in range(6):
        write_video(archive / "mount" / f"{number}.mp4", [200 + number])
    catalog.run(archive, recipe=tiny)
    (archive / "mount").rename(archive / "moved")
    assert catalog.run(archive)["missing"] == 0
    shutil.rmtree(archive / "moved")
    with pytest.raises(reelmill.RunFailedError, match="6 of its 9 videos are gone"):
        catalog.run(archive, prune=True)
    assert len(found(catalog)) == 9
    assert catalog.run(archive, allow_missing=True)["missing"] == 6


def test_only_a_whole_listing_of_the_same_source_marks_videos_missing(filled, archive, tmp_path, monkeypatch):
    write_video(tmp_path / "archive2" / "z.mp4", [60])
    (archive / "a.mp4").unlink()
    filled.run(tmp_path / "archive2")
    filled.run(archive, include=["*.mkv"])
    filled.run(archive, limit=5)
    assert found(filled) == ["a.mp4", "b.mp4", "c.mkv", "z.mp4"]

    shutil.rmtree(archive / "talks")
    (archive / "talks").symlink_to(tmp_path / "dropped-mount")
    assert "talks" in filled.run(archive)["examples"]["unreadable"][0]
    assert found(filled) == ["b.mp4", "c.mkv", "z.mp4"]


def test_a_removed_video_leaves_no_trace_and_stays_out(filled, folder, archive):
    video_id = filled.remove("b")["video_id"]
    holders = {
        path.parent.name for path in folder.rglob("*") if path.is_file() and video_id.encode() in path.read_bytes()
    }
    assert holders <= {"removed"}
    shutil.copy(archive / "b.mp4", archive / "again.mp4")
    assert counts(filled.run(archive)) == (0, 4, 0)
    assert found(filled) == ["a.mp4", "c.mkv"]
    assert all(video_id not in set(rows.video_id) for rows in every_table(folder).values())
    filled.remove("b.mp4", undo=True)
    assert counts(filled.run(archive)) == (1, 3, 0)


def test_remove_never_takes_a_namesake_for_the_video(filled, archive, tmp_path, monkeypatch):
    (archive / "a.mp4").rename(archive / "wedding.mp4")
    write_video(archive / "card" / "a.mp4", [61])
    filled.run(archive)
    assert filled.remove("a.mp4")["removed"] == [str(archive / "card" / "a.mp4")]
    with pytest.raises(reelmill.InputError, match="removed already"):
        filled.remove("a.mp4")
    monkeypatch.chdir(write_video(tmp_path / "new" / "b.mp4", [62]).parent)
    with pytest.raises(reelmill.InputError, match="is another video"):
        filled.remove("./b.mp4")
    with pytest.raises(reelmill.InputError, match="would be overwritten"):
        filled.thumbnail("b", out=archive / "card" / "a.mp4")
    assert found(filled) == ["b.mp4", "c.mkv", "wedding.mp4"]
    assert filled.remove("card/a.mp4", undo=True)["readmitted"] == [str(archive / "card" / "a.mp4")]


def test_remove_purges_what_the_file_held_before_and_its_title_stays_out(filled, folder, archive, tmp_path):
    (titles := tmp_path / "titles.csv").write_text("video,title\na,a secret\nb,a cat\n")
    write_video(archive / "a.mp4", [70, 71])
    filled.run(archive, sentences=titles)
    filled.remove("a.mp4")
    assert filled.run(archive, sentences=titles)["unmatched_sentences"] == 0
    assert names(read(folder, "videos").path) == ["b.mp4", "c.mkv"]
    assert list(read(folder, "given_sentences").sentence) == ["a cat"]


def test_files_that_a_failed_copy_emptied_are_not_pruned(filled, folder, archive):
    (archive / "a.mp4").write_bytes(b"")
    assert [filled.run(archive, prune=True)["pruned"] for _ in range(2)] == [0, 0]
    (archive / "b.mp4").unlink()
    for number in range(5):
        (archive / f"bad{number}.mp4").touch()
    with pytest.raises(reelmill.RunFailedError, match="were rejected"):
        filled.run(archive, prune=True)
    assert len(read(folder, "videos")) == 3


def test_a_renamed_archive_takes_its_videos_along_and_a_second_copy_does_not(filled, archive, tmp_path):
    filled.run(shutil.copytree(archive / "talks", tmp_path / "backup"))
    assert all(hit["path"].startswith(f"{archive}/") for hit in filled.search("a dog", top=99))
    filled.run(renamed := archive.rename(tmp_path / "renamed"))
    assert all(os.path.exists(hit["path"]) for hit in filled.search("a dog", top=99))
    (renamed / "a.mp4").unlink()
    summary = filled.run(renamed, prune=True)
    assert (summary["missing"], summary["pruned"], found(filled)) == (1, 0, ["b.mp4", "c.mkv"])
    assert f"reelmill retire {archive} " in summary["notes"][0]
    assert filled.retire(archive) == {"source": str(archive), "files": 3, "missing": [], "pruned": []}
    summary = filled.run(renamed, prune=True)
    assert (summary["pruned"], summary["notes"]) == (1, [])


def test_a_recipe_whose_model_cannot_be_used_does_not_stop_later_runs(filled, archive, tiny, tmp_path):
    (model := shutil.copytree(tiny.with_suffix(""), tmp_path / "odd")).joinpath("config.json").write_text("{}")
    (recipe := tmp_path / "odd.yaml").write_text(f"encoder: {model}")
    with pytest.raises(reelmill.ModelError, match="not those of a picture model"):
        filled.run(archive, recipe=recipe)
    shutil.copy(tiny.with_suffix("") / "config.json", model)
    (model / "model.safetensors").write_bytes(b"cut short")  # which shows only once the model is loaded
    with pytest.raises(reelmill.ModelError, match="Recipe odd was not taken up"):
        filled.run(archive, recipe=recipe)
    write_video(archive / "new.mp4", [90])
    assert counts(filled.run(archive)) == (1, 3, 0)


def test_a_new_recipe_adds_features_only_and_goes_live_when_complete(filled, folder, archive, tiny, other, decoded):
    old_hits = filled.search("a dog")
    keyframes = (folder / "keyframes" / "000000.parquet").stat().st_mtime_ns
    filled.run(archive, recipe=other, limit=1)
    assert filled.status()["next_recipe"] == {"name": "other", "videos_left": 2}
    assert filled.search("a dog") == old_hits

    filled.run(archive)
    assert (filled.status()["recipe"], sorted(decoded)) == ("other", ["a.mp4", "b.mp4", "c.mkv"])
    assert filled.search("a dog") != old_hits
    assert (folder / "keyframes" / "000000.parquet").stat().st_mtime_ns == keyframes
    assert all("other" in model for model in read(folder, "thumbnails").model)

    assert filled.rollback()["recipe"] == "tiny"
    assert filled.search("a dog") == old_hits
    assert counts(filled.run(archive, recipe=other)) == (0, 3, 0)


def test_a_video_that_arrives_during_a_switch_is_decoded_once_for_both_encoders(filled, archive, other, decoded):
    write_video(archive / "new.mp4", [90], age_s=60)
    filled.run(archive, recipe=other, limit=1)
    assert (decoded, filled.status()["recipe"]) == (["new.mp4"], "tiny")
    assert "new.mp4" in found(filled)


def test_sentences_add_thumbnails_only_and_are_remembered(filled, folder, archive, tmp_path, decoded):
    (titles := tmp_path / "titles.csv").write_text("video,title,start,end\na,a dog\nb.mp4,a cat,2,6\nlater,a car\n")
    summary = filled.run(archive, sentences=titles)
    assert (summary["thumbnails"], summary["unmatched_sentences"], decoded) == (2, 1, [])
    assert summary["examples"]["unmatched_sentences"] == ["later: no video has this name"]
    segment = read(folder, "thumbnails").set_index("sentence").loc["a cat"]
    assert (segment.start_s, segment.end_s) == (2, 6)
    assert set(segment.clips) <= {0, 1}

    titles.write_text("video,title\nb,a blue sky\n")
    (archive / "a.mp4").rename(archive / "renamed.mp4")
    write_video(archive / "later.mp4", [80])
    assert filled.run(archive, sentences=titles, prune=True)["thumbnails"] == 2
    assert sorted(read(folder, "thumbnails").sentence) == ["", "a blue sky", "a car", "a dog"]
    assert sorted(read(folder, "sentences").sentence) == ["a blue sky", "a car", "a dog"]
    assert filled.thumbnail("renamed")["sentence"] == "a dog"
    assert filled.run(archive)["thumbnails"] == 0


def test_a_sentence_stays_with_its_video_and_a_corrected_typo_is_not_shown_again(filled, archive, tmp_path):
    (titles := tmp_path / "titles.csv").write_text("video,title\na.mp4,a rabbit\nbb,a cat\n")
    assert filled.run(archive, sentences=titles)["unmatched_sentences"] == 1
    (archive / "a.mp4").rename(archive / "rabbit.mp4")
    write_video(archive / "2024" / "a.mp4", [80])
    titles.write_text("video,title\nb,a cat\n")
    assert filled.run(archive, sentences=titles)["unmatched_sentences"] == 0
    assert [filled.thumbnail(name)["sentence"] for name in ("rabbit", "2024/a")] == ["a rabbit", ""]


@pytest.mark.parametrize("glob", ["talks", "Talks/", "./talks", "**/talks", "t*s", "{archive}/talks"])
def test_a_glob_that_matches_a_folder_covers_its_files(archive, glob):
    files = discover(str(archive)).files
    globs = [glob.format(archive=archive)]
    assert names(file.path for file in files if Selection(exclude=globs).admits(file)) == ["a.mp4", "b.mp4"]
    assert names(file.path for file in files if Selection(include=globs).admits(file)) == ["c.mkv"]


def test_a_backfill_takes_dates_globs_and_a_limit(catalog, archive, tiny):
    for name, year in (("a.mp4", 2020), ("b.mp4", 2021), ("talks/c.mkv", 2022)):
        os.utime(archive / name, (datetime.datetime(year, 6, 1).timestamp(),) * 2)
    catalog.run(archive, recipe=tiny, since="2021-01-01", until=datetime.date(2022, 1, 1))
    assert found(catalog) == ["b.mp4"]
    catalog.run(archive, exclude="TALKS/*", limit=1)
    assert found(catalog) == ["a.mp4", "b.mp4"]


def test_a_dry_run_counts_and_writes_nothing(catalog, folder, archive, tiny):
    forecast = catalog.run(archive, recipe=tiny, dry_run=True)
    assert (forecast["files"], forecast["bytes"]) == (3, sum(p.stat().st_size for p in archive.rglob("*.*")))
    assert not folder.exists()
    catalog.run(archive, recipe=tiny, limit=2)
    forecast = catalog.run(archive, dry_run=True)
    assert (forecast["files"], forecast["skipped"]) == (1, 2)
    assert forecast["estimated_s"] > 0


def test_clutter_loops_and_a_catalog_inside_the_source_are_passed_over(archive, tiny, prefect_server):
    for name in ("a.srt", "a.xmp", ".DS_Store", "._a.mp4", "@eaDir/a.mp4"):
        (archive / name).parent.mkdir(exist_ok=True)
        (archive / name).write_text("clutter")
    (archive / "talks" / "loop").symlink_to(archive)
    (archive / "alias").symlink_to(archive / "talks")
    inside = reelmill.Catalog(archive / "catalog")
    assert counts(inside.run(archive, recipe=tiny)) == (3, 0, 0)
    inside.thumbnail("a", out=archive / "catalog" / "preview.mp4")
    assert counts(inside.run(archive)) == (0, 3, 0)
    assert str(archive / "talks" / "c.mkv") in set(read(archive / "catalog", "files").path)


def test_a_name_that_is_not_utf8_is_rejected_once(filled, folder, archive):
    shutil.copy(archive / "a.mp4", os.fsencode(archive) + b"/caf\xe9.mp4")
    assert counts(filled.run(archive)) == (0, 3, 1)
    assert counts(filled.run(archive)) == (0, 4, 0)
    assert list(read(folder, "rejects").reason) == ["bad_name"]
