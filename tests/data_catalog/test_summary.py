"""A large catalog is opened from its summary and followed by its journal, and both always agree with the tables."""

import shutil
from collections import Counter
from urllib.parse import unquote

import numpy as np
import pyarrow.parquet as pq
import pytest
from support.faulty_s3 import disturbed
from support.made_catalog import add_videos, outcomes_of

from reelmill.data_catalog import gathered, journal, lookup, stamps, summary
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.writer import open_writer
from reelmill.tasks.ingest import batches
from reelmill.tasks.ingest.commit import commit
from reelmill.tasks.lifecycle import purge
from reelmill.tasks.report.status import status


@pytest.fixture
def add(tiny, monkeypatch):
    """Each video gets a shard of its own, and a few shards count as many."""
    monkeypatch.setattr(batches, "SHARD_CLIPS", 1)
    monkeypatch.setattr(stamps, "FEW_SHARDS", 1)
    monkeypatch.setattr(summary, "PART_SHARDS", 4)

    def add(place, *ids):
        store = add_videos(place, tiny, {video_id: np.ones((1, 32)) for video_id in ids})
        with open_writer(store):
            store.read("files")
        return store

    return add


@pytest.fixture
def files_read(monkeypatch):
    names = []
    real = Store.open_shard
    monkeypatch.setattr(Store, "open_shard", lambda *given: names.append("/".join(given[1:])) or real(*given))
    return names


def ids(rows):
    return "".join(rows["video_id"].to_pylist())


def test_a_new_process_reads_only_the_shards_that_changed_since_the_summary(add, folder, files_read):
    store = add(folder, *"abcdef")
    with pytest.raises(KeyboardInterrupt), open_writer(store) as writer, writer.transaction():
        writer.update_videos("000002", {"c": {"codec": "vp9"}})
        raise KeyboardInterrupt
    files_read.clear()
    videos = Store(str(folder)).read("videos")
    assert files_read == ["videos/000002"]
    assert videos.drop_columns("shard") == pq.read_table(folder / "videos")
    assert videos["codec"].to_pylist().index("vp9") == 2


@pytest.mark.parametrize("most_entries", [256, 2])
def test_a_reader_keeps_up_with_another_process(add, folder, monkeypatch, most_entries):
    monkeypatch.setattr(journal, "MOST_ENTRIES", most_entries)
    monkeypatch.setattr(gathered, "MOST_CHUNKS", 3)
    monkeypatch.setattr(gathered, "SCANS", 1)
    monkeypatch.setattr(lookup, "MOST_ADDED", 3)
    store = add(folder, *"abc")
    reader = Store(str(folder))
    assert ids(reader.find("videos", "video_id", "cz")) == "c"
    for new, gone in ("de", "a"), ("f", "e"), ("ghij", "j"):
        add(folder, *new)
        assert ids(reader.find("files", "path", [f"/archive/{new[0]}.mp4"])) == new[0]
        with open_writer(store) as writer:
            purge.remove(writer, gone)
        assert ids(reader.find("videos", "video_id", "zjihgfedcba")) == ids(pq.read_table(folder / "videos"))
        assert ids(reader.read("videos")) == ids(pq.read_table(folder / "videos"))
    assert ids(reader.read("videos")) == "bcdfghi"


def test_a_reader_sees_a_file_that_is_replaced_after_it_read_the_journals_last_entry(add, folder):
    reader = Store(str(folder))
    with open_writer(add(folder, *"abc")) as writer, writer.transaction():
        for codec in ("vp9", "av1"):
            writer.update_videos("000001", {"b": {"codec": codec}})
            assert reader.read("videos")["codec"].to_pylist() == ["h264", codec, "h264"]


def test_what_is_changed_by_hand_shows(add, folder):
    store = add(folder, *"abcd")
    assert ids(store.read("videos")) == "abcd"
    (folder / "videos" / "000001.parquet").unlink()
    assert ids(store.read("videos")) == "acd"
    shutil.copyfile(folder / "videos" / "000002.parquet", folder / "videos" / "000000.parquet")
    assert ids(Store(str(folder)).read("videos")) == "ccd"
    store.list_again()
    assert ids(store.read("videos")) == "ccd"


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:20] + bytes(200) + data[220:], None])
def test_a_damaged_or_deleted_summary_changes_no_answer_and_is_made_again(add, folder, files_read, damage):
    add(folder, *"abcdef")
    before = status(Store(str(folder)))
    for file in [path for path in (folder / "_summary").rglob("*") if path.is_file()]:
        file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    assert (status(Store(str(folder))), ids(Store(str(folder)).read("videos"))) == (before, "abcdef")
    with open_writer(store := Store(str(folder))):
        store.read("videos")
    files_read.clear()
    assert (ids(Store(str(folder)).read("videos")), files_read) == ("abcdef", [])


def test_a_removed_video_is_not_left_in_the_summary(add, folder):
    store = add(folder, *"abcdef")

    def summarised():
        return Counter("".join(ids(pq.read_table(file)) for file in folder.glob("_summary/[vf]*/*.parquet")))

    assert summarised()["b"] == 2
    with open_writer(store) as writer:
        purge.remove(writer, "b")
        assert summarised()["b"] == 0
    assert summarised() == dict.fromkeys("acdef", 2)


def test_on_s3_neither_a_reader_nor_a_commit_lists_a_table_of_shards(add, bucket):
    store = add(f"{bucket}/catalog", *"abc")
    asked = []
    with disturbed(lambda request: asked.append(unquote(request.path))), open_writer(store) as writer:
        commit(writer, outcomes_of(store.manifest().active, {"d": np.ones((1, 32))}))
        asked.clear()
        commit(writer, outcomes_of(store.manifest().active, {"e": np.ones((1, 32))}))
        assert ids(Store(store.url).read("videos")) == "abcde"
        listed = {path.partition("prefix=catalog/")[2].partition("&")[0] for path in asked if "max-keys=1" not in path}
    assert listed <= {"", "_writers/", "_unsettled/", "removed/", "rejects/"}
