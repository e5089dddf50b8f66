"""Opening a GPU with torch, and checking what it computes."""

from collections.abc import Callable

import numpy as np
import torch

from reelmill.models.encoders.contract import ModelError

AGREEING_COSINE = 0.995  # sound fp16 gives 0.9999


def gpus() -> list[str]:
    """At least one, so that its trial says why torch sees none."""
    return [f"cuda:{index}" for index in range(max(1, torch.cuda.device_count()))]


def name_of(gpu: str) -> str:
    return str(torch.cuda.get_device_name(gpu))


def memory_bytes(gpu: str) -> int:
    return int(torch.cuda.get_device_properties(gpu).total_memory)


def opened(device: str) -> torch.device:
    """Every model gets its device here. TF32 keeps ten bits, as fp16 does, and torch would convolve in it."""
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    return torch.device(device)


def check(gpu: str) -> None:
    """A driver or a GPU that is too old for this torch fails here, with torch's own words."""
    matrix = torch.linspace(-1, 1, 64 * 64).sin().view(64, 64)
    there = matrix.to(opened(gpu))
    check_agreement((there @ there.T).cpu().numpy(), (matrix @ matrix.T).numpy())


def is_alive(gpu: str) -> bool:
    """After an illegal access or an ECC error, every call repeats that error. This one waits for nothing."""
    try:
        torch.cuda.current_stream(gpu).query()
    except RuntimeError:
        return False
    return True


def move_checked(network: torch.nn.Module, device: str, answer: Callable[[], torch.Tensor]) -> None:
    """Move a network from the CPU. `answer` runs it on a fixed input, wherever it is."""
    if device != "cpu":
        with torch.no_grad():
            truth = answer().numpy()
            network.to(opened(device))
            check_agreement(answer().cpu().numpy(), truth)


def check_agreement(vectors: np.ndarray, truth: np.ndarray) -> None:
    """Both are (rows, dim)."""
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(truth, axis=1)
    cosine = ((vectors * truth).sum(axis=1) / lengths).min()
    if not cosine >= AGREEING_COSINE:
        raise ModelError(
            f"its answer has a cosine of {cosine:.3f} to the CPU's; check it with `nvidia-smi -q`, "
            "or try `precision: fp32`"
        )
