"""GPUs that compute on the CPU, each sound or with one fault."""

import os
import threading
from collections import Counter
from pathlib import Path

import pytest
import torch

from reelmill.models.runtime import cuda, devices, gpus, torch_lanes

PRELOAD = ("--preload", __file__)  # for `dask worker`
# As torch words them.
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040). Please update your GPU driver"
OLD_GPU = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might be"
ILLEGAL_ACCESS = "CUDA error: an illegal memory access was encountered"
TRIAL_CLIPS = 3


def environment(*faults):
    return {"PRETEND_GPUS": ",".join(faults)}


def dask_setup(worker):
    install(pytest.MonkeyPatch(), *os.environ["PRETEND_GPUS"].split(","))


def install(patch, *faults):
    """Returns how many clips each GPU has been given. `dies:FILE` strikes after the trial, unless that file exists."""
    fault_of = {f"cuda:{index}": fault for index, fault in enumerate(faults)}
    dead = set()
    clips = Counter()
    loading = threading.local()
    real_lane = torch_lanes.lane

    def opened(device):
        if problem := {"old driver": OLD_DRIVER, "old gpu": OLD_GPU}.get(fault_of.get(device)):
            raise RuntimeError(problem)
        if device in dead:
            raise RuntimeError(ILLEGAL_ACCESS)
        loading.gpu = device
        return torch.device("cpu")

    def lane(*arguments):
        gpu = loading.gpu
        run = real_lane(*arguments)

        def faulty(batch):
            kind, _, marker = fault_of[gpu].partition(":")
            if kind == "dies" and clips[gpu] >= TRIAL_CLIPS and not os.path.exists(marker):
                Path(marker).write_text(str(os.getpid()))
                dead.add(gpu)
            if gpu in dead:
                raise RuntimeError(ILLEGAL_ACCESS)
            clips[gpu] += len(batch)
            return run(batch)[:, :: -1 if kind == "wrong" else 1]

        return faulty

    def on_cpu(load, view):
        cpu = torch.device("cpu")
        return real_lane(load(cpu, torch.float32), view, cpu, torch.float32)

    patch.setattr(gpus, "_has_gpu", lambda: True)
    patch.setattr(cuda, "gpus", lambda: list(fault_of))
    patch.setattr(cuda, "opened", opened)
    patch.setattr(cuda, "is_alive", lambda gpu: gpu not in dead)
    patch.setattr(cuda, "name_of", lambda gpu: "A pretend GPU")
    patch.setattr(cuda, "memory_bytes", lambda gpu: 16 * 1024**3)
    patch.setattr(torch_lanes, "lane", lane)
    patch.setattr(torch_lanes, "on_cpu", on_cpu)
    patch.setattr(devices, "_in_use", set())
    patch.setattr(devices, "_lost", set())
    return clips
