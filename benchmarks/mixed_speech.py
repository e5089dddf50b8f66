"""Read sentences mixed into the footage's own sound, at known times and levels, and how a transcript is scored."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
from measure import DATA, FILM, ffmpeg

RATE = 48_000
LEVELS_DB = (20, 10, 5, 0)  # of the voice over the sound around it
QUIETEST_RMS = 0.003
FILM_WITHOUT_DIALOGUE_S = ((0, 11.5), (23, 35), (69, 79))
SAME_WORDS = {"mr": "mister"}


def stereo(path: Path) -> np.ndarray:
    command = ["ffmpeg", "-v", "error", "-i", path, "-ac", "2", "-ar", str(RATE), "-f", "f32le", "-"]
    return np.frombuffer(subprocess.run(command, check=True, capture_output=True).stdout, np.float32).reshape(-1, 2)


def background() -> np.ndarray:
    """Music, birds, traffic and a fight, with no dialogue."""
    film = stereo(FILM)
    parts = [film[int(start * RATE) : int(end * RATE)] for start, end in FILM_WITHOUT_DIALOGUE_S]
    return np.concatenate([stereo(DATA / "footage" / "big_buck_bunny_720p_30s.webm"), *parts])


def write_mix(path: Path, lines: int, pause_s: tuple[float, float], seed: int) -> None:
    """The truth goes beside it, as JSON. With no lines, it is the background alone."""
    random = np.random.default_rng(seed)
    texts = re.findall(r"<s> (.*) </s> \((.*)\)", (DATA / "speech" / "transcription.txt").read_text())
    voices = [(text, stereo(DATA / "speech" / f"{name}.wav")) for text, name in texts]
    chosen = [(*voices[n % len(voices)], LEVELS_DB[n % len(LEVELS_DB)]) for n in random.permutation(lines)]
    pauses = (random.uniform(*pause_s, lines + 1) * RATE).astype(int)
    sound = np.resize(background(), (sum(len(voice) for _, voice, _ in chosen) + pauses.sum(), 2))
    truth = []
    at = 0
    for (text, voice, level_db), pause in zip(chosen, pauses, strict=False):
        at += pause
        here = sound[at : at + len(voice)]
        here += voice / voice.std() * max(here.std() * 10 ** (level_db / 20), QUIETEST_RMS)
        truth.append({"start_s": at / RATE, "end_s": (at + len(voice)) / RATE, "text": text, "level_db": level_db})
        at += len(voice)
    (sound / max(1, np.abs(sound).max())).tofile(raw := path.with_suffix(".raw"))
    picture = ["-f", "lavfi", "-i", f"color=gray:s=64x64:r=1:d={len(sound) / RATE}"]
    ffmpeg(*picture, "-f", "f32le", "-ar", RATE, "-ac", 2, "-i", raw, "-aac_coder", "fast", "-b:a", "160k", path)
    raw.unlink()
    path.with_suffix(".json").write_text(json.dumps(truth))


def score(truth: list[dict], words: list[dict]) -> dict[str, float]:
    """A line is found if half its words are heard, and both its ends are timed within a second."""
    heard = [(word, each) for word in words for each in _words_of(word["text"])]
    by_line: list[list] = [[] for _ in truth]
    invented = 0
    for word, text in heard:
        middle_s = (word["start_s"] + word["end_s"]) / 2
        away_s = [max(line["start_s"] - middle_s, middle_s - line["end_s"]) for line in truth]
        if away_s and min(away_s) < 1:
            by_line[int(np.argmin(away_s))].append((word, text))
        else:
            invented += 1
    found = 0
    for line, here in zip(truth, by_line, strict=True):
        wanted = line["text"].split()
        if _edits(wanted, [text for _, text in here]) <= len(wanted) / 2:
            found += max(abs(here[0][0]["start_s"] - line["start_s"]), abs(here[-1][0]["end_s"] - line["end_s"])) <= 1
    spoken = " ".join(line["text"] for line in truth).split()
    errors = _edits(spoken, [text for _, text in heard])
    return {"lines": len(truth), "found": found, "word_error": errors / max(len(spoken), 1), "stray_words": invented}


def _words_of(text: str) -> list[str]:
    return [SAME_WORDS.get(word, word) for word in re.findall(r"[\w']+", text.lower())]


def _edits(wanted: list[str], given: list[str]) -> int:
    row = list(range(len(given) + 1))
    for number, word in enumerate(wanted, 1):
        above = row
        row = [number]
        for at, other in enumerate(given):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[-1] + 1))
    return row[-1]
