"""Which videos are live, when there are several sources and they move."""

import shutil

import pytest
from support.media import write_video
from support.processes import cli
from support.tables import names, read

import reelmill
from reelmill.tasks.lifecycle import following


def paths(catalog):
    return sorted(hit["path"] for hit in catalog.search("a dog", by="video", top=100))


def titled(tmp_path, **titles):
    (file := tmp_path / "titles.csv").write_text("video,title\n" + "".join(f"{k},{v}\n" for k, v in titles.items()))
    return file


def test_a_run_on_one_source_leaves_an_unplugged_one_its_videos_and_sentences(catalog, folder, tmp_path, tiny):
    a = tmp_path / "a"
    b = tmp_path / "b"
    for number in range(12):
        write_video(a / f"v{number}.mp4", [number])
    catalog.run(a, recipe=tiny, sentences=titled(tmp_path, **{f"v{n}": f"title {n}" for n in range(12)}))
    catalog.run(shutil.copytree(a, b, ignore=shutil.ignore_patterns("v1?.mp4")))
    before = read(folder, "files").query("source == @b.__str__()").to_dict("records")
    b.rename(tmp_path / "shelf")
    for number in range(10):
        (a / f"v{number}.mp4").unlink()
    summary = catalog.run(a, prune=True)
    assert (summary["missing"], summary["pruned"]) == (0, 0)
    assert read(folder, "files").query("source == @b.__str__()").to_dict("records") == before
    assert len(paths(catalog)) == len(read(folder, "given_sentences")) == 12
    with pytest.raises(reelmill.InputError, match="10 of its videos have no other copy"):
        catalog.retire(b)
    assert len(catalog.retire(b, allow_missing=True, prune=True)["pruned"]) == 10
    assert names(paths(catalog)) == ["v10.mp4", "v11.mp4"]


@pytest.mark.parametrize("copied_first", [False, True])
def test_hits_follow_an_archive_to_its_new_mount_point(filled, folder, archive, tmp_path, copied_first):
    new = shutil.copytree(archive, tmp_path / "new")
    if copied_first:
        filled.run(new)
    shutil.rmtree(archive)
    archive.mkdir()
    summary = filled.run(new)
    assert paths(filled) == [str(new / name) for name in ("a.mp4", "b.mp4", "talks/c.mkv")]
    (advice,) = summary["notes"]
    cli(*advice.partition("retire it: reelmill ")[2].split())
    (new / "a.mp4").unlink()
    summary = filled.run(new)
    assert (summary["examples"], summary["notes"]) == ({"missing": [str(new / "a.mp4")]}, [])
    assert names(paths(filled)) == ["b.mp4", "c.mkv"]


def test_hits_follow_a_rename_even_in_a_partial_run(filled, archive):
    (archive / "a.mp4").rename(archive / "renamed.mp4")
    filled.run(archive, limit=5)
    assert names(paths(filled)) == ["b.mp4", "c.mkv", "renamed.mp4"]


def test_the_loss_guard_counts_files_that_a_failed_sync_overwrote(catalog, archive, tiny, tmp_path):
    files = [write_video(archive / f"{number}.mp4", [200 + number]) for number in range(6)]
    (recipe := tmp_path / "lenient.yaml").write_text(tiny.read_text() + "limits: {max_reject_share: 1}")
    catalog.run(archive, recipe=recipe)
    for file in files:
        file.write_bytes(b"")
    with pytest.raises(reelmill.RunFailedError, match="6 of its 9 videos are gone"):
        catalog.run(archive)
    assert len(paths(catalog)) == 9


@pytest.mark.parametrize("given_every_night", [False, True])
def test_a_sentence_survives_a_rename_and_then_an_export_under_the_new_name(
    filled, archive, tmp_path, given_every_night
):
    titles = titled(tmp_path, a="a rabbit")
    filled.run(archive, sentences=titles)
    nightly = {"sentences": titles if given_every_night else None, "prune": True}
    (archive / "a.mp4").rename(archive / "final.mp4")
    filled.run(archive, **nightly)
    write_video(archive / "final.mp4", [70, 71])
    summary = filled.run(archive, **nightly)
    assert (summary["pruned"], summary["unmatched_sentences"]) == (1, 0)
    assert filled.thumbnail("final")["sentence"] == "a rabbit"


def test_a_later_sentence_file_wins_though_the_clock_has_gone_back(filled, archive, tmp_path, monkeypatch):
    filled.run(archive, sentences=titled(tmp_path, a="first"))
    monkeypatch.setattr(following, "time", type("Clock", (), {"time": staticmethod(lambda: 1.0)}))
    filled.run(archive, sentences=titled(tmp_path, **{"a.mp4": "second"}))
    assert filled.thumbnail("a")["sentence"] == "second"


def test_nothing_is_pruned_in_a_run_whose_benchmark_fails(filled, folder, archive, tiny, tmp_path):
    benchmark = f"benchmarks: [{{name: own, captions: {titled(tmp_path, b='a dog')}, floor: {{R@1: 2}}}}]"
    (recipe := tmp_path / "strict.yaml").write_text(tiny.read_text() + benchmark)
    (archive / "a.mp4").unlink()
    with pytest.raises(reelmill.RunFailedError, match="worse than its floor"):
        filled.run(archive, recipe=recipe, prune=True)
    assert len(read(folder, "videos")) == 3


def test_source_code_and_bins_fail_no_run_and_large_leftovers_are_counted(catalog, folder, archive, tiny):
    for number in range(6):
        (archive / f"module{number}.ts").write_text("export const answer = 42;\n")
    write_video(archive / "@Recycle" / "deleted.mp4", [70])
    (archive / "take.braw").write_bytes(bytes(100))
    summary = catalog.run(archive, recipe=tiny)
    assert (summary["processed"], summary["rejected"], summary["passed_over"]) == (3, 0, {".braw": 1})
    assert read(folder, "rejects").empty
