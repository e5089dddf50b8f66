"""What the runner gives every step."""

import importlib
import subprocess
import sys
import threading
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import pretend_gpus
from support.media import write_video
from support.tables import read

import reelmill
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.writer import open_writer
from reelmill.tasks.ingest import batches
from reelmill.tasks.lifecycle.purge import remove
from reelmill.tasks.lifecycle.recipes import choose_recipe
from reelmill.tasks.steps import inputs, work
from reelmill.tasks.steps.runner import StepRunner

pytestmark = pytest.mark.usefixtures("samples")


@pytest.fixture
def reds(tmp_path):
    for name, levels in {"a.mp4": [40, 80], "b.mp4": [160, 120], "c.mp4": [200]}.items():
        write_video(tmp_path / "reds" / name, [(level, 0, 0) for level in levels])
    return tmp_path / "reds"


def reddest(folder):
    return pytest.approx(sorted(read(folder, "reddest").red), abs=5)


def test_a_failure_costs_one_video_and_a_change_reaches_the_steps_that_need_it(catalog, folder, reds, with_steps):
    (flag := reds.parent / "fail b.mp4").touch()
    summary = catalog.run(reds, recipe=with_steps("[reddest, redness]"))
    assert summary["made"] == {"thumbnails": 3, "redness": 2, "reddest": 2}
    assert summary["waiting"] == {"redness": 1, "reddest": 1}
    assert summary["examples"]["without_redness"] == [f"{reds}/b.mp4: ZeroDivisionError: on purpose"]
    assert (len(read(folder, "redness")), reddest(folder)) == (3, [80, 200])
    flag.unlink()
    assert catalog.run(reds)["made"] == {"redness": 1, "reddest": 1}

    assert catalog.run(reds, recipe=with_steps("{redness: {offset: 1000}}"))["made"] == {"redness": 3}
    assert catalog.run(reds, recipe=with_steps("{redness: {offset: 1000}, reddest: true}"))["made"] == {"reddest": 3}
    assert reddest(folder) == [1080, 1160, 1200]


def test_a_step_that_cannot_load_fails_the_run_and_stops_no_other(catalog, reds, with_steps):
    (reds.parent / "no model").touch()
    with pytest.raises(reelmill.RunFailedError, match="step redness cannot run: OSError: the model is absent") as end:
        catalog.run(reds, recipe=with_steps("[redness, reddest, length]"))
    assert (end.value.summary.made["length"], end.value.summary.waiting) == (3, {"redness": 3, "reddest": 3})


def test_a_step_is_loaded_on_every_gpu_that_can_run_it(catalog, reds, with_steps, monkeypatch):
    pretend_gpus.install(monkeypatch, "sound", "sound", "sound")
    redness = importlib.import_module("sample_steps").Redness
    together = threading.Barrier(2, timeout=60)
    used = []

    def load(step, context):
        if context.device == "cuda:1":
            raise RuntimeError("CUDA out of memory")
        step.device = context.device

    def process(step, video):
        used.append(step.device)
        if len(used) <= 2:
            together.wait()
        return []

    for name, value in {"wants_gpu": True, "clips_in_a_batch": 1, "load": load, "process": process}.items():
        monkeypatch.setattr(redness, name, value)
    recipe = with_steps("{redness: {offset: 7}}")
    recipe.write_text(recipe.read_text().replace("device: cpu", "device: auto"))
    summary = catalog.run(reds, recipe=recipe, workers=2)
    assert set(used) == {"cuda:0", "cuda:2"}
    assert "another GPU ran the step redness: it is out of memory" in summary["notes"][-1]


def test_another_encoder_outdates_only_the_steps_that_need_vectors(catalog, reds, with_steps, other):
    catalog.run(reds, recipe=with_steps("[redness, length]"))
    summary = catalog.run(reds, recipe=with_steps("[redness, length]", other))
    assert summary["made"] == {"thumbnails": 3, "length": 3}


def test_a_new_version_with_a_new_schema_leaves_one_schema(catalog, folder, reds, with_steps, monkeypatch):
    monkeypatch.setattr(batches, "SHARD_CLIPS", 2)
    catalog.run(reds, recipe=with_steps("redness"))
    redness = importlib.import_module("sample_steps").Redness
    schema = pa.schema({"clip": pa.int32(), "red": pa.float64(), "note": pa.string()})
    monkeypatch.setattr(redness, "version", 2)
    monkeypatch.setattr(redness, "schema", schema)
    (reds.parent / "fail b.mp4").touch()
    assert catalog.run(reds)["made"] == {"redness": 2}
    assert [pq.read_schema(file).remove(0) for file in (folder / "redness").iterdir()] == [schema] * 3
    assert sorted(read(folder, "redness").red) == pytest.approx([40, 80, 120, 160, 200], abs=5)


def test_steps_share_one_fetch_and_one_decoding(bucket, s3_log, prefect_server, tmp_path, with_steps, monkeypatch):
    video = write_video(tmp_path / "a.mp4", [1, 2, 3], rate=5).read_bytes()
    s3 = fsspec.filesystem("s3", use_listings_cache=False)
    s3.pipe_file(f"{bucket}/in/a.mp4", video)
    decodings = []
    real = inputs.from_file
    monkeypatch.setattr(inputs, "from_file", lambda *given: decodings.append(given[3].__name__) or real(*given))
    catalog = reelmill.Catalog(folder := f"{bucket}/catalog")
    (recipe := with_steps("[motion, slides, header]")).write_text(f"{recipe.read_text()}shots: true\n")
    catalog.run(f"{bucket}/in", recipe=recipe)
    assert Path(s3_log).read_text().count(f"GET /{bucket[5:]}/in/a.mp4 ") == 1
    assert decodings == ["skim_and_write", "write_sound"]
    motion = read(folder, "motion")
    assert list(motion.time_s) == pytest.approx([frame / 5 for frame in range(30)])
    assert (set(motion.width), set(motion.samples)) == ({32}, {0})
    assert read(folder, "slides")[["time_s", "width"]].values.tolist() == [[0, 64], [2, 64], [4, 64]]

    catalog.run(f"{bucket}/in", recipe=with_steps("{header: {length: 12}}"))
    assert list(s3.cat(s3.find(f"{folder}/previews")).values()) == [video[:12]]


def test_rows_that_were_merged_before_a_removal_or_another_publication_are_merged_again(
    catalog, folder, reds, tiny, with_steps
):
    catalog.run(reds, recipe=tiny)
    store = open_store(folder)
    with open_writer(store) as writer:
        with writer.transaction():
            writer.put_manifest(store.manifest().but(active=choose_recipe(store, str(with_steps("redness")))))
        runner = StepRunner(writer, RunSummary(), store.manifest().active)
        runner.add_all()
        results = [work.run_steps(jobs, runner.config, False, lambda: False) for jobs in iter(runner.next_batch, None)]
        merges = [work.merge([each], runner.config) for each in results]
        remove(writer, "a.mp4")
        for merged in merges:
            runner.take(merged)
        while again := runner.next_merge():
            runner.take(work.merge(again, runner.config))
    assert sorted(read(folder, "redness").red) == pytest.approx([120, 160, 200], abs=5)
    assert len(read(folder, "finished")) == 2


def test_a_video_that_kills_its_worker_costs_no_other(catalog, folder, tmp_path, tiny, with_steps, scheduler):
    for number in range(16):  # enough for batches of two
        write_video(tmp_path / "in" / f"{number}.mp4", [number])
    catalog.run(tmp_path / "in", recipe=tiny)
    (tmp_path / "kill 3.mp4").touch()
    summary = catalog.run(tmp_path / "in", recipe=with_steps("redness"), scheduler=scheduler)
    assert summary["examples"]["without_redness"] == [f"{tmp_path}/in/3.mp4: its worker was lost several times"]
    assert (summary["waiting"], len(read(folder, "redness"))) == ({"redness": 1}, 15)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("rednes", r"step rednes is not installed \(installed: .*redness"),
        ("{redness: {ofset: 1}}", "unknown key `ofset`; did you mean `offset`"),
        ("reddest", "needs the rows of redness"),
        ("clips", "uses this name"),
        ("objects", "set `objects:` outside `steps:`"),
        ("'os:system'", "should match pattern"),
    ],
)
def test_a_wrong_step_is_refused_before_any_work(catalog, folder, archive, with_steps, steps, message):
    with pytest.raises(reelmill.InputError, match=message):
        catalog.run(archive, recipe=with_steps(steps))
    assert not (folder / "reelmill.json").exists()


def test_the_contract_imports_no_heavy_library():
    script = "import sys, reelmill; reelmill.Step; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert not {"pyarrow", "numpy", "av", "prefect", "torch"}.intersection(loaded)
