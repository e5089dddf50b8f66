"""The wide benchmark's archives. Each is a function of a folder and of its size, 1 or 10."""

import itertools
from fractions import Fraction

import av
import numpy as np
import pandas as pd
from captioned import make_captioned
from measure import DATA, FILM, distinct_copies, ffmpeg
from PIL import Image, ImageDraw

CAMERA = DATA / "footage" / "intel_one-by-one-person-detection.mp4"
MSRVTT = DATA / "msrvtt"
# The camera's first frames, at 10 a second.
EMPTY_ROOM_FRAMES = 50
VISIT_FRAMES = 250


def h264_1080p(folder, size):
    _film(folder, 20 * size, "1920:1080", ".mp4", "-c:v", "libx264", "-preset", "veryfast", "-b:v", "6M")


def vp9_1080p(folder, size):
    vp9 = ["-c:v", "libvpx-vp9", "-deadline", "realtime", "-cpu-used", 8, "-g", 120]
    _film(folder, 20 * size, "1920:1080", ".webm", *vp9, "-b:v", "4M")


def hevc_4k(folder, size):
    """As a phone records: 10 bits, and a keyframe every second."""
    hevc = ["-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=error:keyint=24:open-gop=0"]
    _film(folder, 10 * size, "3840:2160", ".mp4", *hevc, "-pix_fmt", "yuv420p10le", "-b:v", "25M", loop_s=5)


def h264_4k(folder, size):
    """One file, with x264's long groups of pictures."""
    x264 = ["-c:v", "libx264", "-preset", "superfast", "-b:v", "20M"]
    _film(folder, 10 * size, "3840:2160", ".mp4", *x264, copies=1)


def three_hours(folder, size):
    ffmpeg("-stream_loop", -1, "-i", FILM, "-t", 1080 * size, "-c", "copy", folder / "long.mp4")


def long_lecture(folder, size):
    """Three minutes of one slide in 4K, or thirty. Next to nothing is encoded, so decoding is the limit."""
    if not (seed := folder.parent / "lecture.mp4").exists():
        slide = ["-ss", 30, "-i", FILM, "-vf", "trim=end_frame=1,scale=3840:2160,loop=239:1", "-an"]
        ffmpeg(*slide, "-c:v", "libx264", "-preset", "superfast", seed)
    _looped(seed, folder, 180 * size, copies=1)


def film(folder, size):
    _looped(FILM, folder, 80 * size, copies=1)


def captioned(folder, size):
    if not (seed := folder.parent / "captioned.mp4").exists():
        make_captioned(FILM, seed, "held out", 20)
    _looped(seed, folder, 20 * size)


def short_files(folder, size):
    """Two of 5 s from each MSR-VTT video. The first has that video's query as its caption."""
    queries = pd.read_csv(MSRVTT / "MSRVTT_JSFUSION_test.csv").tail(100 * size)
    queries.assign(video_id=queries.video_id + "-0")[["video_id", "sentence"]].to_csv(f"{folder}.csv", index=False)
    for name in queries.video_id:
        with av.open(next((MSRVTT / "videos").glob(f"{name}.*"))) as source:
            seconds = [frame.to_ndarray(format="rgb24") for frame in itertools.islice(source.decode(video=0), 10)]
        for half in (0, 1):
            _write(folder / f"{name}-{half}.mp4", np.repeat(seconds[5 * half : 5 * half + 5], 10, axis=0), 10)


def fixed_camera(folder, size):
    """A real room and its camera's noise, played to and fro, with one real visit in every three minutes."""
    if not (seed := folder.parent / "camera.mp4").exists():
        with av.open(CAMERA) as source:
            visit = [f.to_ndarray(format="rgb24") for f in itertools.islice(source.decode(video=0), VISIT_FRAMES)]
        to_and_fro = itertools.cycle(visit[:EMPTY_ROOM_FRAMES] + visit[EMPTY_ROOM_FRAMES - 2 : 0 : -1])
        _write(seed, itertools.islice(itertools.chain(visit, to_and_fro), 1800), 10)
    _looped(seed, folder, 90 * size)


def screen(folder, size):
    """Slides in 1080p, with a new line every 20 s."""

    def pictures():
        slide = Image.new("RGB", (1920, 1080), "white")
        for row, line in enumerate(pd.read_csv(MSRVTT / "captions.csv").caption[::1000][:9]):
            ImageDraw.Draw(slide).text((120, 80 + 100 * row), line, "black", font_size=44)
            yield from [np.asarray(slide)] * 200

    if not (seed := folder.parent / "screen.mp4").exists():
        _write(seed, pictures(), 10)
    _looped(seed, folder, 90 * size)


def talking(folder, size):
    """MSR-VTT's pictures, with a synthetic voice that reads captions."""
    captions = pd.read_csv(MSRVTT / "captions.csv").caption.str.replace("[^a-z ]", "", regex=True)
    for number, video in enumerate(sorted((MSRVTT / "videos").iterdir())[-2 * size :]):
        voice = f"flite=text='{'. '.join(captions[number * 500 :: 37][:12])}':voice=slt,apad"
        inputs = ["-stream_loop", -1, "-i", video, "-f", "lavfi", "-i", voice, "-map", "0:v", "-map", "1:a"]
        ffmpeg(*inputs, "-t", 28, "-r", 5, "-pix_fmt", "yuv420p", folder / f"{number}.mp4")


def published_features(folder, size):
    """A BigFile of made-up vectors."""
    rows = 5000 * size
    dim = 2048
    (folder / "shape.txt").write_text(f"{rows} {dim}")
    (folder / "id.txt").write_text(" ".join(f"shot{row}" for row in range(rows)))
    np.random.default_rng(0).random((rows, dim), np.float32).tofile(folder / "feature.bin")


def _film(folder, seconds, scale, suffix, *encoder, loop_s=10, copies=2):
    """Scaled up, with grain that gives the codec as much to do as a camera would."""
    if not (seed := folder.parent / f"{folder.name.rpartition('-')[0]}{suffix}").exists():
        ffmpeg("-ss", 50, "-t", loop_s, "-i", FILM, "-an", "-vf", f"noise=c0s=4:c0f=t,scale={scale}", *encoder, seed)
    _looped(seed, folder, seconds, copies)


def _looped(seed, folder, seconds, copies=2):
    ffmpeg("-stream_loop", -1, "-i", seed, "-t", seconds, "-c", "copy", looped := folder / f"looped{seed.suffix}")
    distinct_copies(looped, folder, copies)
    looped.unlink()


def _write(path, pictures, rate):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", Fraction(rate), {"preset": "veryfast"})
        for number, picture in enumerate(pictures):
            if not number:
                stream.codec_context.height, stream.codec_context.width = (side // 2 * 2 for side in picture.shape[:2])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))
