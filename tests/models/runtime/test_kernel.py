from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from reelmill.models.runtime.kernel import layout, linear, stages

pytestmark = pytest.mark.skipif(not linear.is_supported(), reason="it needs Linux and a CPU with AVX2")


def error(x, weight, bias=None):
    """Of each row, as a share of its length."""
    bias = np.zeros(len(weight)) if bias is None else bias
    true = x.astype(float) @ weight.T + bias
    found = linear.Linear(layout.packed(weight, bias))(x)
    return np.linalg.norm(found - true, axis=1) / np.linalg.norm(true, axis=1)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 64, 64), (5, 128, 48), (7, 768, 64), (196, 3072, 96)])
def test_it_agrees_with_floats_whatever_the_size_of_each_row(rows, inputs, outputs):
    random = np.random.default_rng(rows)
    x = random.normal(size=(rows, inputs)) * 10 ** random.uniform(-4, 4, (rows, 1))
    assert error(x, random.normal(size=(outputs, inputs)), random.normal(size=outputs)).max() < 0.03


@pytest.mark.parametrize("inputs", [64, layout.MOST_INPUTS // 64 * 64])
@pytest.mark.parametrize("in_a_block", [1, 2, 3, 8, 32])
def test_no_sum_overflows_where_inputs_and_weights_line_up(inputs, in_a_block):
    random = np.random.default_rng(0)
    signs = np.vstack([np.ones(inputs), random.choice([-1, 1], (7, inputs))])
    patterns = signs * (np.arange(inputs) % 64 // 4 * 2 + np.arange(inputs) % 2 < in_a_block)
    both = np.vstack([patterns, -patterns])
    found = linear.Linear(layout.packed(both, np.zeros(16)))(both)
    np.testing.assert_allclose(found, both @ both.T, rtol=0.03)


def test_an_outlier_coarsens_only_its_own_block():
    random = np.random.default_rng(0)
    x = random.normal(size=(4, 768))
    weight = random.normal(size=(32, 768))
    x[:, 5] = 1000
    weight[:, :64] = 0
    assert error(x, weight).max() < 0.03


def test_a_row_of_zeros_gives_the_bias():
    layer = linear.Linear(layout.packed(np.ones((16, 64)), np.arange(16)))
    assert layer(np.zeros((2, 64))).tolist() == [list(range(16))] * 2


def test_stages_carry_values_past_a_layer_and_leave_odd_shapes_to_onnx_runtime():
    random = np.random.default_rng(0)
    first, second, odd = (random.normal(size=shape) / 8 for shape in ((128, 64), (64, 128), (10, 64)))
    batch = random.normal(size=(6, 9, 64)).astype(np.float32)

    def build(g):
        x = g("Neg", "input")
        hidden = g("Relu", g.heavy_linear(x, first, np.ones(128)))
        x = g("Add", x, g.heavy_linear(hidden, second, np.zeros(64)))
        return g.to_bytes("input", batch[0], g.heavy_linear(x, odd, np.zeros(10)))

    run = stages.converted("residual", build)
    with ThreadPoolExecutor(3) as pool:
        found = np.stack(list(pool.map(run, batch[:, None])))
    true = (np.maximum(1 - batch @ first.T, 0) @ second.T - batch) @ odd.T
    assert np.linalg.norm(found - true) < 0.03 * np.linalg.norm(true)
