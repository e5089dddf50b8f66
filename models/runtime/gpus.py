"""This machine's NVIDIA GPUs."""

import os

import pynvml

from reelmill.models import extras


def gpus_to_try() -> int:
    """Those that torch cannot use count too, so that their trial can say why."""
    if extras.unmet(extras.GPU) or not _has_gpu():
        return 0
    from reelmill.models.runtime import cuda

    return len(cuda.gpus())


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
    except pynvml.NVMLError as error:  # a driver that was upgraded, and waits for a reboot, still has a GPU
        return bool(error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)
