"""An ONNX graph's convolutional backbone in int8, with no calibration data."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import onnx
from onnxruntime import quantization

from reelmill.models.runtime import cpu

BACKBONE = ["Conv", "Add", "Relu", "MaxPool"]


def quantised(graph: bytes, side: int) -> bytes:
    """Up to the last convolution. Ranges come from synthetic pictures, and 7-bit weights cannot saturate any CPU."""
    feed = iter({"input": picture} for picture in cpu.synthetic_pictures(side))
    with tempfile.TemporaryDirectory() as folder:
        traced, plain, small = (Path(folder, f"{name}.onnx") for name in ("traced", "plain", "small"))
        traced.write_bytes(graph)
        quantization.quant_pre_process(traced, plain, skip_symbolic_shape=True)
        nodes = onnx.load(plain).graph.node
        convolutions = [node for node in nodes if node.op_type == "Conv"]
        backbone = []
        reached = {convolutions[0].input[0]}
        for node in nodes:
            if node.op_type in BACKBONE and reached.intersection(node.input) and node != convolutions[-1]:
                backbone.append(node.name)
                reached.update(node.output)
        quantization.quantize_static(
            plain,
            small,
            SimpleNamespace(get_next=lambda: next(feed, None)),
            op_types_to_quantize=BACKBONE,
            nodes_to_quantize=backbone,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return small.read_bytes()
