"""Features as others publish them: a BigFile, or ActivityNet's HDF5."""

import json
import math
import os
import weakref
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.text_file import read_bytes, read_text

HDF5_SUFFIXES = (".hdf5", ".h5", ".hdf")
FRAMES_A_STEP = 8
FRAMES_A_WINDOW = 16
ROWS_AT_ONCE = 1024


class VectorFile:
    """(rows, dim) float32 on disk. It is read, not mapped: a mapped file that changes on NFS kills the process."""

    def __init__(self, path: Path, rows: int, dim: int) -> None:
        self._path = path
        self._rows = rows
        self._dim = dim
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self._rows)
        size = 4 * self._dim * (stop - start)
        data = os.pread(self._descriptor, size, 4 * self._dim * start)
        if len(data) < size:
            raise InputError(f"{self._path}: it was cut short while it was read; get it again")
        return np.frombuffer(data, "<f4").reshape(-1, self._dim)

    def __iter__(self) -> Iterator[np.ndarray]:
        for start in range(0, self._rows, ROWS_AT_ONCE):
            yield from self[start : start + ROWS_AT_ONCE]


def read_bigfile(folder: str) -> tuple[list[str], VectorFile]:
    """The ids, and their vectors."""
    shape = read_text(f"{folder}/shape.txt").split()
    ids = read_bytes(f"{folder}/id.txt").removeprefix(BOM_UTF8).split()
    if len(shape) != 2 or not all(number.isdecimal() and int(number) for number in shape):
        raise InputError(f"{folder}/shape.txt: it must hold two numbers, the rows and the dimensions; correct it")
    rows = int(shape[0])
    dim = int(shape[1])
    binary = Path(folder, "feature.bin")
    if len(ids) != rows:
        raise InputError(f"{folder}/id.txt: it has {len(ids):,} ids, and shape.txt says {rows:,}; get both again")
    if (size := binary.stat().st_size if binary.is_file() else 0) != 4 * rows * dim:
        raise InputError(f"{binary}: it has {size:,} bytes, and shape.txt implies {4 * rows * dim:,}; get it again")
    return [name.decode(errors="backslashreplace") for name in ids], VectorFile(binary, rows, dim)


def read_activitynet(path: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each video's (steps, dim) features."""
    import h5py

    try:
        with h5py.File(path) as file:
            for name, group in file.items():
                if not isinstance(group, h5py.Group) or getattr(group.get("c3d_features"), "ndim", 0) != 2:
                    raise InputError(f"{path}: it has no matrix {name}/c3d_features; give ActivityNet's C3D file")
                yield name, group["c3d_features"][:]
    except OSError as error:
        raise InputError(f"{path}: this is not a whole HDF5 file; get it again") from error


def read_durations(path: str) -> dict[str, float]:
    """From the JSON of ActivityNet or of ActivityNet Captions, under the ids that the HDF5 uses."""
    try:
        listed = json.loads(read_text(path))
        videos: Mapping[str, Mapping[str, float]] = listed.get("database", listed)
        durations = {f"v_{n}" if "database" in listed else n: float(video["duration"]) for n, video in videos.items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f'{path}: it does not give durations, as {{"v_id": {{"duration": 82.7}}}} does') from error
    return {name: seconds for name, seconds in durations.items() if seconds > 0}


def in_clips(steps: np.ndarray, duration_s: float, clip_s: float) -> np.ndarray:
    """The mean of the windows whose middle is in each clip, or else the nearest window."""
    middles_s = (np.arange(len(steps)) * FRAMES_A_STEP + FRAMES_A_WINDOW / 2) * duration_s / frames_of(steps)
    starts = np.searchsorted(middles_s, np.arange(math.ceil(duration_s / clip_s)) * clip_s)
    starts = np.minimum(starts, len(steps) - 1)
    counts = np.maximum(np.diff(starts, append=len(steps)), 1)
    return np.add.reduceat(steps, starts) / counts[:, None]


def frames_of(steps: np.ndarray) -> int:
    return (len(steps) - 1) * FRAMES_A_STEP + FRAMES_A_WINDOW


def locate(path: str) -> str:
    """The BigFile's folder, or the HDF5 file."""
    if not os.path.exists(path):
        raise InputError(f"{path}: no such file or folder; check the path, which must be local")
    folder = Path(path)
    if folder.name in ("feature.bin", "id.txt", "shape.txt"):
        return str(folder.parent)
    if folder.is_file() or (folder / "shape.txt").exists():
        return path
    found = [p for p in folder.iterdir() if p.suffix.lower() in HDF5_SUFFIXES and not p.name.startswith("PCA")]
    found += [shape.parent for shape in folder.glob("*/shape.txt")]
    if len(found) != 1:
        holds = f"several sets of features ({', '.join(sorted(p.name for p in found)[:4])})" if found else "no features"
        raise InputError(f"{path}: it holds {holds}; name one folder with shape.txt and feature.bin, or one HDF5 file")
    return str(found[0])
