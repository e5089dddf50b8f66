"""Processes that see a plain install: nothing that an extra brings can be imported."""

import os

HIDE = """
import sys
hidden = "torch torchvision transformers tokenizers timm open_clip ctranslate2 silero_vad".split()
sys.modules.update(dict.fromkeys(hidden))
"""
ONE_GPU = """
import pynvml
pynvml.nvmlInit = lambda: None
pynvml.nvmlDeviceGetCount = lambda: 1
"""


def without_extras(folder, *, gpu=False):
    """Variables for such a process. With `gpu`, NVML reports one."""
    (folder := folder / f"site-{gpu}").mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(HIDE + ONE_GPU * gpu)
    return {"PYTHONPATH": str(folder), "CUDA_VISIBLE_DEVICES": "0"}


def lean_env(folder, *, gpu=False):
    return os.environ | without_extras(folder, gpu=gpu)
