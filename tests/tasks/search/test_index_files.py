"""Files that vanish under a reader, and a cache that cannot be written.

Cutting a file short in place stands for NFS: a mapping then raises SIGBUS, as it does when another client replaces
the file. So those readers run in a forked process.
"""

import errno
import multiprocessing
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from support.made_catalog import add_videos, unit

from reelmill.data_catalog.mounts import is_on_own_disk
from reelmill.data_catalog.store import Store
from reelmill.tasks.search import index
from reelmill.tasks.search.corpus import open_corpus
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.query import Query

VIDEOS = {f"v{n}": unit(np.random.default_rng(n).normal(size=(200, 64))) for n in range(3)}


@pytest.fixture
def made(folder, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(index, "CODES_FROM_CLIPS", 500)
    add_videos(folder, tiny, VIDEOS)
    monkeypatch.setenv("REELMILL_CACHE", str(tmp_path / "cache"))
    return folder


def mount(monkeypatch, *shared):
    kinds = {"/": "ext4", **dict.fromkeys(map(str, shared), "nfs4")}
    mounts = [SimpleNamespace(mountpoint=point, fstype=kind) for point, kind in kinds.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)


def assert_finds_a_clip(corpus):
    best = Engine(corpus, vectors={"a": VIDEOS["v1"][150]}).search(Query(q="a"))[0]
    assert (best["video_id"], best["clip"]) == ("v1", 150)


def assert_survives(read):
    reader = multiprocessing.get_context("fork").Process(target=read, daemon=True)
    reader.start()
    reader.join(60)
    assert reader.exitcode == 0


def cut_short(files):
    files = list(files)
    assert files
    for file in files:
        os.truncate(file, 0)


def mapped_index_files():
    return [Path(area.path) for area in psutil.Process().memory_maps() if area.path.endswith(".arrow")]


def test_the_nearest_mount_says_whose_disk_it_is(tmp_path, monkeypatch):
    mount(monkeypatch, tmp_path / "nas")
    (tmp_path / "link").symlink_to(tmp_path / "nas" / "catalog")
    places = [tmp_path / "nas-copy", tmp_path / "nas" / "catalog", tmp_path / "link", "s3://bucket/catalog"]
    assert list(map(is_on_own_disk, places)) == [True, False, False, False]


def test_an_open_search_outlasts_its_index_on_a_shared_mount(made, tmp_path, monkeypatch):
    mount(monkeypatch, made)

    def read():
        corpus = open_corpus(Store(str(made)))
        cut_short(made.glob("_index/*/*/*.arrow"))
        assert_finds_a_clip(corpus)
        assert any(path.is_relative_to(tmp_path / "cache") for path in mapped_index_files())  # not held in memory

    assert_survives(read)


def test_an_index_on_this_machines_disk_is_not_copied_and_may_be_overwritten(made, tmp_path, monkeypatch):
    mount(monkeypatch)

    def read():
        assert_finds_a_clip(open_corpus(store := Store(str(made))))
        assert not list(tmp_path.glob("cache/**/*.arrow"))
        cut_short(made.glob("_index/*/*/*.arrow"))
        assert_finds_a_clip(open_corpus(store))

    assert_survives(read)


def test_a_shard_that_goes_under_its_reader_is_an_error_and_not_a_crash(made):
    def read():
        shard = Store(str(made)).open_shard("keyframes", "000000")
        cut_short(made.glob("keyframes/*.parquet"))
        with pytest.raises(OSError):
            shard.read(use_threads=False)

    assert_survives(read)


def test_a_shard_whose_handle_went_stale_is_read_again(made, monkeypatch):
    store = Store(str(made))

    def stale_once(name):
        monkeypatch.delattr(store, "map")
        raise OSError(errno.ESTALE, "Stale file handle")

    monkeypatch.setattr(store, "map", stale_once)
    assert store.read_shard("videos")["video_id"].to_pylist() == list(VIDEOS)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_catalog_is_searched_with_a_cache_that_cannot_be_written(made, tmp_path, monkeypatch, is_shared):
    (tmp_path / "cache").touch()  # which stops root too
    catalog = made if is_shared else shutil.copytree(made, tmp_path / "copy")
    mount(monkeypatch, made)
    assert_finds_a_clip(open_corpus(Store(str(catalog))))
