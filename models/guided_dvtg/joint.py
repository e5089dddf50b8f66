"""Our variant: the paper's modulation, at clip resolution, on a joint space's similarities.

The network never sees a clip's vector, only how it compares with the sentence, with sentences in general, and with
other clips. So it need not learn which words go with which pictures, and a few hundred videos are enough.
"""

import torch
from torch import nn
from torch.nn import functional

from reelmill.models.guided_dvtg.fcsn import thumbnail_loss
from reelmill.models.guided_dvtg.modulation import modulated
from reelmill.models.vectors import Pca

WIDTH = 48
LAYERS = 4
REACH = 4
TOPICS = 8
USUAL_SENTENCES = 256
LIKENESS_SCALES = (0.05, 0.15, 0.4)
OFFSETS = [offset for offset in range(-REACH, REACH + 1) if offset]
CUES = 8 + 2 * len(LIKENESS_SCALES) + 2 * len(OFFSETS)


class Joint(nn.Module):
    chooses_count = True

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("sizes", torch.tensor([dim]))
        shapes = {"usual": (USUAL_SENTENCES, dim), "topics": (dim, TOPICS), "cosine": (2,), "likeness": (2,)}
        for name, shape in {**shapes, "mean_sentence": (dim,)}.items():
            self.register_buffer(name, torch.zeros(shape))
        self.enter = nn.Conv1d(CUES, WIDTH, 1)
        self.leave = nn.Conv1d(WIDTH, 2, 1)
        self.local = nn.ModuleList(nn.Conv1d(WIDTH, WIDTH, 3, padding=1) for _ in range(LAYERS))
        self.mix = nn.ModuleList(nn.Conv1d(3 * WIDTH, WIDTH, 1) for _ in range(LAYERS))
        self.guide = nn.Linear(TOPICS, LAYERS * 2 * WIDTH)
        nn.init.zeros_(self.guide.weight)

    @torch.no_grad()
    def calibrate(self, clips: torch.Tensor, sentences: torch.Tensor) -> None:
        """From samples of the training data, so that the cues have one scale in any joint space."""
        usual = sentences[torch.arange(USUAL_SENTENCES) * len(sentences) // USUAL_SENTENCES]
        for _ in range(10):  # k-means: a centre stands for many captions, so it gives no single video away
            nearest = (sentences @ usual.T).argmax(dim=1)
            usual = functional.normalize((1e-3 * usual).index_add(0, nearest, sentences), dim=1)
        pca = Pca.fit(sentences.numpy(), TOPICS)
        self.usual.copy_(usual)
        self.mean_sentence.copy_(torch.tensor(pca.mean))
        self.topics[:, : pca.axes.shape[1]] = torch.tensor(pca.axes / (pca(sentences.numpy()).std() + 1e-6))
        for scale, others in ((self.cosine, sentences), (self.likeness, clips)):
            deviation, mean = torch.std_mean(clips @ others[:1024].T)
            scale.copy_(torch.stack([mean, deviation + 1e-6]))

    def forward(self, clips: torch.Tensor, mask: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        """(batch, clips, dim), its mask and (batch, dim) -> each clip's two scores, (batch, clips, 2)."""
        own = mask[:, None]
        x = self.enter(self._cues(clips, mask, z)) * own
        shifts = self.guide((z - self.mean_sentence) @ self.topics).chunk(LAYERS, dim=1)
        for local, mix, shift in zip(self.local, self.mix, shifts, strict=True):
            seen = functional.gelu(local(x))
            strongest = seen.masked_fill(~own, -1).amax(dim=2, keepdim=True)
            x = x + mix(torch.cat([seen, seen - strongest, functional.gelu(modulated(seen, own, shift))], dim=1)) * own
        return self.leave(x).mT

    def loss(self, scores: torch.Tensor, mask: torch.Tensor, _: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return thumbnail_loss(scores, mask, labels)

    @torch.no_grad()
    def _cues(self, clips: torch.Tensor, mask: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        """(batch, CUES, clips). Each looks a few clips around, or at the best one, so time is linear in the clips."""

        def standard(cosines: torch.Tensor) -> torch.Tensor:
            return (cosines - self.cosine[0]) / self.cosine[1]

        def lead(x: torch.Tensor) -> torch.Tensor:
            return (x - x.masked_fill(~mask, -1e9).amax(dim=1, keepdim=True)).clamp(min=-4)

        def around(x: torch.Tensor) -> torch.Tensor:
            return torch.stack([_shifted(x, offset) for offset in OFFSETS])

        match = standard((clips @ z[..., None])[..., 0])
        usual = standard(clips @ self.usual.T)
        hubness = (2 * usual).logsumexp(dim=2) / 2 - 4  # how well the clip matches just any sentence
        merit = match - (hubness + usual.mean(dim=2)) / 2
        ahead = [(clips * _shifted(clips, offset)).sum(dim=2) for offset in range(1, REACH + 1)]
        likeness = torch.stack([_shifted(ahead[-o - 1], o) if o < 0 else ahead[o - 1] for o in OFFSETS])
        there = around(mask.float())
        near = around(merit)
        smoothed = []
        likeness = (likeness - self.likeness[0]) / (1 - self.likeness[0] + 1e-6) * there  # 0 is unrelated, 1 the same
        for scale in LIKENESS_SCALES:
            weights = torch.exp((likeness - 1) / (2 * scale)) * there
            smoothed.append((merit + (weights * near).sum(dim=0)) / (1 + weights.sum(dim=0)))
        best = smoothed[1].masked_fill(~mask, -1e9).argmax(dim=1)
        like_best = (clips @ clips[torch.arange(len(clips)), best][..., None])[..., 0]
        like_best = (like_best - self.likeness[0]) / (1 - self.likeness[0] + 1e-6)
        from_best = (torch.arange(clips.shape[1], device=clips.device) - best[:, None]).abs().clamp(max=2 * REACH)
        cues = [
            match / 2,
            lead(match),
            merit / 2,
            lead(merit),
            hubness,
            usual.mean(dim=2),
            3 * like_best,
            from_best / REACH,
        ]
        cues += [*(s / 2 for s in smoothed), *map(lead, smoothed), *(3 * likeness), *(likeness * (near - merit))]
        return torch.stack(cues, dim=1)


def _shifted(x: torch.Tensor, offset: int) -> torch.Tensor:
    """What stands `offset` clips later, or zero."""
    padding = (0, 0) * (x.dim() - 2) + (REACH, REACH)
    return functional.pad(x, padding)[:, REACH + offset : REACH + offset + x.shape[1]]
