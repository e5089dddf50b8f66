"""Speech beside faster-whisper with its detector and the same model: lines found, word error rate and time.

faster-whisper needs an older PyAV than reelmill, so it gets an environment of its own:

    python -m venv WORK/peer && WORK/peer/bin/pip install faster-whisper "av<18"
"""

import json
import os
import shutil
import time
from pathlib import Path

import pandas as pd
from measure import measure, reelmill, run_stages
from mixed_speech import score, write_mix

MODEL = "openai/whisper-base"
PEER = Path(__file__).with_name("peers") / "faster_whisper_loop.py"
LINES = 20


def sparse(work: Path) -> None:
    compare(work, "sparse", LINES, (15, 35), seed=1)


def continuous(work: Path) -> None:
    compare(work, "continuous", LINES, (0.2, 0.6), seed=2)


def compare(work: Path, name: str, lines: int, pause_s: tuple[float, float], seed: int) -> None:
    """Ours is the stage `steps` of a run, with its workers' start. Theirs is its whole process."""
    video = work / f"{name}.mp4"
    if not video.with_suffix(".json").exists():
        write_mix(video, lines, pause_s, seed)
        os.utime(video, (time.time() - 3600,) * 2)
    truth = json.loads(video.with_suffix(".json").read_text())
    folder = converted_for_the_peer(work / "model")
    catalog = work / f"{name}.catalog"
    shutil.rmtree(catalog, ignore_errors=True)
    (recipe := work / "speech.yaml").write_text(f"speech: {MODEL}\n")
    seconds = reelmill("run", video, "--catalog", catalog, "--recipe", recipe).json["steps_s"]["steps"]
    words = [word for line in pd.read_parquet(catalog / "speech").sort_values("start_s").words for word in line]
    print(f"{name}, reelmill: {seconds:.1f} s, {score(truth, words)}", flush=True)
    for beams in (5, 1):
        peer = measure([work / "peer" / "bin" / "python", PEER, folder, beams, video])
        ratio = peer.seconds / seconds
        print(f"{name}, faster-whisper, beam {beams}: {peer.seconds:.1f} s ({ratio:.1f}x), {score(truth, peer.json)}")


def converted_for_the_peer(folder: Path) -> Path:
    if not folder.exists():
        from ctranslate2.converters import TransformersConverter

        TransformersConverter(MODEL, copy_files=["tokenizer.json"]).convert(str(folder))
    return folder


if __name__ == "__main__":
    run_stages(__doc__, sparse, continuous)
