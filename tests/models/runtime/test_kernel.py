import platform
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from llvmlite import binding
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import erf, softmax

from reelmill.models.runtime.kernel import layout, stages
from reelmill.models.runtime.kernel.blocks import Kernel, source
from reelmill.models.runtime.kernel.targets import TARGETS, supported

pytestmark = pytest.mark.skipif(platform.system() != "Linux", reason="the kernel is built for Linux")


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


@pytest.mark.parametrize(
    ("name", "triple", "dot"),
    [
        ("avx2", "x86_64", "vpmaddubsw"),
        ("avxvnni", "x86_64", "vpdpbusd"),
        ("avx512vnni", "x86_64", "vpdpbusd"),
        ("dotprod", "aarch64", "sdot"),
    ],
)
def test_each_cpus_own_code_can_be_built_and_keeps_its_sums_in_registers(name, triple, dot):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()
    if name == "avx2" and platform.machine() != triple:
        pytest.skip("its inline assembly needs x86's own parser")
    target = TARGETS[name]
    features = ",".join(f"+{feature}" for feature in target.features)
    machine = binding.Target.from_triple(f"{triple}-unknown-linux-gnu").create_target_machine(features=features)
    code = machine.emit_assembly(binding.parse_assembly(str(source(target, 12, 64))))
    products = code[code.index(dot) : code.rindex(dot)]
    assert products.count(dot) + 1 == target.rows * target.vectors * 1024 // target.line_bytes
    assert not re.search(r"%[yz]mm.*%r[sb]p|%r[sb]p.*%[yz]mm|\bq\d+.*\[(sp|x29)", products.rpartition(".LBB")[2])


def test_pixels_are_embedded_to_a_part_in_ten_thousand_and_never_overflow(target):
    random = np.random.default_rng(0)
    pixels = np.vstack([random.integers(256, size=(6, 767)), np.full(767, 255)]).astype(np.float32)
    weight = np.vstack([random.normal(size=(127, 767)), np.ones(767)])
    offsets = random.normal(size=(7, 128)).astype(np.float32) * 1000
    (found,) = Kernel(target, 2, 64).embed(pixels, [*layout.for_pixels(target, weight), offsets])
    assert error(found, pixels @ weight.T + offsets) < 1e-4


def merged(target, x, *, most=1000, max_cost=1e9, max_square=1e9, guide=None):
    arrays = layout.for_merging(guide, most, max_cost, max_square)
    return Kernel(target, 2, 64).merge(x.astype(np.float32), arrays, np.ones(len(x), np.float32))


@pytest.mark.parametrize(("tokens", "left"), [(1, 1), (2, 1), (16, 15), (53, 9)])
def test_merging_makes_the_clusters_that_scipy_does(target, tokens, left):
    random = np.random.default_rng(tokens)
    x = random.normal(size=(tokens, 5)) @ random.normal(size=(5, 128))
    labels = fcluster(linkage(x, "ward"), left, "maxclust") if tokens > 1 else np.ones(1)
    means = np.stack([x[labels == label].mean(axis=0) for label in set(labels)])
    found, sizes = merged(target, x, most=max(1, tokens - left))
    np.testing.assert_allclose(found[found[:, 0].argsort()], means[means[:, 0].argsort()], atol=1e-4)
    assert sorted(sizes) == sorted(np.unique(labels, return_counts=True)[1])


def test_merging_stops_at_its_cost_whatever_the_scale_and_ends_on_any_input(target):
    x = np.repeat(np.eye(3, 128), [4, 1, 2], axis=0)
    for scale in (1e-3, 1e3):
        assert merged(target, x * scale, max_cost=0.1)[1].tolist() == [4, 1, 2]
    assert merged(target, x * 10, max_cost=2)[1].tolist() == [7]
    assert merged(target, x * 10, max_cost=2, max_square=1)[1].tolist() == [4, 1, 2]
    for value in (0, np.nan, np.inf):
        assert merged(target, np.full((9, 128), value), guide=np.eye(2, 128))[1].sum() == 9


def test_merging_pays_more_to_empty_a_tile(target):
    for tokens, left in (2 * target.rows + 1, 2 * target.rows), (2 * target.rows, 2 * target.rows):
        assert len(merged(target, np.eye(tokens, 128), max_cost=0.5)[0]) == left


def test_merging_spares_the_tokens_that_the_head_wants(target):
    x = np.eye(128)[[0, 0, 1, 1]] * 3 + np.eye(128)[2:6] * [[1], [1], [1.2], [1.2]]
    assert merged(target, x, most=1)[1].tolist() == [2, 1, 1]
    assert merged(target, x, most=1, guide=np.eye(1, 128))[1].tolist() == [1, 1, 2]


@pytest.mark.parametrize("rest", [0, -7, -100])
def test_an_mlp_that_skips_its_silent_units_agrees_with_floats(target, rest):
    random = np.random.default_rng(0)
    x = random.normal(size=(9, 128)).astype(np.float32)
    norm = np.ones(128), np.zeros(128), 1e-6
    up = random.normal(size=(256, 128)) / 2, np.full(256, rest)
    down = random.normal(size=(128, 256)), random.normal(size=128)
    arrays = [np.hstack(norm, dtype=np.float32), layout.packed(target, *up), *layout.for_sparse(*down)]
    (found,) = Kernel(target, 2, 64).sparse_mlp(x, arrays)
    assert error(found, x + gelu(normalised(x, *norm) @ up[0].T + up[1]) @ down[0].T + down[1]) < 0.05


@pytest.mark.parametrize("tokens", [1, 17, 70])
def test_blocks_between_onnx_stages_compute_a_transformer_layer_on_any_thread(target, tokens):
    random = np.random.default_rng(tokens)
    shapes = (384, 128), (128, 128), (200, 128), (128, 200)
    qkv, out, up, down = ((random.normal(size=s) / s[1] ** 0.5, random.normal(size=s[0]) / 8) for s in shapes)
    norm = random.uniform(0.5, 2, 128), random.normal(size=128) / 4, 0.1
    sizes = random.integers(1, 9, (tokens, 1)).astype(np.float32)
    batch = (random.normal(size=(4, tokens, 128)) + 1).astype(np.float32)

    def build(g):
        x = g.attention_block(g("Neg", "input"), g("Identity", sizes.ravel()), norm, qkv, out, heads=2)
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
