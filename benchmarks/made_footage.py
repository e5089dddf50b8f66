"""Footage from nothing but PyAV: pans over textured scenes with moving things and grain, at a set bit rate."""

import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
from PIL import Image

FPS = 25
SEED_S = 20
BITS_A_PIXEL = 6e6 / (1920 * 1080 * FPS)  # 6 Mb/s in 1080p
THINGS = 12


def seed(path: Path, height: int, keyframe_every: int) -> Path:
    width = height * 16 // 9
    random = np.random.default_rng(0)
    scene = _texture(random, width + 4 * FPS * SEED_S, height + FPS * SEED_S)
    grain = random.integers(5, size=(height + 64, width + 64, 1), dtype=np.uint8)
    side = height // 6
    starts = random.uniform(0, 2, (THINGS, 2))
    speeds = random.uniform(-0.01, 0.01, (THINGS, 2))

    def frame(number: int) -> av.VideoFrame:
        picture = scene[number : number + height, 4 * number : 4 * number + width].copy()
        places = np.abs((starts + number * speeds) % 2 - 1) * [height - side, width - side]
        for thing, (top, left) in enumerate(places.astype(int)):
            picture[top : top + side, left : left + side] = scene[:side, thing * side // 2 :][:, :side, ::-1]
        top, left = np.random.default_rng(number).integers(64, size=2)
        picture += grain[top : top + height, left : left + width]
        return av.VideoFrame.from_ndarray(picture, "rgb24").reformat(format="yuv420p")

    settings = {"preset": "veryfast", "g": str(keyframe_every), "sc_threshold": "0"}
    with av.open(path, "w") as container, ThreadPoolExecutor() as pool:
        stream = container.add_stream("libx264", FPS, settings, width=width, height=height, thread_type="FRAME")
        stream.codec_context.bit_rate = int(BITS_A_PIXEL * width * height * FPS)
        for second in range(SEED_S):
            for made in pool.map(frame, range(second * FPS, (second + 1) * FPS)):
                container.mux(stream.encode(made))
        container.mux(stream.encode(None))
    return path


def archive(folder: Path, seed: Path, files: int, loops: int) -> list[Path]:
    """Each file plays the seed `loops` times, and ends in a box of its own, so that none is a duplicate."""
    folder.mkdir()
    looped = folder.with_suffix(".mp4")
    with av.open(looped, "w") as out, av.open(seed) as source:
        video = source.streams.video[0]
        stream = out.add_stream_from_template(video)
        for loop in range(loops):
            source.seek(0)
            for packet in source.demux(video):
                if packet.size:
                    packet.pts += loop * video.duration
                    packet.dts += loop * video.duration
                    packet.stream = stream
                    out.mux(packet)

    def copy(number: int) -> Path:
        with open(path := shutil.copyfile(looped, folder / f"{number:04d}.mp4"), "ab") as file:
            file.write(struct.pack(">I4sI", 12, b"free", number))
        return path

    with ThreadPoolExecutor() as pool:
        return list(pool.map(copy, range(files)))


def _texture(random: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Noise at every scale, the coarser the stronger, as in a photograph."""
    total = np.zeros((height, width, 3), np.float32)
    for cell in (3, 8, 24, 80, 300):
        noise = random.integers(256, size=(height // cell + 2, width // cell + 2, 3 if cell > 20 else 1))
        layer = Image.fromarray(np.broadcast_to(noise, (*noise.shape[:2], 3)).astype(np.uint8))
        total += (np.asarray(layer.resize((width, height), Image.Resampling.BICUBIC)) - np.float32(128)) * cell**0.5
    return (128 + total / 24).clip(0, 250).astype(np.uint8)
