"""Small videos whose content is known, and the folder of real data."""

import io
import os
import shutil
import subprocess
import time
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

SHARED = Path(__file__).resolve().parents[3] / "shared"
DATA = SHARED / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real data in ../shared/data is absent")
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the ffmpeg program is not installed")


def colour(number):
    return tuple(int(level) for level in np.random.default_rng(number).choice([30, 90, 150, 210], 3))


def write_video(path, colours, *, rate=5, size=(96, 54), options=None, age_s=3600):
    """One clip for each colour, with a white square at the top left. An int stands for a colour of its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        container.metadata["title"] = repr(colours)
        stream = container.add_stream("libx264", rate, {"crf": "12", "preset": "veryfast", "g": "15"})
        stream.width, stream.height = size
        for shade in colours:
            picture = np.full((size[1], size[0], 3), colour(shade) if isinstance(shade, int) else shade, np.uint8)
            if picture.any():
                picture[: size[1] // 3, : size[1] // 3] = 255
            for _ in range(2 * rate):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))
    return aged(path, age_s)


def aged(path, age_s=3600):
    os.utime(path, (time.time() - age_s,) * 2)
    return path


def ffmpeg(*arguments):
    return subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True, capture_output=True).stdout


def pixels(jpeg):
    return np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB")).astype(int)


def main_colour(picture):
    return np.asarray(picture)[picture.shape[0] * 3 // 4, picture.shape[1] * 3 // 4].astype(int)
