"""Running what staged_graph.py wrote."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from reelmill.models.runtime import cpu
from reelmill.models.runtime.conversions import load_converted
from reelmill.models.runtime.kernel.blocks import Kernel, aligned
from reelmill.models.runtime.kernel.targets import Target

if TYPE_CHECKING:
    from reelmill.models.runtime.onnx_graph import Graph

PROGRAM = "program.json"
ARRAYS = "weights"

Stage = Callable[..., list[np.ndarray]]


def converted(name: str, build: Callable[["Graph"], bytes], target: Target) -> cpu.Run:
    def convert(folder: Path) -> None:
        from reelmill.models.runtime.kernel.staged_graph import StagedGraph

        (graph := StagedGraph(target)).write_stages(folder, build(graph))

    return cpu.item_by_item(load_converted(name, convert, lambda folder: _Stages(folder, target), _Stages.answer))


class _Stages:
    def __init__(self, folder: Path, target: Target) -> None:
        program = json.loads((folder / PROGRAM).read_text())
        self._plans: list[dict[str, Any]] = program["stages"]
        self._kernel = Kernel(target, *program["heads"])
        # Read and not mapped, so that they get huge pages, and a shared disk cannot take them away.
        self._arrays = aligned((folder / ARRAYS).stat().st_size)
        with (folder / ARRAYS).open("rb") as file:
            file.readinto(self._arrays.data)
        # Arenas of their own would hold every stage's memory at once.
        self._sessions = {file.name: cpu.session_of(file, arena=False) for file in sorted(folder.glob("*.onnx"))}
        self._stages = list(map(self._stage, self._plans))
        self._last_use = {name: number for number, plan in enumerate(self._plans) for name in plan["inputs"]}

    def _stage(self, plan: dict[str, Any]) -> Stage:
        if session := self._sessions.get(plan.get("file", "")):
            return lambda *inputs: session.run(plan["outputs"], dict(zip(plan["inputs"], inputs, strict=True)))
        block = getattr(self._kernel, plan["block"])
        arrays = [
            self._arrays[offset : offset + size].view(kind).reshape(shape)
            for offset, size, kind, shape in plan["arrays"]
        ]
        return lambda x, *more: block(x, arrays, *more)

    def answer(self) -> np.ndarray:
        return self(cpu.fixed_input(self._sessions[self._plans[0]["file"]].get_inputs()[0]))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values = {self._plans[0]["inputs"][0]: x}
        for number, (plan, stage) in enumerate(zip(self._plans, self._stages, strict=True)):
            made = stage(*(values[name] for name in plan["inputs"]))
            values.update(zip(plan["outputs"], made, strict=True))
            # What is freed at once is used again while it is still in the cache.
            values = {name: value for name, value in values.items() if self._last_use.get(name, 0) > number}
        return made[0]
