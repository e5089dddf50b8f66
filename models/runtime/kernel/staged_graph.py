"""An ONNX graph in stages, with one of our linear layers between each and the next."""

import itertools
from pathlib import Path

import numpy as np
import onnx

from reelmill.models.runtime.kernel import layout
from reelmill.models.runtime.onnx_graph import Graph, Operand, model_of


class StagedGraph(Graph):
    scales_blocks = True

    def __init__(self) -> None:
        super().__init__(int8=True)
        self._layers: list[np.ndarray] = []

    def heavy_linear(self, x: str, weight: np.ndarray, bias: Operand, *, after_gelu: bool = False) -> str:
        if isinstance(bias, str) or not layout.fits(weight):
            return super().heavy_linear(x, weight, bias, after_gelu=after_gelu)
        self._layers.append(layout.packed(weight, np.asarray(bias)))
        return self("Layer", x)

    def write_stages(self, folder: Path, graph: bytes) -> None:
        """A stage's first output is for the layer after it, and its first input is from the layer before."""
        whole = onnx.load_from_string(graph).graph
        nodes, constants = list(whole.node), {tensor.name: tensor for tensor in whole.initializer}
        known = {info.name: info for info in whole.input}
        cuts = [place for place, node in enumerate(nodes) if node.op_type == "Layer"]
        firsts = [whole.input[0].name, *(nodes[cut].output[0] for cut in cuts)]
        lasts = [*(nodes[cut].input[0] for cut in cuts), whole.output[0].name]

        def described(names: list[str]) -> list[onnx.ValueInfoProto]:
            floats = (onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in dict.fromkeys(names))
            return [known.get(info.name, info) for info in floats]

        for number, (after, before) in enumerate(itertools.pairwise([-1, *cuts, len(nodes)])):
            stage = nodes[after + 1 : before]
            used, made = ([name for node in stage for name in getattr(node, side)] for side in ("input", "output"))
            wanted_later = {name for node in nodes[before:] for name in node.input}
            inputs = described([firsts[number], *(name for name in used if name not in made and name not in constants)])
            outputs = described([lasts[number], *(name for name in made if name in wanted_later)])
            own = [constants[name] for name in used if name in constants]
            (folder / f"{number:03}.onnx").write_bytes(model_of(stage, inputs, outputs, own))
        for number, layer in enumerate(self._layers):
            np.save(folder / f"{number:03}.npy", layer)
