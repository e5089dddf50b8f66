"""`reelmill export`. lifecycle/test_model.py also keeps a mirror through its histories of real runs and kills."""

import json
import re
import shutil
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime, time
from pathlib import Path

import duckdb
import hypothesis
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import strategies as st
from support.made_catalog import add_videos
from support.manual import blocks_in
from support.mirror import Mirror, ids_in, rows_in
from typer.testing import CliRunner

import reelmill
from reelmill.cli import app
from reelmill.data_catalog import schemas
from reelmill.data_catalog.captions import Caption
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.store import StepRecord, Store, open_store
from reelmill.data_catalog.writer import Edit, open_writer
from reelmill.tasks.export import tables
from reelmill.tasks.ingest import batches
from reelmill.tasks.lifecycle import sentences
from reelmill.tasks.report import recording

DIM = 32


@pytest.fixture(autouse=True)
def small_shards_and_no_reports(monkeypatch):
    monkeypatch.setattr(batches, "SHARD_CLIPS", 6)
    monkeypatch.setattr(recording, "write_report", lambda *_: None)
    monkeypatch.setattr(recording, "write_metrics", lambda *_: None)


class Archive:
    """Changes a catalog by the calls that runs make."""

    def __init__(self, folder, recipe, names="abcd"):
        self.folder = folder
        self.recipe = recipe
        self.catalog = reelmill.Catalog(folder)
        self.store = open_store(folder)
        self.add(*names)
        with self.writing() as writer:
            step = StepRecord(package="outside", text_column=None, columns=[])
            writer.put_manifest(self.store.manifest().but(steps={"signs": step}))
        with self.night() as self.first_run:
            pass

    @contextmanager
    def night(self):
        with recording.recorded(self.store, summary := RunSummary()):
            yield summary.run_id

    @contextmanager
    def writing(self):
        with open_writer(self.store) as writer, writer.transaction():
            yield writer

    def shard_of(self, name):
        return next(iter(only(self.store.read("videos"), "video_id", [name])["shard"].to_pylist()), None)

    def add(self, *names):
        vectors = {name: np.random.default_rng(ord(name)).normal(size=(3, DIM)) for name in names}
        add_videos(self.folder, self.recipe, vectors)

    def remove(self, name):
        with suppress(reelmill.InputError):
            self.catalog.remove(name)

    def set_missing(self, name, missing=True):
        if shard := self.shard_of(name):
            files = only(self.store.read_shard("files", shard), "video_id", [name]).to_pylist()
            marked = schemas.rows("files", ({**file, "missing": missing} for file in files))
            with self.writing() as writer:
                writer.edit_shard(shard, {"files": Edit(marked["path"].to_pylist(), [marked], "path")})

    def say(self, name, words):
        if shard := self.shard_of(name):
            said = schemas.rows("speech", ({"video_id": name, "text": word} for word in words))
            with self.writing() as writer:
                writer.edit("speech", Edit([name], [said]), shard)

    def sign(self, name, score):
        """As the runner publishes an outside step's rows."""
        if shard := self.shard_of(name):
            old = self.store.read_shard("signs", shard).to_pylist() if self.store.stamp("signs", shard) else []
            rows = [*(row for row in old if row["video_id"] != name), {"video_id": name, "score": score}]
            with self.writing() as writer:
                Path(self.folder, writer.scratch).mkdir()
                pq.write_table(pa.Table.from_pylist(rows), Path(self.folder, writer.scratch, "new"))
                writer.adopt(f"{writer.scratch}/new", "signs", shard, [name])

    def describe(self, name, field, value):
        if self.shard_of(name):
            rows = {row["video_id"]: row for row in self.store.read_shard("metadata").to_pylist()}
            rows[name] = {**rows.get(name, {}), "video_id": name, field: value}
            schema = pa.schema([*self.store.read_shard("metadata").schema])
            schema = schema if field in schema.names else schema.append(pa.field(field, pa.int64()))
            with self.writing() as writer:
                writer.put_rows("metadata", [pa.Table.from_pylist(list(rows.values()), schema)])

    def caption(self, name, text):
        with open_writer(self.store) as writer:
            sentences.remember(writer, [Caption(name, text)])
            sentences.match(writer, (), RunSummary())

    def changed_after(self, run_id, out):
        self.catalog.export(out, after=run_id)
        rows = rows_in(out)
        shutil.rmtree(out)
        return ids_in(rows, "videos"), ids_in(rows, "deleted")


@pytest.fixture
def made(folder, tiny):
    return Archive(folder, tiny)


names = st.sampled_from("abcdef")
changes = st.one_of(
    st.tuples(st.sampled_from(["add", "remove", "set_missing"]), names),
    st.tuples(st.just("set_missing"), names, st.just(False)),
    st.tuples(st.just("say"), names, st.lists(st.sampled_from(["yes", "no"]), max_size=2)),
    st.tuples(st.just("sign"), names, st.sampled_from([0.5, float("nan")])),
    st.tuples(st.just("describe"), names, st.sampled_from(["year", "tape no."]), st.sampled_from([None, 1, 2])),
    st.tuples(st.just("caption"), names, st.sampled_from(["a dog", "a cat"])),
)


def test_the_first_export_and_every_nights_changes_add_up_to_a_full_one(made, tmp_path_factory):
    @hypothesis.settings(max_examples=6, deadline=None, database=None, derandomize=True)
    @hypothesis.given(
        st.lists(st.tuples(st.booleans(), st.lists(changes, min_size=1, max_size=4)), min_size=3, max_size=4)
    )
    def check(nights):
        root = tmp_path_factory.mktemp("history")
        made.folder = shutil.copytree(original, root / "catalog")
        made.catalog = reelmill.Catalog(made.folder)
        made.store = open_store(made.folder)
        mirror = Mirror(made.catalog, root / "export")
        for is_run, tonight in nights:
            with made.night() if is_run else nullcontext():  # or else commands between two runs
                for action, *arguments in tonight:
                    getattr(made, action)(*arguments)
            mirror.catch_up()
            mirror.assert_equals_a_full_export()

    original = made.folder
    check()


@pytest.mark.parametrize(
    "change",
    [("say", ["yes"]), ("sign", float("nan")), ("describe", "year", 2019), ("caption", "a dog")],
    ids=lambda change: change[0],
)
def test_a_change_in_any_table_exports_that_video_alone_and_making_it_again_exports_none(made, tmp_path, change):
    action, *arguments = change
    getattr(made, action)("a", *arguments)
    with made.night() as before:
        pass
    with made.night() as changing:
        getattr(made, action)("b", *arguments)
    assert made.changed_after(before, tmp_path / "out") == ({"b"}, set())
    getattr(made, action)("b", *arguments)
    assert made.changed_after(changing, tmp_path / "out") == (set(), set())


def test_videos_that_went_missing_or_were_removed_are_deleted_and_may_come_back(made, tmp_path):
    with made.night() as second:
        made.set_missing("a")
    made.remove("c")
    assert made.changed_after(made.first_run, tmp_path / "out") == (set(), {"a", "c"})
    made.set_missing("a", False)
    assert made.changed_after(second, tmp_path / "out") == ({"a"}, {"c"})


def test_an_export_of_changes_reads_only_the_shards_that_changed(folder, tiny, tmp_path, monkeypatch):
    made = Archive(folder, tiny, "abcdefghijkl")
    made.say("e", ["yes"])
    opened = []
    real = Store.map
    monkeypatch.setattr(Store, "map", lambda store, name: opened.append(name) or real(store, name))
    made.store._gathered.clear()
    assert made.catalog.export(tmp_path / "out", after=made.first_run)["rows"]["clips"] == 3
    assert {name for name in opened if name.startswith(("videos", "clips", "keyframes"))} == {
        f"{table}/000002.parquet" for table in ("videos", "clips", "keyframes")
    }


def test_a_change_by_another_run_counts_after_whichever_ended_before_it(made, tmp_path):
    with made.night() as long_run:
        with made.night() as short_run:
            made.say("a", ["yes"])
        made.say("b", ["no"])
        assert made.catalog.export(tmp_path / "during")["run_id"] == short_run
        with pytest.raises(reelmill.InputError, match="has not ended"):
            made.catalog.export(tmp_path / "out", after=long_run)
    assert made.changed_after(short_run, tmp_path / "out") == ({"b"}, set())
    assert made.changed_after(long_run, tmp_path / "out") == (set(), set())


def test_duckdb_and_polars_read_every_table_with_float32_and_microseconds(made, tmp_path):
    odd = {
        "video_id": ["a"],
        "faces": pa.array([[{"vector": [np.float16(0.5)]}]], pa.list_(pa.struct({"vector": pa.list_(pa.float16())}))),
        "seen": pa.array([1_000_000_999], pa.timestamp("ns", "UTC")),
        "clock": pa.array([time(9, 30)], pa.time32("s")),
    }
    with made.writing() as writer:
        writer.put_rows("signs", [pa.table(odd)])
    made.describe("a", "tape no.", 7)
    for name, after in (("full", None), ("changes", made.first_run)):
        done = made.catalog.export(tmp_path / name, after=after)
        assert {"videos", "files", "clips", "keyframes", "speech", "metadata", "signs"} < done["rows"].keys()
        for table, count in {**done["rows"], "deleted": 0}.items():
            files = f"{tmp_path}/{name}/{table}/*.parquet"
            assert len(duckdb.read_parquet(files).to_arrow_table()) == len(polars.read_parquet(files)) == count
            for file in Path(files).parent.iterdir():
                assert not re.search("Float16|nanoseconds", str(pq.read_metadata(file).schema))
    features = f"features/{done['encoder']}"
    exported, stored = (polars.read_parquet(f"{root}/{features}/*") for root in (tmp_path / "full", made.folder))
    assert exported["vector"].dtype == polars.Array(polars.Float32, DIM)
    assert np.array_equal(exported["vector"].to_numpy(), stored["vector"].to_numpy())
    (sign,) = polars.read_parquet(tmp_path / "full/signs").to_dicts()
    assert (sign["faces"], sign["seen"]) == ([{"vector": [0.5]}], datetime.fromtimestamp(1, UTC))
    assert polars.read_parquet(tmp_path / "changes/metadata")["tape no."].to_list() == [7]


def test_an_export_goes_from_s3_to_s3(made, bucket, tmp_path):
    made.say("b", ["yes"])
    made.remove("c")
    s3 = Folder(bucket).fs
    s3.put(str(made.folder), f"{bucket}/catalog", recursive=True)
    arguments = ["export", f"{bucket}/out", "--catalog", f"{bucket}/catalog", "--after", made.first_run, "--json"]
    done = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert done == {**made.catalog.export(tmp_path / "local", after=made.first_run), "out": f"{bucket}/out"}
    s3.get(f"{bucket}/out", str(tmp_path / "fetched"), recursive=True)
    assert rows_in(tmp_path / "fetched") == rows_in(tmp_path / "local")
    assert (done["videos"], done["deleted"]) == (1, 1)


def test_nothing_is_overwritten_but_an_export_that_was_cut_short(made, tmp_path, monkeypatch):
    out = tmp_path / "out"
    for target, problem in ((tmp_path, "not empty"), (made.folder / "out", "inside"), (made.recipe, "is a file")):
        with pytest.raises(reelmill.InputError, match=problem):
            made.catalog.export(target)
    with pytest.raises(reelmill.InputError, match="no such run"):
        made.catalog.export(out, after="../reelmill")
    assert not out.exists()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(tables, "Export", lambda *_: 1 / 0)
        made.catalog.export(out)
    assert not (out / "export.json").exists()
    made.catalog.export(out, after=made.first_run)
    assert not rows_in(out)
    with pytest.raises(reelmill.InputError, match="not empty"):
        made.catalog.export(out)


def test_changes_are_refused_if_their_log_has_a_gap(made, tmp_path):
    for name in "ab":
        with made.night() as last:
            made.say(name, ["yes"])
    (made.folder / "_changes/000002.json.gz").unlink()
    with pytest.raises(reelmill.InputError, match="without --after"):
        made.catalog.export(tmp_path / "out", after=made.first_run)
    assert made.changed_after(last, tmp_path / "out") == (set(), set())


def test_changes_follow_the_last_run_of_an_older_release_and_no_earlier_one(made, tmp_path):
    made.remove("d")
    with made.night() as last:
        pass
    shutil.rmtree(made.folder / "_changes")
    for file in (made.folder / "_runs").glob("*.json"):
        file.write_text(json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "seal"}))
    with made.night():
        made.say("a", ["yes"])
    assert made.changed_after(last, tmp_path / "out") == ({"a"}, {"d"})
    with pytest.raises(reelmill.InputError, match="without --after"):
        made.catalog.export(tmp_path / "out", after=made.first_run)


def test_the_manuals_vector_database_stays_in_step_and_finds_what_reelmill_does(made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (block,) = blocks_in("docs/export.md", "py")
    queries = ["a rabbit in a meadow", "a dog"]
    for change in (lambda: None, lambda: (made.add("e", "f"), made.remove("a"), made.set_missing("b")), lambda: None):
        with made.night():
            change()
        exec(block, example := {})
        for query, vector in zip(queries, made.catalog.embed(queries), strict=True):
            theirs = example["clips"].search(vector).distance_type("dot").limit(100).to_list()
            ours = made.catalog.search(query, top=100)
            assert [(h["video_id"], h["clip"]) for h in theirs] == [(h["video_id"], h["clip"]) for h in ours]
            assert [1 - h["_distance"] for h in theirs] == pytest.approx([h["score"] for h in ours], abs=1e-5)


@pytest.mark.parametrize("sentences", [[], [" "], [7]])
def test_embed_refuses_what_is_no_sentence(made, sentences):
    with pytest.raises(reelmill.InputError):
        made.catalog.embed(sentences)
