"""A small builder for ONNX graphs, with int8 linear layers that need no calibration data."""

import io
import mmap
from typing import Any

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

from reelmill.models.runtime.kernel.layout import pair_safe_scales

Operand = str | np.ndarray | np.generic
Affine = tuple[np.ndarray, np.ndarray]  # weight (out, in) and bias (out,)
Norm = tuple[np.ndarray, np.ndarray, float]  # LayerNorm's gains, shifts and epsilon
MergeLimits = tuple[int, float, float]  # of merges, their cost, and a usual squared length: see kernel/merging.py
GELU_MINIMUM = 0.17  # in magnitude
GELU_ZERO_POINT = 20
APART_FROM_BYTES = 16_384


class Graph:
    has_blocks = False  # whether it runs whole blocks in the kernel, whose int8 scales are finer than one a token

    def __init__(self, *, int8: bool) -> None:
        self.int8 = int8
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def multi(self, operator: str, outputs: int, *operands: Operand, **attributes: Any) -> list[str]:
        domain, _, operator = operator.rpartition(":")
        names = [f"t{len(self._nodes)}_{i}" for i in range(outputs)]
        inputs = [self._name(operand) for operand in operands]
        self._nodes.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
        return names

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        return self.multi(operator, 1, *operands, **attributes)[0]

    def reshape(self, x: str, *shape: int) -> str:
        return self("Reshape", x, np.array(shape))

    def linear(self, x: str, weight: np.ndarray, bias: Operand) -> str:
        """Always fp32. `weight` is (out, in), as in torch."""
        return self("Add", self("MatMul", x, weight.T), bias)

    def pixel_linear(self, x: str, weight: np.ndarray, offsets: np.ndarray) -> str:
        """`x` holds whole levels from 0 to 255, and each of its rows has a row of `offsets`."""
        return self.linear(x, weight, offsets)

    def heavy_linear(self, x: str, weight: np.ndarray, bias: Operand, *, after_gelu: bool = False) -> str:
        """In int8, each token gets a scale of its own, because a few are a thousand times the rest."""
        if not self.int8:
            return self.linear(x, weight, bias)
        zero = GELU_ZERO_POINT if after_gelu else 128
        floor = GELU_MINIMUM * (255 - zero) / zero if after_gelu else 1e-6
        peak = self("ReduceMax", x if after_gelu else self("Abs", x), np.array([-1]))
        peak = self("Max", peak, np.float32(floor))
        coding = np.float32(1 / (255 - zero)), np.uint8(zero)
        codes = self("QuantizeLinear", self("Mul", x, self("Reciprocal", peak)), *coding)
        scales = pair_safe_scales(weight)
        scaled = weight / scales[:, None]
        weight_codes = np.rint(scaled).astype(np.int8)
        product = self("com.microsoft:MatMulIntegerToFloat", codes, weight_codes.T, coding[0], scales, coding[1])
        return self("Add", self("Mul", product, peak), bias)

    def centred_linear(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """What all tokens share goes through fp32, because its rounding errors would add up rather than cancel."""
        if not self.int8:
            return self.linear(x, weight, bias)
        mean = self("ReduceMean", x, np.array([0]))
        return self.heavy_linear(self("Sub", x, mean), weight, self.linear(mean, weight, bias))

    def attention_block(self, x: str, sizes: str, norm: Norm, qkv: Affine, out: Affine, heads: int) -> str:
        raise NotImplementedError

    def merge_block(self, x: str, sizes: str, guide: np.ndarray | None, limits: MergeLimits) -> list[str]:
        """The tokens that are left, and their sizes. `guide` leads from standardised tokens to the head's logits."""
        raise NotImplementedError

    def mlp_block(self, x: str, norm: Norm, up: Affine, down: Affine) -> str:
        raise NotImplementedError

    def to_bytes(self, given: str, example: np.ndarray, result: str, *, batched: bool = False) -> bytes:
        kind = helper.np_dtype_to_tensor_dtype(example.dtype)
        inputs = [
            helper.make_tensor_value_info(given, kind, ("batch", *example.shape[1:]) if batched else example.shape)
        ]
        outputs = [helper.make_tensor_value_info(result, onnx.TensorProto.FLOAT, None)]
        return model_of(self._nodes, inputs, outputs, self._constants)

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        values = np.asarray(operand, dtype=np.float32 if operand.dtype.kind == "f" else None)
        self._constants.append(numpy_helper.from_array(values, f"c{len(self._constants)}"))
        return self._constants[-1].name


def model_of(nodes: list[Any], inputs: list[Any], outputs: list[Any], constants: list[Any]) -> bytes:
    graph = helper.make_graph(nodes, "tower", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def weights_apart(graph: bytes, file_name: str) -> tuple[bytes, bytes]:
    """The graph, and the file in which it then finds its weights. ONNX Runtime loads those without copying them."""
    model = onnx.load_from_string(graph)
    weights = io.BytesIO()
    for tensor in model.graph.initializer:
        if len(data := tensor.raw_data) >= APART_FROM_BYTES:
            offset = weights.seek(-weights.tell() % mmap.PAGESIZE, io.SEEK_CUR)
            external_data_helper.set_external_data(tensor, file_name, offset, weights.write(data))
            tensor.ClearField("raw_data")
    return model.SerializeToString(), weights.getvalue()
