"""What later files, renames, edits and `remove` do to metadata."""

import shutil
from datetime import date

import numpy as np
import pyarrow.parquet as pq
import pytest
from support.given_metadata import give
from support.made_catalog import add_videos
from support.media import write_video

import reelmill
from reelmill.data_catalog import changes
from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.writer import open_writer
from reelmill.tasks.lifecycle import metadata


@pytest.fixture
def store(folder, tiny):
    return add_videos(folder, tiny, {name: np.ones((5, 8)) for name in "ab"})


def table(store):
    rows = pq.read_table(f"{store.url}/metadata").to_pylist()
    return [{key: value for key, value in row.items() if value is not None} for row in rows]


def night(store):
    with open_writer(store) as writer:
        metadata.match(writer, (), RunSummary())


def test_a_later_file_changes_only_the_cells_that_it_has(store):
    give(store, "video,start,end,title,rights\na,,,One,cleared\nb,,,Two,cleared\nb,2,4,,restricted\nb,6,8,,news\n")
    give(store, "file,start,end,rights,year\n/archive/a.mp4,,,,2019\nb.mp4,6,8,,\n")
    assert table(store) == [
        {"video_id": "a", "title": "One", "year": 2019},
        {"video_id": "b", "title": "Two", "rights": "cleared"},
        {"video_id": "b", "start_s": 2, "end_s": 4, "rights": "restricted"},
    ]


def test_a_type_follows_the_cells_and_loses_none(store):
    give(store, "video,tape,fee\na,120,1.50\n")
    give(store, "video,tape,fee\nb,007,on request\n")
    assert [(row["tape"], row["fee"]) for row in table(store)] == [("120", "1.50"), ("007", "on request")]
    give(store, "video,fee\nb,2\n")
    assert [row["fee"] for row in table(store)] == [1.5, 2]


def test_a_small_file_takes_its_date_order_from_an_earlier_one_and_says_so(store):
    give(store, "video,aired\na,25/03/2019\n")
    (note,) = give(store, "video,aired\nb,03/04/2019\n").notes
    assert "ambiguous, and were read day first" in note
    assert [row["aired"] for row in table(store)] == [date(2019, 3, 25), date(2019, 4, 3)]


def test_unmatched_rows_are_shown_and_wait_for_their_video(store, tiny):
    summary = give(store, "video,start,x\na,,1\nlater,,2\n,,3\nb,99,4\na,,5\n")
    assert (summary.metadata_rows, summary.unmatched_metadata) == (5, 3)
    assert sorted(summary.examples["unmatched_metadata"]) == [
        "b (line 5): the segment starts after the video ends",
        "later (line 3): no video has this name",
        "line 4: it names no video",
    ]
    assert summary.examples["repeated_metadata"] == ["line 2, a: line 6 is about the same, and takes its place"]
    add_videos(store.url, tiny, {"later": np.ones((1, 8))})
    night(store)
    assert {row["video_id"]: row["x"] for row in table(store)} == {"a": 5, "b": 4, "later": 2}


def test_the_table_is_written_only_for_news_or_after_a_crash(store, monkeypatch):
    give(store, "video,x\na,1\n")
    stamp = store.stamp("metadata", "000000")
    give(store, "video,x\na,1\n")
    night(store)
    assert store.stamp("metadata", "000000") == stamp
    with monkeypatch.context() as patch:
        patch.setattr(metadata, "typed_column", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            give(store, "video,x\na,2\n")
    night(store)
    assert table(store) == [{"video_id": "a", "x": 2}]


def test_a_file_that_is_given_every_night_marks_only_what_it_changed(store):
    def changed_by(export):
        with open_writer(store) as writer:
            before = changes.seal(Folder(store.url), writer._lock)
        give(store, export)
        return {video_id for _, video_id in changes.changed_after(Folder(store.url), before)}

    give(store, "video,x\na,1\nb,2\n")
    assert changed_by("video,x\nb,2\na,1\n") == set()
    assert changed_by("video,x,y\na,1,\nb,2,new\n") == {"b"}
    assert changed_by("video,x\nb,007\n") == {"a", "b"}  # the 1 has become text


def test_a_header_that_is_an_operator_or_a_step_gets_the_prefix(store):
    with open_writer(store) as writer, writer.transaction():
        manifest = store.manifest()
        writer.put_manifest(manifest.but(active=manifest.active.model_copy(update={"steps": {"mood": {}}})))
    give(store, "video,Object,Color,Text,Captured,Mood\na,a,b,c,d,e\n")
    assert list(table(store)[0])[1:] == ["meta_object", "meta_color", "meta_text", "meta_captured", "meta_mood"]


def test_remove_leaves_no_cell_behind_and_a_later_file_brings_none_back(store, folder):
    export = "video,who\na,Secret Person\nb,Someone\n"
    give(store, export)
    catalog = reelmill.Catalog(folder)
    catalog.remove("a")
    for _ in range(2):
        assert table(store) == [{"video_id": "b", "who": "Someone"}]
        assert not [file for file in folder.rglob("*.parquet") if "Secret" in str(pq.read_table(file).to_pylist())]
        assert give(store, export).unmatched_metadata == 0
    assert catalog.verify()["ok"]


def test_losing_the_given_cells_does_not_empty_the_table(store, folder):
    give(store, "video,x\na,1\n")
    shutil.rmtree(folder / "_given_metadata")
    assert "_given_metadata" in reelmill.Catalog(folder).verify()["problems"][0]
    with pytest.raises(reelmill.InputError, match="restore it from a backup"):
        give(store, "video,x\nb,2\n")
    assert table(store) == [{"video_id": "a", "x": 1}]


def test_metadata_follows_renames_and_edits_and_needs_no_source(catalog, archive, tiny, tmp_path):
    def listed():
        hits = catalog.search("title:*")
        return {hit["path"].rpartition("/")[2]: tuple(hit["metadata"].values()) for hit in hits}

    (export := tmp_path / "export.csv").write_text("video,title,rights\na.mp4,One,cleared\nb.mp4,Two,cleared\n")
    catalog.run(archive, recipe=tiny, metadata=export)
    (archive / "a.mp4").rename(archive / "renamed.mp4")
    original = (archive / "b.mp4").read_bytes()
    write_video(archive / "b.mp4", range(40, 43))
    catalog.run(archive)
    assert listed() == {"renamed.mp4": ("One", "cleared"), "b.mp4": ("Two", "cleared")}

    export.write_text(f"path,rights\na.mp4,expired\n{archive}/b.mp4,withdrawn\n")
    summary = catalog.run(metadata=export)
    assert (summary["processed"], summary["unmatched_metadata"]) == (0, 0)
    (archive / "b.mp4").write_bytes(original)  # the edit is undone, and the rights stay withdrawn
    catalog.run(archive, prune=True)
    assert listed() == {"renamed.mp4": ("One", "expired"), "b.mp4": ("Two", "withdrawn")}
    assert catalog.verify()["ok"]
