"""This machine's NVIDIA GPUs."""

import pynvml


def usable_gpus() -> int:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return 0
    import torch  # which, unlike NVML, heeds CUDA_VISIBLE_DEVICES and knows whether it can use the driver

    return int(torch.cuda.device_count()) if torch.cuda.is_available() else 0
