"""Reading a model's safetensors weights without torch, in one file or in shards, and of any float type."""

import importlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors


class Checkpoint:
    def __init__(self, files: Sequence[Path]) -> None:
        opened = [safetensors.safe_open(file, "numpy") for file in files]
        self._file_of = {name: file for file in opened for name in file.keys()}  # noqa: SIM118 (it is no dict)

    def read(self, name: str, rows: slice = slice(None)) -> np.ndarray:
        """In float32. Other rows stay on disk."""
        tensor = self._file_of[name].get_slice(name)
        if tensor.get_dtype() == "BF16":
            importlib.import_module("ml_dtypes")  # which teaches numpy the type
        return np.asarray(tensor[rows], np.float32)

    def parameters(self, prefix: str) -> int:
        shapes = (file.get_slice(name).get_shape() for name, file in self._file_of.items() if name.startswith(prefix))
        return sum(map(math.prod, shapes))
