"""The wide benchmark's rows that read whole archives: extraction, and each step."""

import os
import sys

from measure import reelmill
from nightly import PEERS
from speech import converted_for_the_peer
from wide_rows import Bench, timed

from reelmill import Catalog


def extraction(bench: Bench, name: str) -> None:
    videos = bench.archive(name)
    catalog = bench.fresh(name)
    runs = []
    ours = timed(lambda: runs.append(reelmill("run", videos, "--catalog", catalog)))
    loop = [sys.executable, PEERS / "decord_loop.py", videos, bench.fresh("peer"), "fp32"]
    figures = f"{runs[0].json['clips']} clips, {runs[0].peak_gib:.2f} GiB", f"command {ours}"
    bench.row(name, *figures, bench.beside(ours, "decord and transformers", loop))


def cores(bench: Bench) -> None:
    """One long file whose decoding is the limit. With one worker it has one decoder."""
    videos = bench.archive("long_lecture")
    runs = []
    for workers in (1, os.cpu_count()):
        command = ["run", videos, "--catalog", bench.fresh("lecture"), "--workers", workers]
        took = timed(lambda command=command: runs.append(reelmill(*command)))
        extract_s = runs[-1].json["steps_s"]["extract"]
        figures = f"extract {extract_s:.1f} s", f"{took.cpu_s / took.seconds:.2f} cores", f"{runs[-1].peak_gib:.2f} GiB"
        bench.row(f"one 4K lecture, --workers {workers}", f"command {took}", *figures)


def step(bench: Bench, name: str) -> None:
    """Turned on for a catalog that has its features already."""
    kind = {"shots": "film", "previews": "film", "ocr": "captioned"}.get(name, "talking")
    videos = bench.archive(kind)
    catalog = extracted(bench, kind)
    (recipe := bench.work / f"{name}.yaml").write_text(f"{name}: true")
    by_python = Catalog(bench.copy(catalog, "by-python"))
    bench.compare(
        name,
        command=["run", "--recipe", recipe, "--catalog", bench.copy(catalog, "by-command")],
        python=lambda: by_python.run(recipe=recipe),
        beside=_peer_of(bench, name, videos),
    )


def extracted(bench: Bench, archive: str):
    return bench.kept(
        f"catalogs/{archive}", lambda folder: reelmill("run", bench.archive(archive), "--catalog", folder)
    )


def _peer_of(bench: Bench, name: str, videos) -> dict:
    files = sorted(videos.iterdir())
    match name:
        case "shots":
            python = os.environ.get("SCENEDETECT_PYTHON", sys.executable)
            return {"PySceneDetect": [python, PEERS / "scene_detect.py", *files, "adaptive 3"]}
        case "previews":
            return {"ffmpeg": [sys.executable, PEERS / "ffmpeg_loop.py", videos, bench.fresh("peer")]}
        case "ocr":
            return {"RapidOCR": [sys.executable, PEERS / "rapidocr_loop.py", videos]}
        case "speech":
            python = bench.work.parent / "peer" / "bin" / "python"
            model = converted_for_the_peer(bench.work.parent / "model")
            return {"faster-whisper, greedy": [python, PEERS / "faster_whisper_loop.py", model, 1, *files]}
    return {"transformers": [sys.executable, PEERS / "recognition_loop.py", videos, name]}
