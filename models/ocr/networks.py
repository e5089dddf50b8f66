"""Finding lines of text (DBNet: Liao et al., 2020), and reading one (CTC).

RapidOCR's own pipeline enlarges every picture to 736 lines and reads all of it. Here the caller chooses the part and
the scale, so only its model files are used.
"""

import importlib.metadata
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from reelmill.models.runtime.cpu import session_of

DETECTOR = "rapidocr/models/PP-OCRv6_det_small.onnx"
RECOGNISER = "rapidocr/models/PP-OCRv6_rec_small.onnx"
STRIDE = 32  # of the detector
IS_TEXT = 0.2
GROWTH = 1.6  # the detector marks the core of a line, and this grows it back
WORD_GAP = 0.6  # of a box's height
LINE_HEIGHT = 48
LONGEST_LINE = 3200
UPRIGHT_RATIO = 2  # a box that is this much taller than wide holds a column of characters

_KATAKANA = dict(zip("力工夕卜二八口一-", "カエタトニハロ\u30fc\u30fc", strict=True))
_KANA = "[\u30a1-\u30fc]"
_LOOKALIKE = re.compile(
    f"(?<={_KANA})[{re.escape(''.join(_KATAKANA))}](?={_KANA})"
    f"|(?<![\u4e00-\u9fff])[力工夕卜二八口](?={_KANA}{{2}})|[力工夕卜二八口](?=[ャュョッ\u30fc])"
)

Area = tuple[int, int, int, int]  # left, top, right and bottom


@dataclass(frozen=True)
class Box:
    corners: np.ndarray  # (4, 2), clockwise from the top left
    score: float

    @property
    def size(self) -> tuple[float, float]:
        width, height = np.linalg.norm(self.corners[[1, 3]] - self.corners[0], axis=1)
        return float(width), float(height)

    @property
    def area(self) -> Area:
        left, top, width, height = cv2.boundingRect(self.corners)
        return max(left, 0), max(top, 0), left + width, top + height

    def share_in(self, other: "Box") -> float:
        return float(cv2.intersectConvexConvex(self.corners, other.corners)[0] / cv2.contourArea(self.corners))

    def goes_on_in(self, other: "Box") -> bool:
        """Whether that is the next piece of the same line."""
        (width, height), other_height = self.size, other.size[1]
        along, down = (self.corners[[1, 3]] - self.corners[0]) / [[width], [height]]
        gap = (other.corners[0] + other.corners[3] - self.corners[1] - self.corners[2]) / 2
        is_level = abs(gap @ down) < 0.3 * height and 0.7 < other_height / height < 1.4
        return bool(is_level and -min(1.5 * height, width) < gap @ along < WORD_GAP * height)

    def joined(self, other: "Box") -> "Box":
        rectangle = cv2.minAreaRect(np.concatenate([self.corners, other.corners]))
        return Box(_corners(rectangle, 0).astype(np.float32), max(self.score, other.score))

    def slice(self, top: float, bottom: float) -> "Box":
        """Between these shares of its height."""
        upper, lower = self.corners[:2], self.corners[:1:-1]
        edges = [upper + (lower - upper) * share for share in (top, bottom)]
        return Box(np.concatenate([edges[0], edges[1][::-1]], dtype=np.float32), self.score)

    def cut_from(self, picture: np.ndarray) -> np.ndarray:
        width, height = (max(1, round(side)) for side in self.size)
        upright = np.array([[0, 0], [width, 0], [0, height]], np.float32)
        turn = cv2.getAffineTransform(self.corners[[0, 1, 3]], upright)
        return cv2.warpAffine(picture, turn, (width, height), borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class Reading:
    text: str
    confidence: float  # the mean of its characters'
    least: float  # that of its least sure character


class Networks:
    """Any thread may call it. Pictures are (height, width, 3) uint8, in BGR."""

    def __init__(self) -> None:
        cv2.setNumThreads(1)  # each core has a video of its own
        package = importlib.metadata.distribution("rapidocr")
        self._detector = session_of(Path(str(package.locate_file(DETECTOR))))
        self._recogniser = session_of(Path(str(package.locate_file(RECOGNISER))))
        self._characters = ["", *self._recogniser.get_modelmeta().custom_metadata_map["character"].splitlines(), " "]

    def find(self, picture: np.ndarray, area: Area, scale: float) -> list[Box]:
        """In one area of the picture, looked at in that scale."""
        part = picture[area[1] : area[3], area[0] : area[2]]
        size = np.array(part.shape[1::-1])
        strides = (size * scale / STRIDE).round().astype(int)
        scaled = np.maximum(1, strides) * STRIDE
        shown = cv2.resize(part, scaled.tolist(), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
        chances = self._detector.run(None, {"x": _as_input(shown)})[0][0, 0]
        marked = cv2.dilate((chances > IS_TEXT).astype(np.uint8), np.ones((2, 2), np.uint8))
        boxes = []
        for outline in cv2.findContours(marked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(outline)
            if min(width, height) >= 2 and max(width, height) >= 4:
                own = chances[top : top + height, left : left + width]
                corners = _corners(cv2.minAreaRect(outline), GROWTH) * size / scaled + area[:2]
                boxes.append(Box(corners.astype(np.float32), float(own[own > IS_TEXT].mean())))
        return boxes

    def read(self, line: np.ndarray) -> Reading:
        if line.shape[0] > UPRIGHT_RATIO * line.shape[1]:
            line = np.ascontiguousarray(np.rot90(line))
        width = int(np.clip(LINE_HEIGHT * line.shape[1] / line.shape[0], 16, LONGEST_LINE))
        kernel = cv2.INTER_AREA if line.shape[0] > LINE_HEIGHT else cv2.INTER_CUBIC
        shown = _as_input(cv2.resize(line, (width, LINE_HEIGHT), interpolation=kernel))
        chances = self._recogniser.run(None, {"x": np.pad(shown, [(0, 0)] * 3 + [(0, 16)])})[0][0]
        best = chances.argmax(axis=1)
        firsts = np.flatnonzero(np.diff(best, prepend=-1))
        peaks = np.maximum.reduceat(chances[np.arange(len(best)), best], firsts)
        characters = [self._characters[number] for number in best[firsts]]
        sure = [float(peak) for peak, character in zip(peaks, characters, strict=True) if character.isalnum()] or [0]
        return Reading(_as_katakana(" ".join("".join(characters).split())), sum(sure) / len(sure), min(sure))


def _as_katakana(text: str) -> str:
    """Some look just like a kanji or a dash, and only their neighbours tell."""
    return _LOOKALIKE.sub(lambda found: _KATAKANA[found[0]], text)


def _as_input(picture: np.ndarray) -> np.ndarray:
    return cv2.dnn.blobFromImage(picture, 1 / 127.5, mean=(127.5,) * 3)


def _corners(rectangle: Any, growth: float) -> np.ndarray:
    centre, (width, height), angle = rectangle
    margin = growth and growth * width * height / (width + height) + 1
    quarters = round(angle / 90)
    width, height = (height, width) if quarters % 2 else (width, height)
    turn = math.radians(angle - 90 * quarters)
    cosine = math.cos(turn)
    sine = math.sin(turn)
    axes = np.array([[cosine, sine], [-sine, cosine]])
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [width + margin, height + margin] / 2
    return np.asarray(corners @ axes + centre)
