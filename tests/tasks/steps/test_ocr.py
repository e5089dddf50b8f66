"""With the real networks, on few and small frames."""

from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageDraw, ImageFont

from reelmill.data_catalog.recipe import OcrSettings
from reelmill.models.ocr.networks import _as_katakana
from reelmill.tasks.steps.contract import Frames
from reelmill.tasks.steps.frames import read_frames, write_frames
from reelmill.tasks.steps.ocr import Ocr

SIZE = 640, 360


@pytest.fixture(scope="module")
def step():
    (step := Ocr(OcrSettings())).load(None)
    return step


@pytest.fixture
def calls(step, monkeypatch):
    made = []
    for name in ("find", "read"):
        original = getattr(step._networks, name)
        monkeypatch.setattr(step._networks, name, lambda *a, name=name, f=original: made.append(name) or f(*a))
    return made


def encoded(path, pictures):
    """`pictures` are by the tenth of a second at which each comes up."""
    with av.open(path, "w") as out:
        stream = out.add_stream("libx264", 10, {"preset": "veryfast", "g": "4", "bf": "0"})
        stream.codec_context.width, stream.codec_context.height = SIZE
        for tenths, picture in pictures.items():
            frame = av.VideoFrame.from_image(picture)
            frame.pts = tenths
            frame.time_base = Fraction(1, 10)
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
    return str(path)


def frames_of(tmp_path, pictures, wanted, duration_s):
    target = str(tmp_path / "frames")
    write_frames(encoded(tmp_path / "a.mkv", pictures), duration_s, {wanted: target}, tick=lambda: None)
    return read_frames(target)


def rows_of(step, tmp_path, clips):
    pictures = {10 * second: clips[second // 2] for second in range(2 * len(clips))}
    frames = frames_of(tmp_path, pictures, step.needs[0], 2 * len(clips))
    video = SimpleNamespace(duration_s=2 * len(clips), frames=lambda _: frames)
    return [(row["text"], row["start_s"], row["end_s"]) for row in step.process(video)]


def written(ground, *lines, ink="black", outline=0):
    picture = ground.copy() if isinstance(ground, Image.Image) else Image.new("RGB", SIZE, ground)
    for number, (text, size) in enumerate(lines):
        font = ImageFont.load_default(size)
        ImageDraw.Draw(picture).text(
            (40, 60 + 110 * number), text, ink, font, stroke_width=outline, stroke_fill="black"
        )
    return picture


def foliage(shift):
    grey = np.roll(skimage.data.grass(), shift, axis=1)
    return Image.fromarray((grey[..., None] * [0.4, 0.7, 0.3]).astype(np.uint8)).resize(SIZE)


def test_a_one_digit_change_ends_a_row_and_only_that_line_is_read_again(step, tmp_path, calls):
    slides = [written("white", ("Quarterly results", 36), (f"Route {n} closed", 14)) for n in (5138, 5138, 5188, 5188)]
    assert rows_of(step, tmp_path, [*slides, written("white")]) == [
        ("Route 5138 closed", 0, 4),
        ("Quarterly results", 0, 8),
        ("Route 5188 closed", 4, 8),
    ]
    assert calls.count("read") == 3


def test_a_digit_that_stands_alone_is_read(step, tmp_path):
    assert rows_of(step, tmp_path, [written("white", (digit, 60)) for digit in "38"]) == [("3", 0, 2), ("8", 2, 4)]


def test_a_caption_over_moving_foliage_is_one_row_and_the_foliage_none(step, tmp_path):
    texts = ["", "Platform 13", "Platform 13", "Platform 18", ""]
    clips = [written(foliage(37 * n), (text, 26), ink="white", outline=2) for n, text in enumerate(texts)]
    assert rows_of(step, tmp_path, clips) == [("Platform 13", 2, 6), ("Platform 18", 6, 8)]


def test_what_is_blank_or_unchanged_is_not_looked_at(step, tmp_path, calls):
    assert rows_of(step, tmp_path, [written("grey"), written("blue"), *[foliage(0)] * 3]) == []
    assert calls.count("find") == 1


@pytest.mark.parametrize(
    ("tenths", "duration_s", "expected"),
    [
        (range(60), 6, [(1, 10), (3, 30), (5, 50)]),
        (range(5), 0.5, [(0.5, 4)]),
        ([0, 12, 15, 90, 92], 14, [(1.2, 12), (3, 15), (9, 90), (11, 92)]),  # a screen recording
    ],
)
def test_sampled_frames_include_one_that_is_held(tmp_path, tenths, duration_s, expected):
    pictures = {tenth: written((2 * tenth,) * 3) for tenth in tenths}
    frames = list(frames_of(tmp_path, pictures, Frames(32, 2, from_s=1), duration_s))
    assert [time_s for time_s, _ in frames] == pytest.approx([time_s for time_s, _ in expected])
    assert [np.mean(picture) / 2 for _, picture in frames] == pytest.approx([tenth for _, tenth in expected], abs=1)


def test_a_kanji_among_katakana_is_taken_for_its_double():
    assert _as_katakana("力メラと東京二ュ-ス、能力テスト") == "カメラと東京ニュース、能力テスト"
