"""An ONNX graph in stages, with the kernel's blocks between them."""

import itertools
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from reelmill.models.runtime.kernel import layout
from reelmill.models.runtime.kernel.blocks import CACHE_LINE
from reelmill.models.runtime.kernel.stages import ARRAYS, PROGRAM
from reelmill.models.runtime.kernel.targets import Target
from reelmill.models.runtime.onnx_graph import Affine, Graph, MergeLimits, Norm, model_of

SILENT_BELOW = -6  # an MLP whose usual unit rests this far below zero has few that GELU lets through


class StagedGraph(Graph):
    has_blocks = True

    def __init__(self, target: Target) -> None:
        super().__init__(int8=True)
        self._target = target
        self._blocks: list[tuple[str, list[np.ndarray]]] = []
        self._heads = (1, target.lanes)

    def pixel_linear(self, x: str, weight: np.ndarray, offsets: np.ndarray) -> str:
        self._blocks.append(("embed", [*layout.for_pixels(self._target, weight), offsets.astype(np.float32)]))
        return self("Block", x)

    def attention_block(self, x: str, sizes: str, norm: Norm, qkv: Affine, out: Affine, heads: int) -> str:
        dim = len(out[0])
        self._heads = (heads, dim // heads)
        gains = np.repeat([(dim // heads) ** -0.5 * math.log2(math.e), 1, 1], dim)
        layers = [
            layout.packed(self._target, qkv[0] * gains[:, None], qkv[1] * gains),
            layout.packed(self._target, *out),
        ]
        self._blocks.append(("attention", [np.hstack(norm, dtype=np.float32), *layers]))
        return self("Block", x, sizes)

    def merge_block(self, x: str, sizes: str, guide: np.ndarray | None, limits: MergeLimits) -> list[str]:
        self._blocks.append(("merge", layout.for_merging(guide, *limits)))
        return self.multi("Block", 2, x, sizes)

    def mlp_block(self, x: str, norm: Norm, up: Affine, down: Affine) -> str:
        more = -len(up[0]) % self._target.chunk  # hidden units that stay at zero
        first = layout.packed(self._target, np.pad(up[0], [(0, more), (0, 0)]), np.pad(up[1], (0, more)))
        last = np.pad(down[0], [(0, 0), (0, more)]), down[1]
        if np.median(up[0] @ norm[1] + up[1]) < SILENT_BELOW:
            block, layers = "sparse_mlp", layout.for_sparse(*last)
        else:
            block, layers = "mlp", [layout.packed(self._target, *last, after_gelu=True)]
        self._blocks.append((block, [np.hstack(norm, dtype=np.float32), first, *layers]))
        return self("Block", x)

    def write_stages(self, folder: Path, graph: bytes) -> None:
        whole = onnx.load_from_string(graph).graph
        constants = {tensor.name: tensor for tensor in whole.initializer}
        known = {info.name: info for info in whole.input}
        nodes = list(whole.node)
        blocks = iter(self._blocks)
        stages: list[dict[str, Any]] = []

        def described(names: list[str]) -> list[onnx.ValueInfoProto]:
            return [known.get(n) or onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in names]

        with (folder / ARRAYS).open("wb") as file:

            def written(array: np.ndarray) -> list[Any]:
                offset = file.seek(-file.tell() % CACHE_LINE, 1)
                return [offset, file.write(array.tobytes()), array.dtype.name, array.shape]

            cuts = {cut for place, node in enumerate(nodes) if node.op_type == "Block" for cut in (place, place + 1)}
            for first, end in itertools.pairwise(sorted({0, *cuts, len(nodes)})):
                own = nodes[first:end]
                used = list(dict.fromkeys(name for node in own for name in node.input))
                made = [name for node in own for name in node.output]
                wanted = {whole.output[0].name, *(name for node in nodes[end:] for name in node.input)}
                inputs = [name for name in used if name not in made and name not in constants]
                outputs = [name for name in made if name in wanted]
                stage: dict[str, Any] = {"inputs": inputs, "outputs": outputs}
                if own[0].op_type == "Block":
                    stage["block"], arrays = next(blocks)
                    stage["outputs"] = made
                    stage["arrays"] = list(map(written, arrays))
                else:
                    stage["file"] = f"{len(stages):03}.onnx"
                    tensors = [constants[name] for name in used if name in constants]
                    (folder / stage["file"]).write_bytes(model_of(own, described(inputs), described(outputs), tensors))
                stages.append(stage)
        (folder / PROGRAM).write_text(json.dumps({"heads": self._heads, "stages": stages}))
