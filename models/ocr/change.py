"""What needs no reading: the parts of a frame that have no sharp edges or have not changed, and a line that stays."""

import cv2
import numpy as np

from reelmill.models.ocr.networks import Area

TILE = 16  # pixels, at the scale at which the detector first looks
# In levels of grey, out of 255.
EDGE = 28
EDGES_IN_A_TILE = 4  # each way: a horizon or a pole is no text
CHANGE = 20
CHANGES_IN_A_TILE = 3
# As shares of a line's contrast.
LINE_CHANGE = 0.22
NEAR_INK = 0.15
FAR_FROM_INK = 0.45
BACKGROUND_MOVED = 0.3  # of a line's length
MUCH_ALIKE = 0.4  # the correlation of its edges


class Tiles:
    """Which tiles of each frame are worth a look."""

    def __init__(self, shape: tuple[int, ...], scale: float) -> None:
        self._shape = shape
        self._grid = np.maximum(1, np.round(np.array(shape[1::-1]) * scale / TILE)).astype(int)  # across, and down
        self._tile_size = np.array(shape[1::-1]) / self._grid
        self._looked_at: np.ndarray | None = None  # each tile as it was when it last changed, so that a fade adds up

    def areas(self, picture: np.ndarray, known: list[Area], changed: list[Area]) -> list[Area]:
        """`known` are lines that stay, and `changed` are those that do not."""
        small = cv2.resize(picture, (self._grid * TILE).tolist(), interpolation=cv2.INTER_AREA)
        across = _strongest(cv2.absdiff(small, _shifted(small, 1))) > EDGE
        down = _strongest(cv2.absdiff(small, _shifted(small, 0))) > EDGE
        is_sharp = (_counts(across) >= EDGES_IN_A_TILE) & (_counts(down) >= EDGES_IN_A_TILE)
        if self._looked_at is None:
            self._looked_at = small
            is_new = np.ones_like(is_sharp)
        else:
            is_new = _counts(_strongest(cv2.absdiff(small, self._looked_at)) > CHANGE) >= CHANGES_IN_A_TILE
            cv2.copyTo(small, is_new.repeat(TILE, 0).repeat(TILE, 1).view(np.uint8), self._looked_at)
        for areas, value in ((known, False), (changed, True)):
            for area in areas:
                left, top, right, bottom = np.array(area) / np.tile(self._tile_size, 2)
                is_new[round(top) : max(round(bottom), round(top) + value), round(left) : round(right) + value] = value
        return self._bands(is_new & is_sharp, is_sharp)

    def _bands(self, wanted: np.ndarray, is_sharp: np.ndarray) -> list[Area]:
        """With a tile to spare all round, and as wide as the sharp tiles go on, so that no line is cut."""
        bands = []
        for top, bottom in _runs(wanted.any(axis=1), 1):
            runs = [run for run in _runs(is_sharp[top:bottom].any(axis=0), 2) if wanted[top:bottom, slice(*run)].any()]
            for left, right in runs:
                edges = np.round(np.array([left, top, right, bottom]) * np.tile(self._tile_size, 2)).astype(int)
                bands.append((int(edges[0]), int(edges[1]), int(edges[2]), int(edges[3])))
        return bands


def grey_line(line: np.ndarray) -> np.ndarray:
    """Smoothed, against a codec's noise."""
    return cv2.GaussianBlur(cv2.cvtColor(line, cv2.COLOR_BGR2GRAY), (3, 3), 0.7).astype(np.float32)


def has_changed(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether anything has, in a line's picture."""
    return _has_a_stroke(_differing(before, after))


def ink_stays(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether only the footage behind a caption has moved. Its ink is the lightest or the darkest that is there."""
    pieces = max(2, before.shape[1] // before.shape[0])

    def spread(marked: np.ndarray) -> float:
        return float(np.mean([piece.mean() > 0.01 for piece in np.array_split(marked, pieces, axis=1)]))

    if spread(_differing(before, after)) < BACKGROUND_MOVED:  # a change in one place is likely one of the text
        return False
    darkest, lightest = np.percentile(before, [1, 99])
    for ink in (lightest, darkest):
        was, now = (np.abs(line - ink) / max(lightest - darkest, 1) for line in (before, after))
        came_or_went = (np.minimum(was, now) < NEAR_INK) & (np.maximum(was, now) > FAR_FROM_INK)
        if spread(was < NEAR_INK) > 0.8 and (was < NEAR_INK).mean() < 0.4 and not _has_a_stroke(came_or_went):
            return True
    return False


def is_much_alike(before: np.ndarray, after: np.ndarray) -> bool:
    was, now = (cv2.Laplacian(line, -1).ravel() for line in (before, after))
    return bool(was @ now > MUCH_ALIKE * max(was @ was, now @ now))


def _differing(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    contrast = float(np.ptp(before))
    change: np.ndarray = np.abs(after - before)
    return change > max(LINE_CHANGE * contrast, 8)


def _has_a_stroke(marked: np.ndarray) -> bool:
    sizes = cv2.connectedComponentsWithStats(marked.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return bool((sizes >= max(2, (len(marked) / 20) ** 2)).any())


def _shifted(picture: np.ndarray, axis: int) -> np.ndarray:
    return picture.take(np.arange(2, picture.shape[axis] + 2), axis, mode="clip")


def _strongest(channels: np.ndarray) -> np.ndarray:
    blue, green, red = np.moveaxis(channels, -1, 0)
    strongest = np.maximum(blue, green)
    return np.maximum(strongest, red)


def _counts(marked: np.ndarray) -> np.ndarray:
    return np.asarray(marked.reshape(-1, TILE, marked.shape[1] // TILE, TILE).sum(axis=(1, 3)))


def _runs(marked: np.ndarray, margin: int) -> list[tuple[int, int]]:
    widened = np.convolve(marked, np.ones(2 * margin + 1))[margin:-margin] > 0
    edges = np.flatnonzero(np.diff(widened, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
