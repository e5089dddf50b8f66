"""Running a tower on the CPU with ONNX Runtime: converted once, and in int8 where that is faithful."""

import os
import platform
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from reelmill.models.cache import cache_folder

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

Run = Callable[[np.ndarray], np.ndarray]  # (batch, ...) -> (batch, dim)

GRAPH_VERSION = 2  # raise it when a graph changes, so that cached ones are rebuilt
FAITHFUL_COSINE = 0.97  # on made-up pictures: sound kernels give 0.99, saturating ones far less


def session_of(graph: Path | bytes, *, threads: int = 1, arena: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = threads, arena
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # the cores are wanted between runs
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def converted(name: str, build: Callable[[], bytes], *, threads: int = 1) -> Run:
    session = session_of(cached(f"{name}.onnx", build), threads=threads)
    # One item at a time keeps activations in cache, and makes a vector independent of its neighbours.
    return lambda batch: np.concatenate([session.run(None, {"input": item})[0] for item in batch])


def best_precision(name: str, load: Callable[[str], Run], side: int) -> str:
    """Tried once for each kind of CPU. Every CPU with native bf16 has faster int8, so bf16 is not tried."""

    def trial() -> bytes:
        pictures, vectors, seconds = _test_pictures(side)[:, None], {}, {}
        for precision in ("fp32", "int8"):
            run = load(precision)
            run(pictures[:1])
            started = time.thread_time()
            vectors[precision] = run(pictures)
            seconds[precision] = time.thread_time() - started
        faithful = (vectors["int8"] * vectors["fp32"]).sum(axis=1).mean() >= FAITHFUL_COSINE
        return b"int8" if faithful and seconds["int8"] < seconds["fp32"] else b"fp32"

    features = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    cpu = "-".join([platform.machine(), *features[-1:], onnxruntime.__version__])
    return cached(f"{name}.{cpu}.precision", trial).read_text()


def _test_pictures(side: int) -> np.ndarray:
    """Overlapping rectangles whose sizes follow a power law, as objects in photographs do."""
    random = np.random.default_rng(0)
    pictures = np.full((3, side, side, 3), 128, np.uint8)
    for picture in pictures:
        for size in np.sort(side / 40 / random.uniform(0.05, 1, 200))[::-1].astype(int):
            top, left = random.integers(side, size=2)
            picture[top : top + size + 1, left : left + 2 * size + 1] = random.integers(256, size=3)
    return pictures


def cached(name: str, build: Callable[[], bytes]) -> Path:
    path = cache_folder() / f"graphs-{GRAPH_VERSION}" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not path.exists():
                unfinished = Path(f"{path}.part")
                unfinished.write_bytes(build())
                unfinished.replace(path)
    return path
