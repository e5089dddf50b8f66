"""Small videos whose content is known, and the folder of real data."""

import functools
import io
import os
import shutil
import struct
import subprocess
import time
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

SHARED = Path(__file__).resolve().parents[3] / "shared"
DATA = SHARED / "data"
NO_DATA = "the real data in ../shared/data is absent"
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="the ffmpeg program is not installed")


def needs_data(test):
    """In CI a skip would let the references go unchecked, and nobody would see it."""
    if DATA.is_dir():
        return test
    if os.environ.get("CI") != "true":
        return pytest.mark.skip(reason=NO_DATA)(test)
    return functools.wraps(test)(lambda *_, **__: pytest.fail(NO_DATA))


def colour(number):
    return tuple(int(level) for level in np.random.default_rng(number).choice([30, 90, 150, 210], 3))


def write_video(path, colours, *, rate=5, size=(96, 54), options=None, age_s=3600):
    """One clip for each colour, with a white square at the top left. An int stands for a colour of its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        container.metadata["title"] = repr(colours)
        stream = container.add_stream("libx264", rate, {"crf": "12", "preset": "veryfast", "g": "15"})
        stream.codec_context.width, stream.codec_context.height = size
        for shade in colours:
            picture = np.full((size[1], size[0], 3), colour(shade) if isinstance(shade, int) else shade, np.uint8)
            if picture.any():
                picture[: size[1] // 3, : size[1] // 3] = 255
            for _ in range(2 * rate):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))
    return aged(path, age_s)


def write_noisy_video(path, colours):
    """As a fixed camera sees: one clip for each colour, with fresh noise in every frame."""
    random = np.random.default_rng(0)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 1, {"crf": "4", "g": "1"})
        stream.codec_context.width = stream.codec_context.height = 32
        for shade in np.repeat(colours, 2).tolist():
            picture = np.full((32, 32, 3), colour(shade)) + random.normal(0, 6, (32, 32, 1))
            picture[:12, :12] = 240
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture.clip(0, 255).astype(np.uint8), "rgb24")))
        container.mux(stream.encode(None))
    return aged(path)


def aged(path, age_s=3600):
    os.utime(path, (time.time() - age_s,) * 2)
    return path


def ffmpeg(*arguments):
    return subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True, capture_output=True).stdout


def pixels(jpeg):
    return np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB")).astype(int)


def main_colour(picture):
    return np.asarray(picture)[picture.shape[0] * 3 // 4, picture.shape[1] * 3 // 4].astype(int)


def with_box(path, box):
    """Add a box to the sample entry of an MP4 or MOV that has one track, and its index at the end."""
    data = bytearray(path.read_bytes())
    at = data.rindex(b"moov")
    starts = [(at := data.index(kind, at)) - 4 for kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd")]
    entry = starts[-1] + 16
    end = entry + struct.unpack_from(">I", data, entry)[0]
    for start in [*starts, entry]:
        struct.pack_into(">I", data, start, struct.unpack_from(">I", data, start)[0] + len(box))
    path.write_bytes(data[:end] + box + data[end:])
    return path


def with_clean_aperture(path, width, height, right=0, down=0):
    return with_box(path, struct.pack(">I4s8i", 40, b"clap", width, 1, height, 1, right, 1, down, 1))


def with_dolby_record(path, profile, compatibility):
    record = struct.pack(">BBHB19x", 1, 0, profile << 9 | 3 << 3 | 0b101, compatibility << 4)
    return with_box(path, struct.pack(">I4s", 32, b"dvcC" if profile < 8 else b"dvvC") + record)


def remuxed(source, path):
    """By PyAV's FFmpeg, which carries a crop or a Dolby Vision record from one container to another."""
    with av.open(str(source)) as before, av.open(str(path), "w") as after:
        stream = after.add_stream_from_template(before.streams.video[0])
        for packet in before.demux(video=0):
            if packet.size:
                packet.stream = stream
                after.mux(packet)
    return path


def broadcast(path, codec, parts):
    """A disc that is round on screen. Each part is (seconds, stored size, pixel aspect)."""
    joined = b""
    start_s = 0
    part = path.with_name(f"part-{path.stem}.ts")
    for seconds, size, aspect in parts:
        disc = f"geq=lum='if(lt(hypot((X-W/2)*{aspect},Y-H/2),H/4),235,60)':cb=128:cr=128,setsar={aspect}"
        source = f"color=s={size}:d=0.04,{disc},loop={seconds * 25 - 1}:1,setpts=N/25/TB"
        ffmpeg("-f", "lavfi", "-i", source, *codec.split(), "-g", 12, "-output_ts_offset", start_s + 1, part)
        joined += part.read_bytes()
        start_s += seconds
    part.write_bytes(joined)
    if path.suffix == ".ts":
        return part.rename(path)
    ffmpeg("-i", part, "-c", "copy", path)
    return path


def roundness(picture):
    """The width of what is bright, over its height."""
    bright = np.asarray(picture)[..., 1] > 150
    return bright.any(axis=0).sum() / bright.any(axis=1).sum()
