import numpy as np
import pytest

from reelmill.data_catalog.store import MANIFEST, Store
from reelmill.tasks.search import sentence_cache

TEXTS = ["a", "bb", "ccc"]
VECTORS = [[1] * 4096, [2] * 4096, [3] * 4096]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REELMILL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def store_at(folder):
    folder.mkdir()
    (folder / MANIFEST).touch()
    return Store(str(folder))


def newly_encoded(store, shelf="model"):
    asked = []

    def encode(texts):
        asked.extend(texts)
        return np.array([[len(text)] * 4096 for text in texts], np.float32)

    assert sentence_cache.cached(store, shelf, encode, TEXTS).tolist() == VECTORS
    return asked


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:9000] + bytes(9000) + data[18000:],
        lambda data: data.replace(b"<f4", b"<f2"),
    ],
    ids=["empty", "cut", "zeroed", "header"],
)
def test_a_damaged_file_is_replaced(cache, folder, damage):
    store = store_at(folder)
    assert newly_encoded(store) == TEXTS
    (file,) = cache.rglob("*.npz")
    file.write_bytes(damage(file.read_bytes()))
    assert newly_encoded(store) == TEXTS
    assert newly_encoded(store) == []
    assert not file.exists()


def test_forgetting_empties_every_shelf_of_the_catalog_and_spares_other_catalogs(cache, tmp_path):
    ours, theirs, moved = (store_at(tmp_path / name) for name in ("ours", "theirs", "moved"))
    for store, shelf in [(ours, "model"), (ours, "model-int8"), (theirs, "model"), (moved, "model")]:
        newly_encoded(store, shelf)
    (tmp_path / "moved").rename(tmp_path / "elsewhere")
    (released := cache / "sentences" / "siglip2-160c4487").mkdir()
    (released / "a.npz").touch()
    (tmp_path / "link").symlink_to(ours.url)

    sentence_cache.forget(Store(str(tmp_path / "link")))
    assert len(list(cache.rglob("*.npz"))) == 1
    assert newly_encoded(theirs) == []


def test_a_cache_that_cannot_be_written_still_gives_vectors(cache, folder):
    cache.touch()  # unlike permissions, a file in the folder's place also stops root
    store = store_at(folder)
    assert newly_encoded(store) == TEXTS
    sentence_cache.forget(store)
