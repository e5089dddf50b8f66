"""Running what staged_graph.py wrote."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from reelmill.models.runtime import cpu
from reelmill.models.runtime.conversions import load_converted
from reelmill.models.runtime.kernel.linear import Linear

if TYPE_CHECKING:
    from reelmill.models.runtime.onnx_graph import Graph


def converted(name: str, build: Callable[["Graph"], bytes]) -> cpu.Run:
    def convert(folder: Path) -> None:
        from reelmill.models.runtime.kernel.staged_graph import StagedGraph

        (graph := StagedGraph()).write_stages(folder, build(graph))

    return cpu.item_by_item(load_converted(name, convert, _Stages, _Stages.answer))


class _Stage:
    def __init__(self, file: Path, following: "_Stage | None") -> None:
        # Arenas of their own would hold every stage's memory at once.
        self.session = cpu.session_of(file, arena=False)
        self.inputs: list[str] = [given.name for given in self.session.get_inputs()]
        self.outputs: list[str] = [made.name for made in self.session.get_outputs()]
        self.wanted_later: set[str] = {*following.inputs, *following.wanted_later} if following else set()


class _Stages:
    def __init__(self, folder: Path) -> None:
        self._stages: list[_Stage] = []
        for file in sorted(folder.glob("*.onnx"), reverse=True):
            self._stages.insert(0, _Stage(file, self._stages[0] if self._stages else None))
        self._layers = [Linear(np.load(file, mmap_mode="r")) for file in sorted(folder.glob("*.npy"))]

    def answer(self) -> np.ndarray:
        return self(cpu.fixed_input(self._stages[0].session.get_inputs()[0]))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values: dict[str, np.ndarray] = {}
        for stage, layer in itertools.zip_longest(self._stages, self._layers):
            values[stage.inputs[0]] = x
            made = stage.session.run(stage.outputs, {name: values[name] for name in stage.inputs})
            values.update(zip(stage.outputs, made, strict=True))
            # What is freed at once is used again while it is still in the cache.
            values = {name: value for name, value in values.items() if name in stage.wanted_later}
            x = layer(made[0]) if layer else made[0]
        return x
