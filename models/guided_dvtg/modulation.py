"""Sentence-guided temporal modulation (equation 3): alpha (A - mean) / deviation + beta, for each channel.

Padding stays out of the statistics. A single step has no deviation in time, and would be erased: FCSN's last map
is that short for up to 26 clips. There, unlike the paper, we normalise across the channels.
"""

import torch

EPSILON = 1e-5


def normalised(x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """(batch, channels, steps), and a (batch, 1, steps) mask."""
    steps = mask.sum(dim=2, keepdim=True)
    centred = (x - (x * mask).sum(dim=2, keepdim=True) / steps) * mask
    in_time = centred * torch.rsqrt(centred.square().sum(dim=2, keepdim=True) / steps + EPSILON)
    if (steps > 1).all():
        return in_time
    variance, mean = torch.var_mean(x, dim=1, keepdim=True, correction=0)
    return torch.where(steps > 1, in_time, (x - mean) * torch.rsqrt(variance + EPSILON) * mask)


def modulated(x: torch.Tensor, mask: torch.Tensor, shifts: torch.Tensor) -> torch.Tensor:
    """`shifts` is (batch, 2 channels): alpha less 1, then beta. So zeros leave plain normalisation."""
    alpha, beta = shifts[..., None].chunk(2, dim=1)
    return ((1 + alpha) * normalised(x, mask) + beta) * mask
