"""W2VV++'s `bow` as one would first write it: dense fp32 layers and torch's own RMSprop."""

import numpy as np
import torch
from torch import nn

from reelmill.models.words import Vocabulary, telling_words


def trainer(pairs):
    """Returns a function that trains for one epoch. The bags are made beforehand."""
    vocabulary = Vocabulary.counted(pairs.sentences, 5, stop_words=False)
    counts = [np.bincount(vocabulary.numbers(telling_words(s)), minlength=len(vocabulary)) for s in pairs.sentences]
    bags, features, items = (
        torch.tensor(np.array(counts, np.float32)),
        *map(torch.tensor, (pairs.features, pairs.items)),
    )
    sides = nn.ModuleList(
        nn.Sequential(nn.Linear(x.shape[1], 2048), nn.Dropout(0.2), nn.Tanh()) for x in (bags, features)
    )
    optimiser = torch.optim.RMSprop(sides.parameters(), 1e-4)

    def epoch():
        for rows in torch.randperm(len(bags)).split(128):
            own = items[rows]
            text, video = (
                nn.functional.normalize(f(x)) for f, x in zip(sides, (bags[rows], features[own]), strict=True)
            )
            cosines = text @ video.T
            hardest = cosines.masked_fill(own == own[:, None], -1).max(dim=1).values
            optimiser.zero_grad()
            (0.2 + hardest - cosines.diagonal()).clamp(min=0).sum().backward()
            nn.utils.clip_grad_norm_(sides.parameters(), 2)
            optimiser.step()

    return epoch
