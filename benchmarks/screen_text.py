"""`ocr: true` beside RapidOCR on a frame of every clip. Both decode the files, on one core, with their models loaded.

python benchmarks/screen_text.py WORK [tuning | held_out]
"""

import functools
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from captioned import make_captioned, make_slides
from measure import DATA, FILM, run_stages
from rapidocr import RapidOCR

from reelmill.data_catalog.recipe import OcrSettings
from reelmill.tasks.decode.frames import PyAvVideo
from reelmill.tasks.search.tokens import tokens_of
from reelmill.tasks.steps.frames import read_frames, write_frames
from reelmill.tasks.steps.ocr import Ocr

FOOTAGE = DATA / "footage"
BUNNY = FOOTAGE / "big_buck_bunny_720p_30s.webm"
CARS = FOOTAGE / "intel_car-detection.mp4"
PEOPLE = FOOTAGE / "intel_one-by-one-person-detection.mp4"


def tuning(work: Path) -> None:
    compare(work, "tuning", {BUNNY: 30, CARS: 30}, [BUNNY, CARS])


def held_out(work: Path) -> None:
    compare(work, "held out", {FILM: 80, PEOPLE: 138}, [])


def compare(work: Path, part: str, captioned: dict[Path, int], bare: list[Path]) -> None:
    truths = {}
    for source, seconds in captioned.items():
        truths[path] = make_captioned(source, path := work / f"{part} {source.stem}.mp4", part, seconds)
    truths[path] = make_slides(path := work / f"{part} slides.mp4", part, 8)
    totals = {read: Counter() for read in (ours, rapidocr)}
    for path, truth in (truths | dict.fromkeys(bare, ())).items():
        for read, total in totals.items():
            rows, seconds = read(path, work)
            found = [(wanted, rows_showing(wanted, rows)) for wanted in truth]
            count = sum(bool(own) for _, own in found)
            total.update(seconds=seconds, read=count, texts=len(truth))
            print(f"{path.name}, {read.__name__}: {seconds:.1f} s, {count} of {len(truth)}")
            print("    other text:", {row["text"] for row in rows if not any(row in own for _, own in found)})
            for wanted, own in found if read is ours else ():
                if len(own) != 1 or abs(own[0]["start_s"] - wanted["start_s"]) > 1.1:
                    print("   ", wanted, "gave", [row for row in rows if overlap(row, wanted)])
    for read, total in totals.items():
        print(f"{part}, {read.__name__}: {total['read']} of {total['texts']} read, {total['seconds']:.1f} CPU seconds")
    print(f"{totals[rapidocr]['seconds'] / totals[ours]['seconds']:.1f} times as fast")


def rows_showing(wanted: dict, rows: list[dict]) -> list[dict]:
    """Those that `text:` would find for all its words, while it is up."""
    phrase = " ".join(["", *tokens_of(wanted["text"]), ""])
    return [row for row in rows if overlap(row, wanted) and phrase in " ".join(["", *tokens_of(row["text"]), ""])]


def overlap(one: dict, other: dict) -> bool:
    return one["start_s"] < other["end_s"] and other["start_s"] < one["end_s"]


def ours(path: Path, work: Path) -> tuple[list[dict], float]:
    step = loaded_step()
    duration_s = float(PyAvVideo(str(path)).timeline.end_s)
    began = time.process_time()
    write_frames(str(path), duration_s, {step.needs[0]: f"{work}/frames"}, tick=lambda: None)
    rows = list(step.process(SimpleNamespace(duration_s=duration_s, frames=lambda _: read_frames(f"{work}/frames"))))
    return rows, time.process_time() - began


def rapidocr(path: Path, work: Path) -> tuple[list[dict], float]:
    """It is given each clip's cheapest frame."""
    engine = loaded_peer()
    began = time.process_time()
    rows = []
    for time_s, frame in PyAvVideo(str(path)).one_a_clip():
        texts = engine(frame.to_ndarray(format="bgr24")).txts or ()
        rows += [{"start_s": time_s, "end_s": time_s + 0.01, "text": text} for text in texts]
    return rows, time.process_time() - began


@functools.cache
def loaded_step() -> Ocr:
    (step := Ocr(OcrSettings())).load(None)
    return step


@functools.cache
def loaded_peer() -> RapidOCR:
    return RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": 1, "Global.log_level": "error"})


if __name__ == "__main__":
    run_stages(__doc__, tuning, held_out)
