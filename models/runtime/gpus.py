"""This machine's NVIDIA GPUs."""

import os

import pynvml

from reelmill.models import extras


def usable_gpus() -> int:
    if extras.unmet(extras.GPU) or not _has_gpu():
        return 0
    import torch  # which, unlike NVML, knows whether it can use the driver

    return int(torch.cuda.device_count()) if torch.cuda.is_available() else 0


def idle_gpu_note() -> str | None:
    """For a machine that has a GPU, and not the extra that would use it."""
    problem = extras.unmet(extras.GPU)
    return f"This machine's NVIDIA GPU is not used: {problem}." if problem and _has_gpu() else None


def _has_gpu() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):  # NVML does not heed it
        return False
    try:
        pynvml.nvmlInit()
        return bool(pynvml.nvmlDeviceGetCount())
    except pynvml.NVMLError:
        return False
