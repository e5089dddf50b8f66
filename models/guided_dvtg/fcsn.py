"""Guided-DVTG and its baselines (sections 3.1 and 4.2), as settings of one FCSN.

The auxiliary loss (equation 5) treats z as a fixed target: otherwise the easiest way to lower it is to make z the
same for every sentence. It is a mean over z's dimensions, because their sum drowns the thumbnail loss.
"""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn
from torch.nn import functional

from reelmill.models.guided_dvtg.modulation import modulated
from reelmill.models.guided_dvtg.sentence import SelfAttention
from reelmill.models.layers import Dropout, masked_mean

BLOCKS = ((2, 64), (2, 128), (3, 256), (3, 512), (3, 512))  # convolutions, and their width
FC_WIDTH = 4096
FC6_KERNEL = 7
FIRST_PADDING = 100
SKIP_BLOCK = 3
SKIP_CROP = 5
FINE_BLOCKS = 3  # with steps of 1, 2 and 4 clips
OUTPUT_CROP = 27


@dataclass(frozen=True)
class Shape:
    modulation: Literal["none", "fixed", "learned", "sentence"]
    concat: bool = False  # the mean of the words is joined to every clip
    auxiliary: bool = False
    supervised: bool = True
    fine: bool = False  # ours: the first blocks are modulated and scored too, so that it can choose single clips


SHAPES = {
    "fcsn": Shape("none"),
    "in-fcsn": Shape("learned"),
    "in-fcsn-fixed": Shape("fixed"),
    "in-fcsn-concat": Shape("learned", concat=True),
    "in-fcsn-concat-fixed": Shape("fixed", concat=True),
    "guided": Shape("sentence", auxiliary=True),
    "guided-no-aux": Shape("sentence"),
    "guided-unsupervised": Shape("sentence", auxiliary=True, supervised=False),
    "guided-fine": Shape("sentence", auxiliary=True, fine=True),
}


class Fcsn(nn.Module):
    chooses_count = False

    def __init__(self, variant: str, clip_dim: int, word_dim: int, width: float = 1) -> None:
        super().__init__()
        self.shape = shape = SHAPES[variant]
        self.register_buffer("sizes", torch.tensor([clip_dim, word_dim, width], dtype=torch.float64))
        self.register_buffer("centre", torch.zeros(clip_dim))
        self.blocks = nn.ModuleList()
        channels = clip_dim + word_dim * shape.concat
        for convolutions, full_width in BLOCKS:
            widths = [channels] + [channels := math.ceil(full_width * width)] * convolutions
            self.blocks.append(nn.ModuleList(nn.Conv1d(i, channels, 3, padding=1) for i in widths[:-1]))
        self._skip_width = channels
        fc_width = math.ceil(FC_WIDTH * width)
        self.fc6 = nn.Conv1d(channels, fc_width, FC6_KERNEL)
        self.fc7 = nn.Conv1d(fc_width, fc_width, 1)
        for layer in (module for module in self.modules() if isinstance(module, nn.Conv1d)):
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.dropout = Dropout(0.5)
        self.score_top = nn.Conv1d(fc_width, 2, 1)
        self.score_skip = nn.Conv1d(channels, 2, 1)
        self.deconv1, self.deconv2 = (nn.ConvTranspose1d(2, 2, 2 * stride, stride, bias=False) for stride in (2, 16))
        self.shifts = nn.Parameter(torch.zeros(2 * (channels + fc_width)), shape.modulation == "learned")
        if shape.modulation == "sentence":
            self.attention = SelfAttention(word_dim)
            self.guide = nn.Linear(word_dim, len(self.shifts))
        if shape.fine:
            widths = [block[-1].out_channels for block in self.blocks[:FINE_BLOCKS]]
            self.fine_guides = nn.ModuleList(nn.Linear(word_dim, 2 * width) for width in widths)
            self.fine_scores = nn.ModuleList(nn.Conv1d(width, 2, 1) for width in widths)
        if shape.auxiliary:
            self.reconstruct = nn.Linear(2, word_dim)

    def read(self, words: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.attention(words, mask) if self.shape.modulation == "sentence" else masked_mean(words, mask)

    def forward(self, clips: torch.Tensor, mask: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        """(batch, clips, dim), its mask and (batch, word dim) -> each clip's two scores, (batch, clips, 2)."""
        x = (clips - self.centre) * math.sqrt(clips.shape[2])
        if self.shape.concat:
            x = torch.cat([x, z[:, None].expand(-1, x.shape[1], -1)], dim=2)
        x = functional.pad((x * mask[..., None]).mT, (FIRST_PADDING - 1,) * 2)
        steps = mask.sum(dim=1) + 2 * (FIRST_PADDING - 1)
        # Each video's own padding is part of it. What lies past that is zeroed, as if it were alone.
        fine = []
        for number, block in enumerate(self.blocks):
            own = _first(steps, x)
            for convolution in block:
                x = convolution(x).relu() * own
            if self.shape.fine and number < FINE_BLOCKS:
                fine.append(self._fine_scores(number, x, mask, z))
            x = functional.max_pool1d(x, 2, ceil_mode=True)
            steps = (steps + 1) // 2
            if number == SKIP_BLOCK:
                skip = x
                own_skip = _first(steps, x)
        top = self.dropout(self.fc7(self.dropout(self.fc6(x).relu())).relu())
        own_top = _first(steps := steps - (FC6_KERNEL - 1), top)
        if self.shape.modulation != "none":
            shifts = self.guide(z) if self.shape.modulation == "sentence" else self.shifts[None]
            skip = modulated(skip, own_skip, shifts[:, : 2 * self._skip_width])
            top = modulated(top, own_top, shifts[:, 2 * self._skip_width :])
        x = self.deconv1(self.score_top(top) * own_top)
        x = (x + self.score_skip(skip)[..., SKIP_CROP : SKIP_CROP + x.shape[2]]) * _first(2 * steps + 2, x)
        return sum(fine, self.deconv2(x)[..., OUTPUT_CROP : OUTPUT_CROP + clips.shape[1]]).mT

    def _fine_scores(self, block: int, x: torch.Tensor, mask: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        """(batch, 2, clips), from the step of that block in which each clip lies."""
        at_clips = x[..., (torch.arange(mask.shape[1], device=x.device) + FIRST_PADDING - 1) // 2**block]
        return self.fine_scores[block](modulated(at_clips, mask[:, None], self.fine_guides[block](z)))

    def loss(self, scores: torch.Tensor, mask: torch.Tensor, z: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Equation 6, summed over the batch."""
        total = thumbnail_loss(scores, mask, labels) * self.shape.supervised
        if self.shape.auxiliary:
            total = total + (z.detach() - self.reconstruct(masked_mean(scores, mask))).square().mean(dim=1).sum()
        return total


def thumbnail_loss(scores: torch.Tensor, mask: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Equation 4."""
    return masked_mean(functional.cross_entropy(scores.mT, labels, reduction="none")[..., None], mask).sum()


def _first(steps: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return torch.arange(x.shape[2], device=x.device) < steps[:, None, None]
