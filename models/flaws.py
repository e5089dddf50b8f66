"""Telling pictures that are unfit to publish. All but blanks and bars are judged against the rest of their video,
so that a dark film or a soft recording is not flawed throughout."""

from typing import NamedTuple

import numpy as np
from PIL import Image

# The worse ones are chosen last.
SEVERITY = {"": 0, "blurred": 1, "faded": 1, "flash": 2, "bars": 3, "blank": 3}

BLANK_SPREAD = 20  # of grey levels, from the darkest detail to the brightest
FADED_SPREAD = 45
FADED_SHARE = 0.6
SAME_SCENE = 0.9
FLASH_LEVELS = 50
FLASH_BRIGHTNESS = 175
FLASH_DARKEST = 70  # a white title card has darker letters than this
FLAT_SHARE = 0.4
BRIEF_SHARE = 0.25
BLURRED = 0.18
BLURRED_SHARE = 0.45
STILL_LEVELS = 3  # in every cell
STILL_COSINE = 0.97
REPEAT_LEVELS = 8  # in the average cell
REPEAT_COSINE = 0.95


class Measures(NamedTuple):
    brightness: float
    darkest: float
    spread: float
    sharpness: float  # the steepest edges as a share of the spread, in the softer direction
    bars: float  # 1 or 0


def measure(picture: Image.Image) -> Measures:
    grey = picture.convert("L")
    levels = np.asarray(grey).astype(np.int16)
    darkest, brightest = _quantiles(np.array(grey.histogram()), (0.002, 0.998))
    edges = [_quantiles(np.bincount(np.abs(np.diff(levels, axis=a)).ravel(), minlength=1), (0.998,))[0] for a in (0, 1)]
    spread = float(brightest - darkest)
    return Measures(float(levels.mean()), float(darkest), spread, min(edges) / max(spread, 1), has_bars(picture))


def flaws_of(colours: np.ndarray, measures: np.ndarray) -> list[str]:
    """For the pictures of one video, in order: (pictures, cells) colours, and a row of `Measures` for each."""
    brightness, darkest, spread, sharpness = measures.T[:4]
    bars = measures.T[4] > 0
    pattern = colours.astype(np.float32)
    pattern -= pattern.mean(axis=1, keepdims=True)
    contrast = np.linalg.norm(pattern, axis=1) + 1e-6
    blank = spread < BLANK_SPREAD
    faded = spread < min(FADED_SPREAD, FADED_SHARE * spread.max())
    outshines = brightness > FLASH_BRIGHTNESS
    places = np.arange(len(colours))
    last = len(colours) - 1
    recurs = np.zeros(len(colours), bool)
    for step in (-1, 1):
        other = np.abs(last - np.abs(last - places - step)) % len(places)  # at either end, its one neighbour
        same_scene = (pattern * pattern[other]).sum(axis=1) > SAME_SCENE * contrast * contrast[other]
        recurs |= same_scene
        faded |= same_scene & (contrast < FADED_SHARE * contrast[other])
        outshines &= (brightness > brightness[other] + FLASH_LEVELS) & ~blank[other]
    flash = outshines & ((darkest > FLASH_DARKEST) | recurs)
    usual_sharpness = np.quantile(sharpness[~blank & ~bars], 0.75) if (~blank & ~bars).any() else 0
    blurred = sharpness < min(BLURRED, BLURRED_SHARE * usual_sharpness)
    names = ["blank", "bars", "flash", "faded", "blurred"]
    return list(np.select([blank, bars, flash, faded, blurred], names, "").tolist())


def passing_flaws(frames: np.ndarray) -> np.ndarray:
    """(frames, height, width) grey levels of one clip -> which are a dip to black or white, or a flash."""
    brightness = frames.mean(axis=(1, 2))
    contrast = frames.std(axis=(1, 2))
    flat = contrast < np.minimum(FLAT_SHARE * contrast.max(), FADED_SPREAD / 3)
    flash = brightness > np.median(brightness[~flat]) + FLASH_LEVELS
    return np.asarray(flat | (flash & (flash.mean() < BRIEF_SHARE) & ~(flash[-3:].all() | flash[:3].all())))


def is_duplicate(colours: np.ndarray, vectors: np.ndarray, one: int, others: np.ndarray, reach: int) -> np.ndarray:
    """Within `reach` clips a shot may play on, so only a still picture counts. Further off, a like one does.

    Both the colours and the model must say so: two slides differ in neither layout nor colour.
    """
    change = np.abs(colours[others].astype(np.int16) - colours[one])
    cosines = (vectors @ vectors[one])[others] / (vectors[one] @ vectors[one] + 1e-12)
    still = (change.max(axis=1) <= STILL_LEVELS) & (cosines >= STILL_COSINE)
    repeat = (change.mean(axis=1) <= REPEAT_LEVELS) & (cosines >= REPEAT_COSINE)
    return np.asarray(still | (repeat & (np.abs(others - one) > reach)))


def _quantiles(counts: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    return np.searchsorted(np.cumsum(counts), np.array(shares) * counts.sum())


def has_bars(picture: Image.Image) -> bool:
    """Upright stripes of at least five pure hues across the upper half."""
    upper = np.asarray(picture.resize((64, 16), Image.Resampling.BOX))[1:8].astype(np.int16)
    stripes = np.median(upper, axis=0)
    if (np.abs(upper - stripes).max(axis=2) < 16).mean() < 0.8:
        return False
    high = stripes.max(axis=1, keepdims=True)
    low = stripes.min(axis=1, keepdims=True)
    pure = ((high - low) > 120)[:, 0] & (np.minimum(high - stripes, stripes - low).max(axis=1) < 45)
    return len(np.unique((stripes > (high + low) / 2)[pure], axis=0)) >= 5
