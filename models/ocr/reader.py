"""The lines of text in each frame of one video, for as little work as the frame before allows.

Text is looked for in a small copy of the parts that are sharp and new. Where that shows small print, the strip is
looked at again, larger. A line is read at the frame's full size, and not again while its picture stays the same.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from reelmill.models.ocr import change
from reelmill.models.ocr.networks import Area, Box, Networks, Reading

FIRST_LOOK = 0.4  # of the frame's size
FIRST_LOOK_SIDES = (512, 768)  # the least and the most for its longer side
SMALL_PRINT = 24  # a box's height at the first look
SECOND_LOOK_HEIGHT = 32
SECOND_LOOK_ZOOM = (1.6, 2.5)
REACH = (4, 0.5)  # of a strip around a box, in its heights: sideways, and up and down
LEAST_HEIGHT = 7  # of a box, in the frame's pixels
IS_A_LINE = 0.45
MOST_LINES = 150
CONFIDENCE = 0.85
CONFIDENCE_IF_SHORT = 0.95  # leaves and gravel pass for a character or two
SHORT = 3
PLAIN_GROUND = 12  # levels of grey, around a single character
TRUSTED_FRAMES = 5  # in a row, for which a caption over moving footage is not read again


@dataclass(frozen=True)
class Line:
    box: Box
    reading: Reading
    grey: np.ndarray  # as it was when it was read
    trusted: int = 0

    @property
    def is_text(self) -> bool:
        characters = sum(1 + (each >= "\u3040") for each in self.reading.text if each.isalnum())
        if characters > SHORT:
            return self.reading.confidence >= CONFIDENCE
        rim = np.concatenate([self.grey[0], self.grey[-1], self.grey[:, 0], self.grey[:, -1]])
        low, high = np.percentile(rim, [15, 85])
        stands_out = high - low < PLAIN_GROUND and np.ptp(self.grey) > 8 * PLAIN_GROUND
        is_enough = sum(map(str.isalnum, self.reading.text)) > 1 and self.box.score > 0.75
        return bool(self.reading.least >= CONFIDENCE_IF_SHORT and (is_enough or stands_out))


class Reader:
    def __init__(self, networks: Networks) -> None:
        self._networks = networks
        self._shape: tuple[int, ...] = ()
        self._lines: list[Line] = []  # also what proved to be no text, so that it is not read again

    def read(self, frame: np.ndarray) -> list[Line]:
        """`frame` is the next one, as (height, width, 3) uint8."""
        picture = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
        if picture.shape != self._shape:
            self._shape = picture.shape
            self._scale = float(np.clip(FIRST_LOOK * max(self._shape), *FIRST_LOOK_SIDES)) / max(self._shape)
            self._tiles = change.Tiles(self._shape, self._scale)
            self._lines = []
        kept, changed = self._compared(picture)
        known = [line.box.area for line in kept if line.is_text]
        areas = self._tiles.areas(picture, known, [line.box.area for line in changed])
        boxes = [box for area in areas for box in self._networks.find(picture, area, self._scale)]
        boxes = self._looked_at_closely(picture, [box for box in boxes if not _is_among(box, kept)])
        boxes = _whole_lines([box for box in boxes if box.score >= IS_A_LINE and min(box.size) >= LEAST_HEIGHT])
        boxes = sorted((box for box in boxes if not _is_among(box, kept)), key=lambda box: -box.size[0])
        new: list[Line] = []
        for box in boxes[:MOST_LINES]:
            if not _is_among(box, new):
                new += self._split_if_two(picture, self._line(picture, box))
        texts = [line for line in new if line.is_text]
        for line in changed:  # the detector may miss what it found a moment ago
            is_missed = line.is_text and not any(line.box.share_in(other.box) > 0.3 for other in texts)
            if is_missed and change.is_much_alike(line.grey, change.grey_line(line.box.cut_from(picture))):
                new.append(self._line(picture, line.box))
        self._lines = [line for line in kept if not _is_among(line.box, texts)] + new
        return [line for line in self._lines if line.is_text]

    def _compared(self, picture: np.ndarray) -> tuple[list[Line], list[Line]]:
        """The last frame's lines that stay, and those that may have changed."""
        kept = []
        changed = []
        for line in self._lines:
            grey = change.grey_line(line.box.cut_from(picture))
            is_sure = line.is_text and line.reading.least >= CONFIDENCE and line.trusted < TRUSTED_FRAMES
            if not change.has_changed(line.grey, grey):
                kept.append(line)
            elif is_sure and change.ink_stays(line.grey, grey):
                kept.append(replace(line, trusted=line.trusted + 1))
            else:
                changed.append(line)
        return kept, changed

    def _looked_at_closely(self, picture: np.ndarray, boxes: list[Box]) -> list[Box]:
        """At the first look, a line of small print falls into pieces, or has a box that cuts its letters."""
        small = [
            box for box in boxes if min(box.size) * self._scale < SMALL_PRINT and max(box.size) > 2 * min(box.size)
        ]
        found = [box for box in boxes if not any(box is other for other in small)]
        for strip, height in _strips(small, picture.shape):
            scale = float(np.clip(SECOND_LOOK_HEIGHT / height, *np.multiply(SECOND_LOOK_ZOOM, self._scale)))
            closer = self._networks.find(picture, strip, scale)
            found += [
                box
                for box in closer
                if strip[1] < box.corners[:, 1].mean() < strip[3] and _is_within(box, strip, picture)
            ]
        return found

    def _split_if_two(self, picture: np.ndarray, line: Line) -> list[Line]:
        """The detector takes lines that are set close for one, which then reads as nonsense."""
        height = len(line.grey)
        if line.reading.least >= CONFIDENCE or line.box.score < 0.8 or height < 5 * LEAST_HEIGHT:
            return [line]
        ink = np.abs(np.diff(line.grey, axis=1)).sum(axis=1)
        shares = np.linspace(0, 1, height)
        cost: np.ndarray = ink * (1 + 2 * abs(shares - 0.5))
        cut = float(shares[cost[height // 3 : -height // 3].argmin() + height // 3])
        halves = [self._line(picture, line.box.slice(*shares)) for shares in ((0, cut + 0.04), (cut - 0.04, 1))]
        return halves if all(half.is_text and half.reading.least > line.reading.least for half in halves) else [line]

    def _line(self, picture: np.ndarray, box: Box) -> Line:
        cut = box.cut_from(picture)
        return Line(box, self._networks.read(cut), change.grey_line(cut))


def _whole_lines(pieces: list[Box]) -> list[Box]:
    lines: list[Box] = []
    for piece in sorted(pieces, key=lambda box: box.area[0]):
        before = next((number for number, line in enumerate(lines) if line.goes_on_in(piece)), None)
        lines.append(piece if before is None else lines.pop(before).joined(piece))
    return lines


def _is_among(box: Box, lines: list[Line]) -> bool:
    """Not if it is longer by a character."""
    enough = max(0.6, 1 - min(box.size) / max(box.size))
    return any(box.share_in(line.box) > 0.6 and max(box.size) * enough <= max(line.box.size) for line in lines)


def _is_within(box: Box, strip: Area, picture: np.ndarray) -> bool:
    """Else it is part of a larger line, which the strip has cut through."""
    _, top, _, bottom = box.area
    slack = (bottom - top) / 8
    return (top >= strip[1] - slack or strip[1] == 0) and (bottom <= strip[3] + slack or strip[3] == len(picture))


def _strips(boxes: list[Box], shape: tuple[int, ...]) -> list[tuple[Area, float]]:
    """Areas that hold these boxes and the words that were missed beside them, each with its least box's height."""
    strips: list[tuple[Area, float]] = []
    for box in boxes:
        height = min(box.size)
        reach = np.outer([-1, 1], REACH).ravel() * max(height, 24)
        edges = np.clip(box.area + reach, 0, [shape[1], shape[0]] * 2).astype(int)
        while touching := [each for each in strips if _overlap(each[0], edges)]:
            strips = [each for each in strips if each not in touching]
            together = np.array([edges, *(area for area, _ in touching)])
            edges = np.append(together[:, :2].min(axis=0), together[:, 2:].max(axis=0))
            height = min(height, *(least for _, least in touching))
        strips.append(((int(edges[0]), int(edges[1]), int(edges[2]), int(edges[3])), height))
    return strips


def _overlap(one: Area, other: np.ndarray) -> bool:
    return bool(one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3])
