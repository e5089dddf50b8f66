"""One file cannot hurt another, and no file is blamed for its surroundings."""

import contextlib
import errno
import os
import queue
import time
from pathlib import Path

import pytest
from support.media import aged, write_noisy_video, write_video
from support.tables import assert_same_rows, counts, every_table, names, read

import reelmill
from reelmill.data_catalog.location import Folder
from reelmill.tasks.decode import process
from reelmill.tasks.ingest import commit_buffer, extract, stalls
from reelmill.tasks.ingest.discover import discover
from reelmill.tasks.ingest.fetch import content_id


@pytest.fixture
def hostile(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    monkeypatch.setattr(process, "CHILD", "support.hostile_decoder")
    monkeypatch.setattr(process, "_idle", queue.SimpleQueue())


def test_a_decoder_that_crashes_hangs_or_eats_memory_costs_that_file_alone(
    catalog, folder, archive, tiny, hostile, monkeypatch
):
    for number, name in enumerate(["crash", "hang", "greedy", "once"]):
        write_video(archive / f"{name}.mp4", [100 + number, 1])
    recipe = folder.with_name("strict.yaml")
    recipe.write_text(tiny.read_text() + "limits: {decoder_timeout_s: 4, decoder_memory_gib: 0.4}\n")

    assert counts(catalog.run(archive, recipe=recipe)) == (4, 0, 3)
    reasons = {Path(row.path).stem: row.reason for row in read(folder, "rejects").itertuples()}
    assert reasons == {"crash": "crashed", "hang": "hung", "greedy": "out_of_memory"}
    assert counts(catalog.run(archive)) == (0, 7, 0)

    monkeypatch.undo()
    assert counts(catalog.run(archive, retry_rejects=True)) == (3, 4, 0)
    assert read(folder, "rejects").empty


def test_a_file_that_changes_during_the_run_waits(catalog, folder, archive, tiny, hostile):
    write_video(archive / "grow.mp4", [100, 101])
    summary = catalog.run(archive, recipe=tiny)
    assert (counts(summary), summary["pending"]) == ((3, 0, 0), 1)


@pytest.mark.parametrize("whole_folder", [False, True])
def test_a_file_that_goes_during_the_run_is_a_fault_only_if_its_folder_went_too(
    catalog, archive, tiny, monkeypatch, whole_folder
):
    def look_again(file, real=extract.look_again):
        (archive / ("talks/c.mkv" if whole_folder else "a.mp4")).unlink(missing_ok=True)
        return real(file)

    monkeypatch.setattr(extract, "look_again", look_again)
    with pytest.raises(reelmill.RunFailedError) if whole_folder else contextlib.nullcontext():
        catalog.run(archive, recipe=tiny)
    (run,) = catalog.status()["runs"]
    assert (counts(run), run["pending"]) == ((2, 0, 0), 1)


def test_a_new_truncated_file_waits_but_a_new_whole_one_does_not(catalog, folder, tmp_path, tiny):
    write_video(tmp_path / "in" / "whole.mp4", [1, 2], age_s=0)
    partial = write_video(tmp_path / "in" / "partial.mp4", range(20), options={"movflags": "+faststart"})
    partial.write_bytes(partial.read_bytes()[:-900])
    summary = catalog.run(tmp_path / "in", recipe=tiny)
    assert (counts(summary), summary["pending"]) == ((1, 0, 0), 1)
    aged(partial)
    assert counts(catalog.run(tmp_path / "in")) == (1, 1, 0)
    assert names(read(folder, "videos").query("truncated").path) == ["partial.mp4"]


def test_a_rejected_file_is_tried_again_when_it_changes(filled, folder, archive):
    (archive / "bad.mp4").write_text("not a video")
    (archive / "bad copy.mp4").write_text("not a video")
    assert counts(filled.run(archive)) == (0, 3, 2)
    write_video(archive / "bad.mp4", [77])
    (archive / "bad copy.mp4").unlink()
    assert counts(filled.run(archive)) == (1, 3, 0)
    assert read(folder, "rejects").empty


def test_too_many_rejects_fail_the_run_after_the_good_files_are_in(catalog, folder, archive, tiny):
    for number in range(5):
        (archive / f"bad{number}.mp4").write_text("x" * number)
    with pytest.raises(reelmill.RunFailedError, match="5 of 8 files were rejected") as failure:
        catalog.run(archive, recipe=tiny)
    assert failure.value.summary.processed == len(read(folder, "videos")) == 3


@pytest.mark.parametrize("code", [errno.EIO, errno.EACCES, errno.ESTALE])
def test_a_failing_mount_leaves_the_file_pending(catalog, folder, archive, tiny, monkeypatch, code):
    def fail_for_one(path):
        if path.endswith("a.mp4"):
            raise OSError(code, os.strerror(code))
        return content_id(path)

    monkeypatch.setattr(extract, "content_id", fail_for_one)
    with pytest.raises(reelmill.RunFailedError, match="could not be fetched") as failure:
        catalog.run(archive, recipe=tiny)
    assert (failure.value.summary.processed, failure.value.summary.pending) == (2, 1)
    assert read(folder, "rejects").empty
    monkeypatch.undo()
    assert counts(catalog.run(archive)) == (1, 2, 0)


def test_a_file_that_never_answers_is_left_pending(catalog, archive, tiny, tmp_path, monkeypatch):
    os.mkfifo(silent := tmp_path / "silent")
    monkeypatch.setattr(stalls, "PATIENCE_S", 2)
    monkeypatch.setattr(extract, "content_id", lambda path: content_id(silent if path.endswith("a.mp4") else path))
    with pytest.raises(reelmill.RunFailedError, match="could not be fetched") as failure:
        catalog.run(archive, recipe=tiny)
    silent.write_bytes(b"")
    assert (failure.value.summary.processed, failure.value.summary.rejected) == (2, 0)
    assert "no answer for 2 s; check its disk or mount" in failure.value.summary.examples["pending"][0]


def test_a_listing_may_be_slow_but_not_stand_still(archive, monkeypatch):
    def scandir(path, real=os.scandir):
        time.sleep(delay_s)
        return real(path)

    monkeypatch.setattr(stalls, "PATIENCE_S", 2)
    monkeypatch.setattr(os, "scandir", scandir)
    for number in range(5):
        (archive / f"empty-{number}").mkdir()
    delay_s = 0.4
    assert len(discover(str(archive)).files) == 3
    delay_s = 5
    with pytest.raises(reelmill.SurroundingsError, match=f"{archive}: no answer"):
        discover(str(archive))


def test_a_few_slow_faults_in_a_row_end_the_run(catalog, archive, tiny, monkeypatch):
    def time_out(path):
        tried.append(path)
        raise TimeoutError

    tried = []
    for number in range(40):
        (archive / f"{number}.mp4").write_text("never read")
    monkeypatch.setattr(extract, "content_id", time_out)
    monkeypatch.setattr(extract, "BATCH_SECONDS", 0)
    monkeypatch.setattr(commit_buffer, "LONG_S", 0)
    with pytest.raises(reelmill.RunFailedError, match="43 files could not be fetched"):
        catalog.run(archive, recipe=tiny, workers=2)
    assert 4 <= len(tried) < 20


@pytest.mark.parametrize("table", ["clips", "keyframes", "features", "files", "videos", "thumbnails"])
def test_a_full_disk_loses_and_doubles_nothing(filled, folder, archive, tiny, monkeypatch, table):
    write_video(archive / "d.mp4", [50, 51])
    reelmill.Catalog(whole := folder.with_name("whole")).run(archive, recipe=tiny)

    def move(self, name, to, real=Folder.move):
        if to.startswith(table):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(self, name, to)

    monkeypatch.setattr(Folder, "move", move)
    with pytest.raises(OSError, match="No space"):
        filled.run(archive)
    assert "rejects" not in every_table(folder)
    assert filled.verify()["ok"]
    monkeypatch.undo()
    filled.run(archive)
    assert_same_rows(folder, every_table(whole))


def interrupted_once(monkeypatch, at_clip):
    """Returns the clip at which each decoding starts."""
    starts = []

    def decode(request, real=extract.decode, **limits):
        starts.append(request.first_clip)
        for reply in real(request, **limits):
            if len(starts) == 1 and reply.index == at_clip:
                raise ConnectionError("the mount dropped")
            yield reply

    monkeypatch.setattr(extract, "decode", decode)
    return starts


def test_a_long_video_resumes_from_its_checkpoints(catalog, folder, tmp_path, tiny, monkeypatch):
    video = write_video(tmp_path / "long.mp4", range(23))
    reelmill.Catalog(whole := tmp_path / "whole").run(video, recipe=tiny)
    monkeypatch.setattr(extract, "CHECKPOINT_CLIPS", 5)
    starts = interrupted_once(monkeypatch, 17)
    with pytest.raises(reelmill.RunFailedError):
        catalog.run(video, recipe=tiny)
    catalog.run(video)
    assert starts == [0, 15]
    assert_same_rows(folder, every_table(whole))
    assert not list(folder.glob("_checkpoints/*"))


@pytest.mark.parametrize("resumed_in", ["int8", "fp32"])
def test_shared_int8_vectors_resume_as_they_were_and_never_pass_for_fp32(
    catalog, folder, tmp_path, tiny, quantised, monkeypatch, resumed_in
):
    video = write_noisy_video(tmp_path / "camera.mp4", [1] * 9 + [2] * 9 + [3] * 9)
    recipe = quantised if resumed_in == "int8" else tiny
    reelmill.Catalog(whole := tmp_path / "whole").run(video, recipe=recipe)
    features = read(whole, "features")
    assert set(features.precision) == {resumed_in}
    assert (features.vector.map(bytes).nunique() < 20) == (resumed_in == "int8")
    monkeypatch.setattr(extract, "CHECKPOINT_CLIPS", 5)
    starts = interrupted_once(monkeypatch, 24)
    with pytest.raises(reelmill.RunFailedError):
        catalog.run(video, recipe=quantised)
    catalog.run(video, recipe=recipe)
    assert starts == [0, 18 if resumed_in == "int8" else 0]
    assert_same_rows(folder, every_table(whole))
