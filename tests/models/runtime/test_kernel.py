import platform
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import erf, softmax

from reelmill.models.runtime.kernel import layout, stages
from reelmill.models.runtime.kernel.blocks import Kernel
from reelmill.models.runtime.kernel.targets import TARGETS, supported

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the kernel is built for x86")


@pytest.fixture(params=TARGETS)
def target(request):
    """As this CPU runs it, or else in plain instructions."""
    return replace(TARGETS[request.param], plain=request.param not in supported())


def linear(target, x, weight, bias=None, **options):
    bias = np.zeros(len(weight)) if bias is None else bias
    packed = layout.packed(target, weight, bias, after_gelu=options.get("after_gelu", False))
    return Kernel(target, 2, 64).linear(x.astype(np.float32), packed, **options).copy()


def error(found, true):
    """Of the worst row, as a share of its length."""
    return (np.linalg.norm(found - true, axis=1) / np.linalg.norm(true, axis=1)).max()


def normalised(x, gains, shifts, epsilon):
    return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + epsilon) * gains + shifts


def gelu(x):
    return x * (1 + erf(x / 2**0.5)) / 2


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 128, 64), (5, 256, 128), (7, 768, 64), (196, 3072, 192)])
def test_it_agrees_with_floats_whatever_the_size_of_each_row(target, rows, inputs, outputs):
    random = np.random.default_rng(rows)
    x = random.normal(size=(rows, inputs)) * 10 ** random.uniform(-4, 4, (rows, 1))
    weight = random.normal(size=(outputs, inputs))
    bias = random.normal(size=outputs)
    assert error(linear(target, x, weight, bias), x @ weight.T + bias) < 0.03


@pytest.mark.parametrize("name", supported())
def test_plain_instructions_give_what_the_cpus_own_do(name):
    random = np.random.default_rng(0)
    x = random.normal(size=(7, 256))
    weight = random.normal(size=(64, 256))
    own, plain = (linear(replace(TARGETS[name], plain=plain), x, weight) for plain in (False, True))
    np.testing.assert_allclose(plain, own, atol=1e-4)


@pytest.mark.parametrize("inputs", [128, layout.MOST_INPUTS // 128 * 128])
@pytest.mark.parametrize("in_a_block", [1, 2, 3, 8, 32])
def test_no_sum_overflows_where_inputs_and_weights_line_up(target, inputs, in_a_block):
    random = np.random.default_rng(0)
    signs = np.vstack([np.ones(inputs), random.choice([-1, 1], (31, inputs))])
    patterns = signs * (np.arange(inputs) % 64 // 4 * 2 + np.arange(inputs) % 2 < in_a_block)
    both = np.vstack([patterns, -patterns])
    true = both @ both.T
    np.testing.assert_allclose(linear(target, both, both), true, rtol=0.03, atol=1e-6 * true.max())


def test_an_outlier_coarsens_only_its_own_chunk(target):
    random = np.random.default_rng(0)
    x = random.normal(size=(4, 768))
    weight = random.normal(size=(64, 768))
    x[:, 5] = 1000
    weight[:, : target.chunk] = 0
    assert error(linear(target, x, weight), x @ weight.T) < 0.03


def test_a_row_of_zeros_gives_the_bias_and_gelu_holds_over_its_whole_range(target):
    bias = np.r_[np.linspace(-6, 6, 124), -1e4, 1e4, -50, 50].astype(np.float32)
    assert linear(target, np.zeros((2, 128)), np.ones((128, 128)), bias).tolist() == [bias.tolist()] * 2
    found = linear(target, np.zeros((1, 128)), np.ones((128, 128)), bias, with_gelu=True)
    np.testing.assert_allclose(found[0], gelu(bias), atol=6e-4)


@pytest.mark.parametrize("tokens", [1, 17, 70])
def test_blocks_between_onnx_stages_compute_a_transformer_layer_on_any_thread(target, tokens):
    random = np.random.default_rng(tokens)
    shapes = (384, 128), (128, 128), (200, 128), (128, 200)
    qkv, out, up, down = ((random.normal(size=s) / s[1] ** 0.5, random.normal(size=s[0]) / 8) for s in shapes)
    norm = random.uniform(0.5, 2, 128), random.normal(size=128) / 4, 0.1
    sizes = random.integers(1, 9, (tokens, 1)).astype(np.float32)
    batch = (random.normal(size=(4, tokens, 128)) + 1).astype(np.float32)

    def build(g):
        x = g.attention_block(g("Neg", "input"), g("Identity", sizes), norm, qkv, out, heads=2)
        return g.to_bytes("input", batch[0], g("Add", g.mlp_block(x, norm, up, down), "input"))

    def by_formula(given):
        q, k, v = (normalised(-given, *norm) @ qkv[0].T + qkv[1]).reshape(tokens, 3, 2, 64).transpose(1, 2, 0, 3)
        mixed = softmax(q @ k.transpose(0, 2, 1) / 8 + np.log(sizes.T), axis=2) @ v
        x = np.hstack(mixed) @ out[0].T + out[1] - given
        return x + gelu(normalised(x, *norm) @ up[0].T + up[1]) @ down[0].T + down[1] + given

    run = stages.converted(f"layer-{tokens}-{target.features[-1]}", build, target)
    with ThreadPoolExecutor(3) as pool:
        for found, given in zip(pool.map(run, batch[:, None]), batch, strict=True):
            assert error(found, by_formula(given)) < 0.05
