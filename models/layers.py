"""What both trained networks need: randomness of their own, and weights as numpy arrays."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch

_global_randomness = threading.Lock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For building a network. torch's generator is shared by every training in the process."""
    with _global_randomness, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


class Dropout(torch.nn.Module):
    """Draws from its own generator, which the training loop seeds at each step."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.random = np.random.default_rng(0)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not (self.training and self.share):
            return x
        kept = self.random.integers(256, size=tuple(x.shape), dtype=np.uint8) >= (cut := round(256 * self.share))
        return x * torch.from_numpy(kept * np.float32(256 / (256 - cut))).to(x.device)


def arrays_of(network: torch.nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def load_arrays(network: torch.nn.Module, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
    network.load_state_dict({name: torch.tensor(arrays[prefix + name]) for name in network.state_dict()})


def padded(sequences: list[np.ndarray], device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """(batch, longest, ...) with zeros after each sequence, and the (batch, longest) mask of what is real."""
    batch = torch.nn.utils.rnn.pad_sequence([torch.tensor(sequence) for sequence in sequences], batch_first=True)
    mask = torch.arange(batch.shape[1]) < torch.tensor([len(sequence) for sequence in sequences])[:, None]
    return batch.to(device), mask.to(device)


def masked_mean(x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """(batch, steps, dim) and (batch, steps) -> (batch, dim)."""
    return (x * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True).clamp(min=1)
