"""Silero's voice detector, from the weights in its package.

Its own graph convolves each frame's four columns apart from the other frames. Here each convolution is one matrix
product over all the frames, which gives the same probabilities sooner.
"""

from importlib.metadata import distribution

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reelmill.models.runtime.cpu import converted_session

FRAME = 512  # samples at 16 kHz
CONTEXT = 64  # samples before a frame, and mirrored after it
FFT = 256
COLUMNS = 4
STRIDES = (1, 2, 2, 1)
GRAPH = "silero_vad/data/silero_vad_16k_sequence.onnx"


class Silero:
    def __init__(self) -> None:
        self._session = converted_session(f"silero-vad-{distribution('silero-vad').version}", _graph)

    def probabilities(self, samples: np.ndarray) -> np.ndarray:
        """That each frame is speech, from float32 between -1 and 1. The last frame is filled with silence."""
        frames = sliding_window_view(np.pad(samples, (CONTEXT, -len(samples) % FRAME)), CONTEXT + FRAME)[::FRAME]
        mirrored = np.concatenate([frames, frames[:, -2 : -2 - CONTEXT : -1]], axis=1)
        columns = sliding_window_view(mirrored, FFT, axis=1)[:, :: FFT // 2]
        return np.asarray(self._session.run(None, {"columns": np.ascontiguousarray(columns)})[0])


def _graph() -> bytes:
    import onnx
    from onnx import helper, numpy_helper

    given = onnx.load(str(distribution("silero-vad").locate_file(GRAPH))).graph
    weights = {each.name: numpy_helper.to_array(each) for each in given.initializer}
    (lstm,) = (node for node in given.node if node.op_type == "LSTM")
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def op(kind: str, *inputs: str | np.ndarray, **attributes: int) -> str:
        names = []
        for each in inputs:
            if not isinstance(each, str):
                constants.append(numpy_helper.from_array(each, f"constant{len(constants)}"))
            names.append(each if isinstance(each, str) else constants[-1].name)
        nodes.append(helper.make_node(kind, names, [f"node{len(nodes)}"], **attributes))  # type: ignore[arg-type]
        return str(nodes[-1].output[0])

    parts = [op("MatMul", "columns", basis.T) for basis in np.split(weights["stft.forward_basis_buffer"][:, 0], 2)]
    x = op("Flatten", op("Sqrt", op("Add", *(op("Mul", part, part) for part in parts))))
    columns = COLUMNS
    for layer, stride in enumerate(STRIDES):
        matrix = _as_matrix(weights[f"encoder.{layer}.weight"], columns, stride)
        columns = -(-columns // stride)
        x = op("Relu", op("Gemm", x, matrix, np.tile(weights[f"encoder.{layer}.bias"], columns)))
    width = weights["output.weight"].size
    x = op("LSTM", op("Unsqueeze", x, np.array([1])), *(weights[name] for name in lstm.input[1:4]), hidden_size=width)
    x = op("Gemm", op("Relu", op("Flatten", x)), weights["output.weight"][0], weights["output.bias"])
    x = op("Reshape", op("Sigmoid", x), np.array([-1]))
    source = helper.make_tensor_value_info("columns", onnx.TensorProto.FLOAT, ["frames", COLUMNS, FFT])
    result = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, ["frames"])
    graph = helper.make_graph(nodes, "silero", [source], [result], constants)
    return bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10).SerializeToString()
    )


def _as_matrix(kernel: np.ndarray, columns: int, stride: int) -> np.ndarray:
    """A convolution (outputs, inputs, 3) that pads by one, as (columns * inputs, new columns * outputs)."""
    outputs, inputs, width = kernel.shape
    starts = range(0, columns, stride)
    matrix = np.zeros((columns + 2, inputs, len(starts), outputs), np.float32)
    for column, start in enumerate(starts):
        matrix[start : start + width, :, column] = kernel.T
    return matrix[1:-1].reshape(columns * inputs, -1)
