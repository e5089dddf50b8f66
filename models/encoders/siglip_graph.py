"""SigLIP's two towers (Zhai et al., 2023; Tschannen et al., 2025) as ONNX graphs, straight from the weights.

In fp32 they compute what transformers computes. Three things make the int8 picture tower fast and faithful:
- Activations are scaled token by token, after moving part of each channel's range between them and the
  weights, as in SmoothQuant (Xiao et al., 2023) but from the weights alone.
- The later layers merge similar tokens, as in ToMe (Bolya et al., 2023). We match by distance in the residual
  stream and not by attention keys, which halves the error, and spare the tokens that the pooling head wants.
  The kernel weighs every pair of tokens; ONNX Runtime, as ToMe does, only the even with the odd.
- The head's one query is constant, so its key projection folds into a (dim, heads) matrix.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import TensorProto

from reelmill.models.runtime.onnx_graph import Affine, Graph, Norm

Weights = Callable[[str], np.ndarray]
Config = Mapping[str, Any]  # one tower's, as transformers names it
Linear = Callable[[str, np.ndarray, np.ndarray], str]

FLOAT = TensorProto.FLOAT
INT64 = TensorProto.INT64
ACTIVATIONS = {"gelu_pytorch_tanh": "com.microsoft:FastGelu", "gelu_new": "com.microsoft:FastGelu", "gelu": "Gelu"}
BALANCE = 0.125
UNEVEN_NORM = "encoder.layers.0.layer_norm2"  # a few of its channels drown the rest, unless its own gains count too
# For each layer of the 12-layer, 196-token tower: the most tokens to merge away, and the highest cost to pay.
# The cost limit spares detailed pictures, such as text. Layer 5 is left alone, because there the model picks
# the tokens that will hold its summary. Towers of other shapes are untuned and merge nothing.
MERGES = {
    (12, 196): {
        2: (16, 3),
        3: (16, 3.5),
        4: (16, 4),
        6: (40, 13),
        7: (24, 17),
        8: (16, 26),
        9: (20, np.inf),
        10: (20, np.inf),
        11: (24, np.inf),
    }
}
HEAD_GUIDES_FROM_LAYER = 9
# The same for the kernel, where a cost is a share of a usual token's squared length. Text makes tokens long, so the
# third number bounds that length. Merging in more layers takes more time than it saves.
KERNEL_MERGES = {
    (12, 196): {2: (26, 0.04, 80), 4: (25, 0.06, 90), 6: (80, 0.105, 115), 9: (55, 0.23, 300), 10: (35, 0.32, 550)}
}
KERNEL_GUIDED_FROM_LAYER = 6


class _Tower:
    def __init__(self, graph: Graph, weights: Weights, config: Config) -> None:
        self.graph = graph
        self.weights = weights
        self.layers = config["num_hidden_layers"]
        self.heads = config["num_attention_heads"]
        self.epsilon = config["layer_norm_eps"]
        self.activation = ACTIVATIONS[config["hidden_act"]]
        self.positions = weights("embeddings.position_embedding.weight")  # (tokens, dim)
        self.dim = self.positions.shape[1]

    def affine(self, name: str) -> Affine:
        return self.weights(f"{name}.weight"), self.weights(f"{name}.bias")

    def norm(self, x: str, name: str) -> str:
        return self.normalised(x, (*self.affine(name), self.epsilon))

    def balanced(self, norm: str, weight: np.ndarray, bias: np.ndarray) -> tuple[Norm, Affine]:
        """Channels that the layer weighs heavily are magnified before rounding, and their weights shrunk."""
        scale, shift = self.affine(norm)
        gain = (np.square(weight).mean(axis=0) + 1e-12) ** BALANCE
        if self.graph.has_blocks and norm == UNEVEN_NORM:
            gain /= (np.abs(scale) + 1e-4) ** (2 * BALANCE)
        return (scale * gain, shift * gain, self.epsilon), (weight / gain, bias)

    def normalised(self, x: str, norm: Norm) -> str:
        return self.graph("LayerNormalization", x, *norm[:2], epsilon=norm[2])

    def linears(self, layer: int) -> tuple[Linear, Linear, Linear]:
        """How to compute the attention's input, the MLP's input and the MLP's output."""
        g = self.graph
        # On flat pictures, such as title cards, the first layer would make most of the rounding error.
        if layer == 0:
            return g.centred_linear, g.linear, g.centred_linear
        return g.heavy_linear, g.heavy_linear, functools.partial(g.heavy_linear, after_gelu=True)

    def attention_weights(self, layer: int) -> tuple[Norm, Affine, Affine]:
        name = f"encoder.layers.{layer}"
        parts = zip(*(self.affine(f"{name}.self_attn.{part}_proj") for part in "qkv"), strict=True)
        norm, into = self.balanced(f"{name}.layer_norm1", *map(np.concatenate, parts))
        return norm, into, self.affine(f"{name}.self_attn.out_proj")

    def mlp_weights(self, layer: int) -> tuple[Norm, Affine, Affine]:
        name = f"encoder.layers.{layer}"
        return *self.balanced(f"{name}.layer_norm2", *self.affine(f"{name}.mlp.fc1")), self.affine(f"{name}.mlp.fc2")

    def attention(self, x: str, layer: int, sizes: str | None = None) -> str:
        g = self.graph
        width = self.dim // self.heads
        norm, into, out = self.attention_weights(layer)
        qkv = self.linears(layer)[0](self.normalised(x, norm), *into)
        q, k, v = g.multi("Split", 3, g.reshape(qkv, -1, 3 * self.heads, width), axis=1, num_outputs=3)
        by_head = functools.partial(g, "com.microsoft:FusedMatMul", transBatchB=1)  # with no copy to transpose
        logits = by_head(q, k, transBatchA=1, transB=1, alpha=width**-0.5)  # (heads, tokens, tokens)
        if sizes:
            logits = g("Add", logits, g.reshape(g("Log", sizes), -1))
        mixed = g.reshape(g("Transpose", by_head(g("Softmax", logits), v), perm=[1, 0, 2]), -1, self.dim)
        return g("Add", x, g.heavy_linear(mixed, *out))

    def mlp(self, x: str, layer: int) -> str:
        g = self.graph
        norm, up, down = self.mlp_weights(layer)
        _, linear_up, linear_down = self.linears(layer)
        hidden = g(self.activation, linear_up(self.normalised(x, norm), *up))
        return g("Add", x, linear_down(hidden, *down))


def text_graph(g: Graph, weights: Weights, config: Config) -> bytes:
    """Takes token plus position embeddings, (tokens, dim): the 256,000-row table stays on disk.

    Their number is free, so that a few can prove the weights in a fraction of a query's time.
    """
    tower = _Tower(g, weights, config)
    x = "input"
    for layer in range(tower.layers):
        x = tower.attention(x, layer)
        if layer == tower.layers - 1:
            x = g("Gather", x, np.array([-1]))  # only the last token is read out
        x = tower.mlp(x, layer)
    vector = g.linear(tower.norm(x, "final_layer_norm"), *tower.affine("head"))
    return g.to_bytes("input", tower.positions, g("LpNormalization", vector), batched=True)


def picture_graph(g: Graph, weights: Weights, config: Config) -> bytes:
    """Takes one picture, (1, side, side, 3) uint8."""
    tower = _Tower(g, weights, config)
    tokens = len(tower.positions)
    kernel, bias = tower.affine("embeddings.patch_embedding")
    patch = kernel.shape[-1]
    grid = round(tokens**0.5)
    # In boustrophedon order, even and odd tokens form a chessboard, so all four neighbours can merge.
    order = np.arange(tokens).reshape(grid, grid)
    order[1::2] = order[1::2, ::-1].copy()
    side = config["image_size"]
    pixels = "input"
    if side % patch:  # the strided convolution never reaches the last rows and columns
        pixels = g("Slice", pixels, np.array([0, 0]), np.array([grid * patch] * 2), np.array([1, 2]))
    patches = g("Transpose", g.reshape(pixels, grid, patch, grid, patch * 3), perm=[0, 2, 1, 3])
    patches = g("Cast", g("Gather", g.reshape(patches, tokens, -1), order.ravel()), to=FLOAT)
    kernel = kernel.transpose(0, 2, 3, 1).reshape(tower.dim, -1)
    offsets = bias - kernel.sum(axis=1) + tower.positions[order.ravel()]  # pixels map to [-1, 1]
    x = g.pixel_linear(patches, kernel / 127.5, offsets)
    x, sizes = (_layers_in_kernel if g.has_blocks else _layers)(tower, x)
    vector = g("LpNormalization", _pool(tower, x, sizes))
    return g.to_bytes("input", np.zeros((1, side, side, 3), np.uint8), vector)


def _layers_in_kernel(tower: _Tower, x: str) -> tuple[str, str | None]:
    g = tower.graph
    merges = KERNEL_MERGES.get((tower.layers, len(tower.positions)), {})
    guide = _pooling_keys(tower).T * tower.weights("post_layernorm.weight")
    sizes = g("Identity", np.ones(len(tower.positions)))
    for layer in range(tower.layers):
        x = g.attention_block(x, sizes, *tower.attention_weights(layer), tower.heads)
        if layer in merges:
            x, sizes = g.merge_block(x, sizes, guide if layer >= KERNEL_GUIDED_FROM_LAYER else None, merges[layer])
        x = g.mlp_block(x, *tower.mlp_weights(layer))
    return x, g.reshape(sizes, -1, 1)


def _layers(tower: _Tower, x: str) -> tuple[str, str | None]:
    g = tower.graph
    tokens = len(tower.positions)
    merges = MERGES.get((tower.layers, tokens), {}) if g.int8 else {}
    sizes = None  # (tokens, 1): how many patches each token stands for
    for layer in range(tower.layers):
        x = tower.attention(x, layer, sizes)
        if layer in merges:
            sizes = sizes or g("Identity", np.ones((tokens, 1)))
            worth = sizes
            if layer >= HEAD_GUIDES_FROM_LAYER:
                wanted = g("ReduceMean", _pooling_weights(tower, x, sizes), np.array([0]))
                worth = g("Sqrt", g("Mul", g.reshape(wanted, -1, 1), sizes))
            x, sizes = _merge(g, x, sizes, worth, *merges[layer])
        x = tower.mlp(x, layer)
    return x, sizes


def _merge(g: Graph, x: str, sizes: str, worth: str, most: int, max_cost: float) -> tuple[str, str]:
    """Fold the even tokens that cost least (Ward's criterion) into their nearest odd tokens."""
    tokens = g("Shape", x, end=1)
    even, odd = (g("Range", np.int64(first), g("Squeeze", tokens), np.int64(2)) for first in (0, 1))

    def pairwise(column: str) -> str:
        return g("Add", g("Gather", column, even), g.reshape(g("Gather", column, odd), 1, -1))

    products = g("com.microsoft:FusedMatMul", g("Gather", x, even), g("Gather", x, odd), transB=1, alpha=2.0)
    distances = g("Sub", pairwise(g("ReduceSumSquare", x, np.array([1]))), products)
    costs = g("Div", distances, pairwise(g("Reciprocal", worth)))  # (even, odd)
    cheapest = g("ReduceMin", costs, np.array([1]), keepdims=0)
    affordable = g("ReduceSum", g("Cast", g("Less", cheapest, np.float32(max_cost)), to=INT64))
    count = g("Min", g("Max", affordable, np.int64(1)), np.int64(most), g("Div", tokens, np.int64(3)))
    leaving = g.multi("TopK", 2, cheapest, count, largest=0)[1]
    partners = g("Gather", odd, g("Gather", g("ArgMin", costs, axis=1, keepdims=0), leaving))
    leaving = g("Gather", even, leaving)
    gone = g("ScatterElements", g("ConstantOfShape", tokens), leaving, g("Expand", np.float32(1), count))
    staying = g.multi("TopK", 2, gone, g("Sub", tokens, count), largest=0)[1]

    def summed(values: str) -> str:
        moved = g("Gather", values, leaving)
        total = g("ScatterND", values, g.reshape(partners, -1, 1), moved, reduction="add")
        return g("Gather", total, staying)

    merged_sizes = summed(sizes)
    return g("Div", summed(g("Mul", x, sizes)), merged_sizes), merged_sizes


def _head_projections(tower: _Tower) -> list[Affine]:
    parts = (np.split(tower.weights(f"head.attention.in_proj_{part}"), 3) for part in ("weight", "bias"))
    return list(zip(*parts, strict=True))


def _pooling_keys(tower: _Tower) -> np.ndarray:
    """(dim, heads): from a normalised token to its logits in the head."""
    query, key, _ = _head_projections(tower)
    probe = (query[0] @ tower.weights("head.probe").ravel() + query[1]).reshape(tower.heads, -1)
    keys = key[0].reshape(tower.heads, -1, tower.dim)
    return np.asarray(np.einsum("hw,hwd->dh", probe, keys) * probe.shape[1] ** -0.5)


def _pooling_weights(tower: _Tower, x: str, sizes: str | None) -> str:
    """How much each of the head's attention heads takes from each token, (heads, tokens)."""
    g = tower.graph
    logits = g("MatMul", tower.norm(x, "post_layernorm"), _pooling_keys(tower))
    return g("Softmax", g("Transpose", g("Add", logits, g("Log", sizes)) if sizes else logits))


def _pool(tower: _Tower, x: str, sizes: str | None) -> str:
    g = tower.graph
    weight, bias = _head_projections(tower)[2]
    pooled = g("MatMul", _pooling_weights(tower, x, sizes), tower.norm(x, "post_layernorm"))  # (heads, dim)
    per_head = weight.reshape(tower.heads, -1, tower.dim).transpose(0, 2, 1)
    values = g("Add", g.reshape(g("MatMul", g.reshape(pooled, tower.heads, 1, -1), per_head), 1, -1), bias)
    x = g.linear(values, *tower.affine("head.attention.out_proj"))
    if g.has_blocks:
        norm, up = tower.balanced("head.layernorm", *tower.affine("head.mlp.fc1"))
        return g.mlp_block(x, norm, up, tower.affine("head.mlp.fc2"))
    normal = tower.norm(x, "head.layernorm")
    hidden = g(tower.activation, g.linear(normal, *tower.affine("head.mlp.fc1")))
    return g("Add", x, g.linear(hidden, *tower.affine("head.mlp.fc2")))
