"""Shots: python benchmarks/shots.py WORK [compare fit]

`compare` needs PySceneDetect, in the Python that $SCENEDETECT_PYTHON names. `fit` gives the detectors' weights. It
needs the sample videos of OpenCV, scikit-video and imageio in WORK/tuning, and sees none of the scored footage.
"""

import json
import os
import sys
import time
from collections import Counter
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import splicing
from measure import DATA, FILM, ffmpeg, measure, run_stages

from reelmill.models.shots import blends, cuts
from reelmill.models.shots.transitions import abrupt_and_faded
from reelmill.tasks.shots.whole_video import find_shots

RATE = 25
SIZE = (640, 360)
# The first frame of each shot, model-labelled from contact sheets. The two films' opening fades are left out.
SCORED = {
    FILM.name: [36, 249, 335, 461, 555, 629, 1118, 1172, 1249, 1302, 1371, 1545, 1693, 1757, 1818],
    "big_buck_bunny_720p_30s.webm": [60, 283, 376, 551],
    "intel_car-detection.mp4": [40],
    "intel_one-by-one-person-detection.mp4": [1100],
}
TUNING = {
    "Megamind.avi": [2, 98, 154, 200],
    "bikes.mp4": [0, 30, 76, 137, 187],
    **{f"{name}.mp4": [0] for name in ("box", "carphone_pristine", "cockatoo", "cup", "realshort")},
    "vtest.avi": [0],
}
ENCODINGS = {
    "keyframes at cuts": [],
    "no keyframes at cuts": ["-x264-params", "scenecut=0:keyint=50:b-adapt=0"],
}
PEER = Path(__file__).parent / "peers" / "scene_detect.py"


def compare(work):
    truth = _reel(work)
    peer = [os.environ.get("SCENEDETECT_PYTHON", sys.executable), PEER]
    for name, options in ENCODINGS.items():
        if not (path := work / f"{name}.mp4").exists():
            ffmpeg("-i", work / "reel.mp4", "-preset", "veryfast", *options, path)
        found, seconds = _ours(path)
        print(f"{name}: reelmill {_scores(found, truth)}, {seconds:.1f} s")
        settings = measure([*peer, path]).json
        best = max(settings, key=lambda setting: _f1([(n, n) for n in settings[setting]], truth))
        timed = measure([*peer, path, best]).json
        print(f"  PySceneDetect, {best}: {_scores([(n, n) for n in timed['cuts']], truth)}, {timed['seconds']:.1f} s")
    for path in (DATA / "footage" / name for name in SCORED):
        found, seconds = _ours(path)
        timed = measure([*peer, path, "adaptive 3"]).json
        theirs = f"{len(timed['cuts'])} in {timed['seconds']:.2f} s"
        print(f"{path.name}: {len(found)} transitions in {seconds:.2f} s; PySceneDetect {theirs}")


def fit(work):
    real = [
        take
        for name, starts in TUNING.items()
        for take in splicing.takes_of(work / "tuning" / name, starts, (128, 72), 240)
    ]
    reels = [_tuning_reel(real, seed) for seed in range(60)]
    signs = []
    labels = []
    for glances, numbers, truth in reels:
        places, its_signs = cuts.signs_of(glances, numbers, RATE)
        frames = numbers[places]
        in_fade = [any(kind == "fade" and start - 1 <= n <= end + 1 for start, end, kind in truth) for n in frames]
        signs.append(its_signs)
        labels.append(np.where(in_fade, -1, np.isin(frames, [end for _, end, kind in truth if kind == "cut"])))
    cuts.WEIGHTS = _logistic(np.concatenate(signs), np.concatenate(labels), 1)
    print("cuts:", cuts.WEIGHTS.round(2).tolist())
    signs.clear()
    labels.clear()
    for glances, numbers, truth in reels:
        windows, its_signs = blends.signs_of(glances, numbers, RATE, abrupt_and_faded(glances, numbers, RATE)[1])
        signs.append(its_signs)
        labels.append(_blend_labels(*numbers[windows].T, truth))
    for label, kind in enumerate(blends.KINDS, 1):
        print(f"{kind}s:", _logistic(np.concatenate(signs), np.concatenate(labels), label).round(2).tolist())


def _reel(work):
    if not (file := work / "truth.json").exists():
        takes = [t for name, starts in SCORED.items() for t in splicing.takes_of(DATA / "footage" / name, starts, SIZE)]
        truth = []
        with av.open(work / "reel.mp4", "w") as container:
            stream = container.add_stream("libx264", Fraction(RATE), {"preset": "ultrafast", "crf": "14"})
            stream.codec_context.width, stream.codec_context.height = SIZE
            for picture in splicing.spliced(takes, SIZE, 120, np.random.default_rng(0), truth):
                planes = np.ascontiguousarray(picture.transpose(2, 0, 1))
                container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv444p")))
            container.mux(stream.encode(None))
        file.write_text(json.dumps(truth))
    return json.loads(file.read_text())


def _tuning_reel(real, seed):
    """Some are dim, some lack the frames that a skim leaves out, and some show each frame twice."""
    random = np.random.default_rng(seed)
    photographs = random.choice(sorted((DATA / "flickr8k" / "images").iterdir()), 100)
    takes = real + [splicing.photograph(path, (128, 72)) for path in photographs]
    truth = []
    frames = np.stack(list(splicing.spliced(takes, (64, 36), 30, random, truth))).astype(np.float32)
    if seed % 4 == 3:
        frames = splicing.BLACK + (frames - splicing.BLACK) * np.float32(random.uniform(0.35, 0.7))
    glances = sum(frames[:, y::2, x::2] for y in (0, 1) for x in (0, 1)).transpose(0, 3, 1, 2) / 4
    glances = np.ascontiguousarray(glances + random.normal(0, 0.4, glances.shape), np.float32)
    numbers = np.arange(len(glances))
    at_cuts = np.array([end for _, end, kind in truth if kind == "cut"])
    if seed % 2:
        numbers = np.union1d(numbers[:: 2 + seed % 4 // 2], at_cuts[:, None] + [-2, -1, 0, 1])
    shown = numbers - numbers % 2 * ~np.isin(numbers, at_cuts) if seed % 10 == 0 else numbers
    return glances[shown], numbers, truth


def _blend_labels(first, middle, last, truth):
    """A window that fits a blend has that kind's number. One that only touches a transition teaches nothing."""
    labels = np.zeros(len(first), int)
    for start, end, kind in truth:
        shared = np.minimum(last, end) - np.maximum(first, start - 1)
        labels[shared > 0] = -1
        if kind in blends.KINDS:
            fits = (shared >= 0.55 * (end - start + 1)) & (last - first <= 1.7 * (end - start + 1))
            labels[fits & (middle >= start) & (middle < end)] = 1 + blends.KINDS.index(kind)
    return labels


def _logistic(signs, labels, label):
    """Newton's method, with a ridge."""
    rows = np.isin(labels, [0, label])
    x = np.column_stack([signs, np.ones(len(signs))])[rows]
    ridge = np.diag([3] * signs.shape[1] + [0])
    weights = np.zeros(x.shape[1])
    for _ in range(30):
        p = 1 / (1 + np.exp(-x @ weights))
        weights -= np.linalg.solve(x.T * p * (1 - p) @ x + ridge, x.T @ (p - (labels[rows] == label)) + ridge @ weights)
    return weights


def _ours(path):
    with av.open(path) as container:
        duration_s = container.duration / 1e6
    began = time.perf_counter()
    shots = find_shots(str(path), duration_s)
    seconds = time.perf_counter() - began
    return [(before["end_frame"], after["start_frame"]) for before, after in pairwise(shots)], seconds


def _f1(found, truth):
    return 2 * sum(splicing.matched(found, truth)[0]) / (len(found) + len(truth))


def _scores(found, truth):
    hits, false = splicing.matched(found, truth)
    right = Counter(kind for hit, (*_, kind) in zip(hits, truth, strict=True) if hit)
    kinds = ", ".join(f"{right[kind]}/{count} {kind}s" for kind, count in Counter(t[2] for t in truth).items())
    return f"F1 {_f1(found, truth):.3f} ({kinds}, {len(false)} false)"


if __name__ == "__main__":
    run_stages(__doc__, compare, fit)
