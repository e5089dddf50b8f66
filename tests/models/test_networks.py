import copy

import numpy as np
import pytest
import torch

from reelmill.models.guided_dvtg.fcsn import SHAPES, Fcsn
from reelmill.models.guided_dvtg.joint import Joint
from reelmill.models.guided_dvtg.modulation import modulated
from reelmill.models.guided_dvtg.picker import best_clips
from reelmill.models.guided_dvtg.sentence import SelfAttention
from reelmill.models.layers import padded
from reelmill.models.w2vvpp.network import W2vvpp
from reelmill.models.w2vvpp.rmsprop import ClippedRmsprop


def thumbnail_network(variant):
    torch.manual_seed(0)
    if variant != "joint":
        return Fcsn(variant, 12, 12, width=1 / 32).eval()
    network = Joint(12)
    network.calibrate(*torch.nn.functional.normalize(torch.randn(2, 300, 12), dim=2))
    return network.eval()


def test_sparse_training_takes_the_steps_of_dense_rmsprop():
    torch.manual_seed(0)
    ours = W2vvpp(words=30, fixed_dim=3, readers={}, feature_dim=5, dim=8, adapts=False).eval()
    random = np.random.default_rng(0)
    dense = copy.deepcopy(ours)
    fast = ClippedRmsprop(ours.parameters(), 1e-2, 2)
    plain = torch.optim.RMSprop(dense.parameters(), 1e-2)
    for _ in range(25):
        bags = random.integers(30, size=(6, 2))
        fixed = torch.randn(6, 3)
        features = torch.randn(6, 5)
        counts = torch.tensor(np.stack([np.bincount(bag, minlength=30) for bag in bags])).float()
        texts = torch.nn.functional.normalize((counts @ dense.bow + fixed @ dense.text + dense.text_bias).tanh())
        for network, optimiser, encoded in (
            (ours, fast, ours.encode_text([], list(bags), fixed)),
            (dense, plain, texts),
        ):
            optimiser.zero_grad()
            network.loss(encoded, network.encode_video(features), torch.eye(6).bool(), "margin").backward()
        torch.nn.utils.clip_grad_norm_(dense.parameters(), 2)
        fast.step()
        plain.step()
    for found, expected in zip(ours.parameters(), dense.parameters(), strict=True):
        torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)


def test_the_loss_is_the_margin_to_the_hardest_negative_that_is_another_video():
    network = W2vvpp(words=1, fixed_dim=0, readers={}, feature_dim=1, dim=3, adapts=False)
    videos = torch.tensor([0, 0, 1])
    cosines = torch.tensor([[0.5, 0.9, 0.4], [0.9, 0.8, 0.1], [0.3, 0.6, 0.2]])
    assert network.loss(cosines, torch.eye(3), videos == videos[:, None], "margin") == pytest.approx(0.1 + 0 + 0.6)


@pytest.mark.parametrize("variant", [*SHAPES, "joint"])
def test_a_video_scores_the_same_alone_and_in_a_padded_batch(variant):
    network = thumbnail_network(variant)
    random = np.random.default_rng(0)
    videos = [random.normal(size=(clips, 12)).astype(np.float32) / 12**0.5 for clips in (1, 2, 26, 27, 58, 59, 131)]
    sentences = torch.randn(len(videos), 12) / 12**0.5
    with torch.no_grad():
        together = network(*padded(videos, "cpu"), sentences)
        for video, sentence, scores in zip(videos, sentences, together, strict=True):
            alone = network(*padded([video], "cpu"), sentence[None])[0]
            assert alone.shape == (len(video), 2)
            torch.testing.assert_close(alone, scores[: len(video)], atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("variant", ["guided", "joint"])
def test_ten_thousand_clips_each_get_a_score(variant):
    with torch.no_grad():
        scores = thumbnail_network(variant)(
            torch.randn(1, 10_000, 12) / 3.5, torch.ones(1, 10_000).bool(), torch.randn(1, 12) / 3.5
        )
    assert scores.shape == (1, 10_000, 2)
    assert scores.isfinite().all()


def test_modulation_is_instance_normalisation_and_spares_a_single_step():
    x = torch.randn(2, 4, 9)
    shifts = torch.randn(2, 8)
    expected = (1 + shifts[:, :4, None]) * torch.nn.functional.instance_norm(x) + shifts[:, 4:, None]
    torch.testing.assert_close(modulated(x, torch.ones(2, 1, 9).bool(), shifts), expected)
    short = modulated(x[..., :1], torch.ones(2, 1, 1).bool(), torch.zeros(2, 8))
    assert (short[0] - short[1]).abs().max() > 0.1


def test_the_sentence_encoder_follows_equations_1_and_2():
    attention = SelfAttention(16)
    words = torch.randn(3, 16)
    weights = torch.tensor(
        [[attention.f1(i).detach() @ attention.f2(j).detach() for i in words] for j in words]
    ).softmax(dim=1)
    with_padding = attention(torch.cat([words, torch.ones(2, 16)])[None], torch.arange(5)[None] < 3)[0]
    torch.testing.assert_close(with_padding, (weights @ attention.h(words)).mean(dim=0))


def test_the_joint_variant_takes_as_many_clips_as_it_is_sure_of():
    odds = np.array([-4.0, 3, 4, -3])
    assert best_clips(Joint, odds, 5) == [2, 1]
    assert best_clips(Fcsn, odds, 5) == [2, 1, 3, 0]
