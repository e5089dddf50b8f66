"""A run with every step on, beside the peers' tools one after another. The aim is half their time.

It needs the environments of speech.py and shots.py: WORK/peer, and the Python that $SCENEDETECT_PYTHON names.
"""

import os
import resource
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from captioned import make_captioned
from measure import DATA, FILM, ffmpeg, measure, reelmill, run_stages
from mixed_speech import write_mix
from speech import converted_for_the_peer

PEERS = Path(__file__).with_name("peers")
FOOTAGE = DATA / "footage"
RECIPE = "shots: true\npreviews: true\nobjects: true\nspeech: true\nocr: true\n"
TABLES = ("clips", "shots", "objects", "speech", "screen_text")


def footage(work: Path) -> Path:
    """200 s. A loop that deals the files out to two cores gives them about the same work."""
    if (videos := work / "videos").exists():
        return videos
    (made := work / "made").mkdir(exist_ok=True)
    make_captioned(FOOTAGE / "intel_one-by-one-person-detection.mp4", people := work / "people.mp4", "held out", 60)
    write_mix(voice := work / "voice.mp4", 8, (0.5, 2), seed=2)
    (cues := work / "cues.srt").write_text("".join(f"{n}\n00:00:{n}0,000 --> 00:00:{n}5,000\nCars\n\n" for n in (1, 2)))
    shutil.copyfile(FILM, made / "1 film.mp4")
    ffmpeg("-i", people, "-i", voice, "-map", "0:v", "-map", "1:a", "-c", "copy", "-t", 60, made / "2 people.mp4")
    ffmpeg("-i", FOOTAGE / "intel_car-detection.mp4", "-i", cues, "-c", "copy", "-c:s", "mov_text", made / "3 cars.mp4")
    shutil.copyfile(FOOTAGE / "big_buck_bunny_720p_30s.webm", made / "4 bunny.webm")
    for path in made.iterdir():
        os.utime(path, (time.time() - 3600,) * 2)
    return made.rename(videos)


def compare(work: Path) -> None:
    ours_s = ours(work)
    print(f"reelmill takes {ours_s / peers(work):.2f} of the peers' time")


def ours(work: Path) -> float:
    """As a stage of its own, it has the models converted before `compare`."""
    videos = footage(work)
    shutil.rmtree(catalog := work / "catalog", ignore_errors=True)
    (recipe := work / "every_step.yaml").write_text(RECIPE)
    runs = []
    seconds = timed("reelmill", lambda: runs.append(reelmill("run", videos, "--catalog", catalog, "--recipe", recipe)))
    print("   ", runs[0].json["steps_s"])
    print("   ", {table: len(pd.read_parquet(catalog / table)) for table in TABLES}, f"{runs[0].peak_gib:.2f} GiB")
    return seconds


def peers(work: Path) -> float:
    videos = footage(work)
    paths = sorted(videos.iterdir())
    shutil.rmtree(out := work / "out", ignore_errors=True)
    precision = "bf16" if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else "fp32"
    whisper = [
        work / "peer" / "bin" / "python",
        PEERS / "faster_whisper_loop.py",
        converted_for_the_peer(work / "model"),
    ]
    shots = [os.environ.get("SCENEDETECT_PYTHON", sys.executable), PEERS / "scene_detect.py"]
    commands = {
        f"decord and transformers, {precision}": [[sys.executable, PEERS / "decord_loop.py", videos, out, precision]],
        "PySceneDetect": [[*shots, path, "adaptive 3"] for path in paths],
        "transformers' detector": [[sys.executable, PEERS / "recognition_loop.py", videos, "objects"]],
        "faster-whisper, greedy": [[*whisper, 1, *paths]],
        "RapidOCR": [[sys.executable, PEERS / "rapidocr_loop.py", videos]],
        "ffmpeg": [[sys.executable, PEERS / "ffmpeg_loop.py", videos, out / "ffmpeg"]],
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        seconds = sum(timed(name, lambda own=own: list(pool.map(measure, own))) for name, own in commands.items())
    print(f"the peers: {seconds:.1f} s")
    return seconds


def timed(name: str, run) -> float:
    began = time.perf_counter()
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run()
    seconds = time.perf_counter() - began
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{name}: {seconds:.1f} s, {cpu_s:.1f} CPU seconds", flush=True)
    return seconds


if __name__ == "__main__":
    run_stages(__doc__, ours, compare)
