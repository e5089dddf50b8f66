"""A new video's bytes leave the store once, however little room the workers have."""

import os
from collections import Counter
from pathlib import Path

import distributed
import fsspec
import pytest
from support.faulty_s3 import disturbed
from support.media import write_video
from support.tables import read

from reelmill.flows.runtime import shelves
from reelmill.tasks.ingest import kept

pytestmark = pytest.mark.usefixtures("samples")

VIDEOS = 6


def test_an_archive_larger_than_the_disk_is_fetched_once(bucket, catalog, folder, tmp_path, with_steps, monkeypatch):
    s3 = fsspec.filesystem("s3", use_listings_cache=False)
    for number in range(VIDEOS):
        video = write_video(tmp_path / f"{number}.mp4", [10 * number, 10 * number + 1]).read_bytes()
        s3.pipe_file(f"{bucket}/in/{number}.mp4", video)
        s3.pipe_file(f"{bucket}/in/{number}.srt", b"1\n00:00:00,500 --> 00:00:01,500\nHello\n")
        (tmp_path / f"fail {number}.mp4").touch()  # so that `redness` fails on each, and must not try twice
    sentences = tmp_path / "sentences.csv"
    sentences.write_text("video,sentence\n" + "".join(f"{number},a cat\n" for number in range(VIDEOS)))
    (recipe := with_steps("[motion, header, redness]")).write_text(f"{recipe.read_text()}shots: true\npreviews: true\n")
    gets = Counter()
    on_disk = []

    def count(exchange):
        if exchange.command == "GET" and exchange.path.endswith(".mp4"):
            gets[exchange.path] += 1

    def free_bytes(shelf):
        on_disk.append(len(os.listdir(shelf)))
        return max(4 - on_disk[-1], 0) * len(video)

    monkeypatch.setattr(kept, "free_bytes", free_bytes)
    with disturbed(count):
        summary = catalog.run(f"{bucket}/in", recipe=recipe, sentences=sentences, workers=1)
    assert list(gets.values()) == [1] * VIDEOS
    assert max(on_disk) <= 4
    done = ["thumbnails", "shots", "previews", "sprites", "sidecar_subtitles", "motion", "header"]
    assert summary["made"] == dict.fromkeys(done, VIDEOS)
    assert summary["waiting"] == {"redness": VIDEOS}
    assert sum(summary["reasons"]["without_redness"].values()) == VIDEOS
    thumbnails = read(folder, "thumbnails")
    assert list(thumbnails.sentence) == ["a cat"] * VIDEOS
    assert all((folder / preview).exists() for preview in thumbnails.preview)
    assert [len(read(folder, table)) for table in ("videos", "speech")] == [VIDEOS] * 2


def test_a_worker_of_another_machine_takes_the_copy_from_the_one_that_has_it(tmp_path, monkeypatch):
    monkeypatch.setattr(shelves, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(shelves.os, "access", lambda *_: False)
    (download := tmp_path / "video.mp4").write_bytes(data := os.urandom(2500))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, processes=False, protocol="tcp://", **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        holder, other = cluster.workers.values()
        shelf = shelves.shelf_of(holder, str(tmp_path), "run")
        shelf.put("a", str(download))
        with shelves.borrowed(other, shelf.kept[0]) as path:
            assert (Path(path).read_bytes(), Path(path).suffix, path == shelf.kept[0].path) == (data, ".mp4", False)
        shelves.discard(client, shelf.kept)
        with pytest.raises(FileNotFoundError), shelves.borrowed(other, shelf.kept[0]):
            pass
