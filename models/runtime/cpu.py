"""Running a tower on the CPU with ONNX Runtime: converted once, and in int8 where that is faithful."""

import hashlib
import logging
import math
import os
import platform
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reelmill.models.encoders.contract import ModelError
from reelmill.models.runtime.conversions import load_converted
from reelmill.models.runtime.kernel.targets import simd_extensions

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

Run = Callable[[np.ndarray], np.ndarray]  # (batch, ...) -> (batch, dim)

GRAPH = "graph.onnx"
WEIGHTS = "weights"
FAITHFUL_COSINE = 0.97  # on synthetic pictures: sound kernels give 0.99, saturating ones far less
INPUT_TYPES = {"tensor(uint8)": np.uint8, "tensor(float16)": np.float16, "tensor(float)": np.float32}

log = logging.getLogger(__name__)


def session_of(graph: Path, *, threads: int = 1, arena: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = arena
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # the cores are wanted between runs
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def write_graph(folder: Path, graph: bytes | memoryview, weights: bytes | memoryview) -> None:
    (folder / GRAPH).write_bytes(graph)
    (folder / WEIGHTS).write_bytes(weights)


def converted_session(
    name: str, build: Callable[[], bytes], *, proof_length: int = 4, **options: Any
) -> onnxruntime.InferenceSession:
    """`proof_length` is how long the input that proves the model is, along each axis of free length."""

    def convert(folder: Path) -> None:
        from reelmill.models.runtime.onnx_graph import weights_apart

        write_graph(folder, *weights_apart(build(), WEIGHTS))

    def answer(session: onnxruntime.InferenceSession) -> Any:
        return session.run(None, {given.name: fixed_input(given, proof_length) for given in session.get_inputs()})

    return load_converted(name, convert, lambda folder: session_of(folder / GRAPH, **options), answer)


def fixed_input(given: onnxruntime.NodeArg, free_length: int = 1) -> np.ndarray:
    """Noise that is the same on every machine, and is quicker to make than numpy's generators are to import."""
    shape = [length if isinstance(length, int) else free_length for length in given.shape]
    if given.type == "tensor(int64)":  # indices
        return np.zeros(shape, np.int64)
    noise = np.frombuffer(hashlib.shake_128().digest(math.prod(shape)), np.uint8).reshape(shape)
    return (noise if given.type == "tensor(uint8)" else noise / 128 - 1).astype(INPUT_TYPES[given.type])


def converted(name: str, build: Callable[[], bytes], *, threads: int = 1) -> Run:
    session = converted_session(name, build, threads=threads)
    return item_by_item(lambda item: session.run(None, {"input": item})[0])


def item_by_item(run: Callable[[np.ndarray], np.ndarray]) -> Run:
    """That keeps activations in cache, and makes a vector independent of its neighbours."""
    return lambda batch: np.concatenate(list(map(run, batch)))


def fastest_faithful(name: str, paths: Sequence[str], load: Callable[[str], Run], side: int) -> str:
    """One of `paths`, or else fp32, by a short trial that is made once for each kind of CPU.

    Every CPU with native bf16 has faster int8, so bf16 is not tried.
    """

    def tried(path: str, pictures: np.ndarray) -> tuple[np.ndarray, float]:
        run = load(path)
        vectors = []
        seconds = []
        for picture in pictures:
            started = time.thread_time()
            vectors.append(run(picture[None, None])[0])
            seconds.append(time.thread_time() - started)
        return np.stack(vectors), min(seconds)

    def trial(folder: Path) -> None:
        pictures = synthetic_pictures(side)
        truth, least_s = tried("fp32", pictures)
        seconds = {"fp32": least_s}
        for path in paths:
            try:
                vectors, least_s = tried(path, pictures)
            except (ModelError, OSError, MemoryError):  # these may pass, and the choice is kept for good
                raise
            except Exception as error:
                log.warning("%s: %s does not run on this CPU (%s), so another path is used", name, path, error)
                continue
            if (vectors * truth).sum(axis=1).mean() >= FAITHFUL_COSINE:
                seconds[path] = least_s
        (folder / "path").write_text(min(seconds, key=seconds.__getitem__))

    cpu = "-".join([platform.machine(), *simd_extensions()[-1:], *paths, onnxruntime.__version__])
    return load_converted(f"{name}.{cpu}", trial, lambda folder: (folder / "path").read_text(), list)


def synthetic_pictures(side: int) -> np.ndarray:
    """Overlapping rectangles whose sizes follow a power law, as objects in photographs do."""
    random = np.random.default_rng(0)
    pictures = np.full((3, side, side, 3), 128, np.uint8)
    for picture in pictures:
        for size in np.sort(side / 40 / random.uniform(0.05, 1, 200))[::-1].astype(int):
            top, left = random.integers(side, size=2)
            picture[top : top + size + 1, left : left + 2 * size + 1] = random.integers(256, size=3)
    return pictures
