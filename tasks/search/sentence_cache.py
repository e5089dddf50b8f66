"""Sentence vectors kept between runs, since a benchmark's captions are the same every night.

They lie in `sentences/<catalog>/<shelf>/*.npz`, with a shelf for each model, under hashes of the sentences.
"""

import hashlib
import io
import logging
import os
import shutil
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from reelmill.data_catalog.location import Folder, is_url
from reelmill.data_catalog.store import MANIFEST, Store
from reelmill.models.cache import cache_folder

FILE_SENTENCES = 256
OWNER = "catalog"  # a file that says whose folder this is

log = logging.getLogger(__name__)


def cached(store: Store, shelf: str, encode: Callable[[Sequence[str]], np.ndarray], texts: Sequence[str]) -> np.ndarray:
    """(texts, dim). Only those that the shelf lacks are encoded."""
    keys = [_digest(text) for text in texts]
    wanted = set(keys)
    found: dict[str, np.ndarray] = {}
    for path in (_folder_of(store) / shelf).glob("*.npz"):
        found |= _read(path, wanted)
    lacking = [row for row, key in enumerate(keys) if key not in found]
    for start in range(0, len(lacking), FILE_SENTENCES):
        rows = lacking[start : start + FILE_SENTENCES]
        new_keys = [keys[row] for row in rows]
        vectors = encode([texts[row] for row in rows])
        with suppress(OSError):  # a cache that is read-only or full only costs time
            _write(store, shelf, new_keys, vectors)
        found.update(zip(new_keys, vectors, strict=True))
    return np.stack([found[key] for key in keys])


def forget(store: Store) -> None:
    """Drop this catalog's vectors, and those with no known owner: it may have made them before a move or upgrade."""
    own = _folder_of(store)
    for folder in own.parent.glob("*/"):
        if folder == own or not _has_owner(folder):
            shutil.rmtree(folder, ignore_errors=True)
            if folder.exists():
                log.warning("%s: these cached sentence vectors could not be deleted; delete the folder", folder)


def _read(path: Path, wanted: set[str]) -> dict[str, np.ndarray]:
    """Nothing from a file that holds no wanted key. A damaged file is deleted."""
    try:
        with path.open("rb") as raw, np.load(raw) as file:
            keys = file["keys"].tolist()
            if wanted.isdisjoint(keys):
                return {}
            if file.zip.testzip() is None:  # numpy reads only as far as a header says, which may skip the checksum
                return dict(zip(keys, file["vectors"], strict=True))
    except Exception as error:  # zipfile and numpy fail in many ways
        log.debug("%s: %r", path, error)
    with suppress(OSError):
        path.unlink()
    return {}


def _write(store: Store, shelf: str, keys: list[str], vectors: np.ndarray) -> None:
    own = _folder_of(store)
    root = Folder(str(own.parent.absolute()))
    data = io.BytesIO()
    np.savez(data, keys=keys, vectors=vectors)
    root.write_whole(f"{own.name}/{OWNER}", os.fsencode(_location(store)))
    root.write_whole(f"{own.name}/{shelf}/{uuid.uuid4().hex}.npz", data.getvalue())


def _has_owner(folder: Path) -> bool:
    try:
        location = os.fsdecode((folder / OWNER).read_bytes())
    except OSError:
        return False
    return is_url(location) or os.path.exists(f"{location}/{MANIFEST}")


def _folder_of(store: Store) -> Path:
    return cache_folder() / "sentences" / _digest(_location(store))


def _location(store: Store) -> str:
    return store.url if is_url(store.url) else os.path.realpath(store.url)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
